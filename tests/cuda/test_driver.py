import os
import sys

import numpy as np
import pytest
from support.gpu import each_tier

from speakrs_py.cuda import driver
from speakrs_py.cuda.buffers import Allocation, Buffer
from speakrs_py.cuda.driver import Device
from speakrs_py.cuda.kernels import Module, shipped_kernel
from speakrs_py.cuda.launchers.lstm import CooperativeLstm
from speakrs_py.cuda.tiers import MODULES, ptx_path, tiers_for
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.errors import DeviceError, DeviceMemoryError, KernelError, ShapeError

VALUES = np.arange(5, dtype=np.float32)


@pytest.mark.parametrize(
    ("capability", "tiers"),
    [
        ((7, 0), ()),
        ((7, 5), ("sm75",)),
        ((8, 0), ("sm80", "sm75")),
        ((8, 9), ("sm80", "sm75")),
        ((9, 0), ("sm90a", "sm80", "sm75")),
        ((12, 0), ("sm80", "sm75")),
    ],
)
def test_the_tiers_of_a_capability(capability, tiers):
    assert tiers_for(capability) == tiers


@each_tier
def test_every_module_of_a_tier_loads_on_its_card(device, tier):
    assert tier in device.tiers
    for module in MODULES[tier]:
        assert not Module(device, ptx_path(tier, module).read_text(), module).released


@pytest.mark.gpu
def test_opening_and_closing_twice_is_harmless(device):
    kept = Buffer.of(device, VALUES)
    for _ in range(2):
        again = Device()
        assert (Buffer.of(again, VALUES).read() == VALUES).all()
        again.close()
        again.close()
    assert (kept.read() == VALUES).all()


@pytest.mark.gpu(simulated=True)
def test_closing_gives_the_memory_back_and_ends_its_use(device):
    free = device.free_bytes
    with Device() as other:
        buffer = Buffer.empty(other, np.uint8, 1 << 20)
        assert device.free_bytes == free - (1 << 20)
    assert device.free_bytes == free
    with pytest.raises(ShapeError, match="freed"):
        buffer.read()
    with pytest.raises(DeviceError, match="cuda:0 is closed"):
        Allocation(other, 1)


@pytest.mark.gpu
def test_the_callers_context_is_left_as_it_was(device):
    before = int(driver.call("cuCtxGetCurrent"))
    Buffer.of(device, VALUES).read()
    assert int(driver.call("cuCtxGetCurrent")) == before


@pytest.mark.gpu
def test_an_unknown_kernel_or_module_is_a_typed_error(device):
    with pytest.raises(KernelError, match="no kernel named to_fp8; it has to_fp16, to_fp32"):
        shipped_kernel(device, "sm75", "convert", "to_fp8")
    with pytest.raises(KernelError, match="no module named convent"):
        shipped_kernel(device, "sm75", "convent", "to_fp16")


@pytest.mark.gpu
def test_a_card_that_is_not_there_is_named():
    with pytest.raises(DeviceError, match="there is no cuda:99"):
        Device(99)


@pytest.mark.gpu
def test_running_out_of_memory_leaves_the_device_usable(device):
    with pytest.raises(DeviceMemoryError, match="cuda:0"), device.all_or_nothing():
        Allocation(device, 1 << 20)
        Allocation(device, 2 * device.total_bytes)
    assert device.allocated_bytes == 0
    assert (Buffer.of(device, VALUES).read() == VALUES).all()


@pytest.mark.gpu(simulated=True)
@pytest.mark.parametrize("shared_by_mps", [False, True])
def test_the_joint_budget_is_unknown_under_mps(device, models, monkeypatch, shared_by_mps):
    if shared_by_mps:
        monkeypatch.setenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "50")
    lstm = CooperativeLstm(Toolkit(device, "sm75", "fp32"), models.segmentation.weights)
    assert lstm.schedule(8).concurrent is not shared_by_mps


@pytest.mark.gpu(driver="11.8")
def test_a_driver_that_is_too_old_names_the_one_needed():
    with pytest.raises(DeviceError, match=r"supports CUDA 11\.8.*R535"):
        Device()


@pytest.mark.gpu
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_fork_after_cuda_has_started_is_told_to_spawn(device):
    if not (child := os.fork()):
        try:
            Device()
        except DeviceError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
