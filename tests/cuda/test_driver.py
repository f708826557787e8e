import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from support.gpu import each_tier

from speakrs_py.cuda import driver
from speakrs_py.cuda.buffers import Allocation, Buffer
from speakrs_py.cuda.driver import Device, Stream
from speakrs_py.cuda.kernels import Module, shipped_kernel
from speakrs_py.cuda.launchers.convert import converted
from speakrs_py.cuda.launchers.lstm import CooperativeLstm
from speakrs_py.cuda.memory import open_backends
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.tiers import MODULES, ptx_path, tiers_for
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import SequenceGrid, Sequences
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


@pytest.mark.parametrize(
    ("found", "bindings", "advice"),
    [
        (12020, 12090, None),
        (13000, 12090, None),
        (13000, 13050, None),
        (12010, 12090, r"CUDA 12\.1, but the kernels need 12\.2: install driver R535 or later$"),
        (12090, 13050, 'R580 or later, or pip install "cuda-bindings<13"$'),
        (12010, 13050, 'R580 or later, or R535 or later and pip install "cuda-bindings<13"$'),
    ],
)
def test_the_driver_must_suit_both_the_kernels_and_the_bindings(found, bindings, advice):
    with pytest.raises(DeviceError, match=advice) if advice else nullcontext():
        driver.check_driver(found, bindings)


@pytest.mark.gpu
def test_another_threads_waiting_for_the_device_does_not_spoil_a_graph(device, monkeypatch):
    call, toolkit, called = device.call, Toolkit(device, "sm75", "fp16"), []

    def with_waits(name, *arguments):
        with ThreadPoolExecutor() as other:
            other.submit(call, "cuCtxSynchronize").result()
        called.append(name)
        return call(name, *arguments)

    plan, grid = Plan(Allocation(device, 1 << 20)), SequenceGrid(1, 5, side_by_side=False)
    source = Sequences.new(plan, np.float32, grid, 16)
    back = converted(plan, replace(toolkit, precision="fp32"), converted(plan, toolkit, source))
    monkeypatch.setattr(device, "call", with_waits)
    for run in range(3):
        values = np.full((1, 5, 16), run, np.float32)
        source.write(values)
        plan.run(Stream(device))
        assert np.array_equal(back.read(), values)
    assert called.count("cuGraphLaunch") == 2


@pytest.mark.gpu(memory="2G", page_cache="2000M")
def test_an_integrated_card_is_asked_for_memory_that_it_does_not_call_free(device):
    assert device.free_bytes < 50 << 20
    assert len(open_backends(device, lambda _: {}, "auto", None)) == 2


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
