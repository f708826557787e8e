import logging
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support import planted
from support.command import write_tiny_speaker_model
from support.der import der
from support.gpu import branch_cache

from speakrs_py import Pipeline
from speakrs_py.cuda.boundaries import BOUNDARIES
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.launchers.lstm import CooperativeLstm
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.errors import KernelError, ResidencyError
from speakrs_py.models import Models
from speakrs_py.models.resnet import Resnet34
from speakrs_py.validation import catalogue, child
from speakrs_py.validation.bench import Bench
from speakrs_py.validation.selection import Selector, select
from speakrs_py.validation.verdicts import Verdicts

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def light(standin, tmp_path_factory):
    """Models with no ResNet, which is most of a simulated card's work."""
    return Models.load(standin, write_tiny_speaker_model(tmp_path_factory.mktemp("m") / "m.onnx"))


@pytest.fixture
def plant(device, light, monkeypatch, tmp_path):
    """Puts candidates ahead of ours, or in their place, on a card whose own are qualified."""
    select(device, light, "auto", False)
    branch_cache(monkeypatch, tmp_path / "cache")

    def plant(*faulty, without=lambda _: False):
        ours = (candidate for candidate in CANDIDATES if not without(candidate))
        monkeypatch.setattr(catalogue, "CANDIDATES", (*faulty, *ours))

    return plant


@pytest.fixture
def children(monkeypatch):
    """The child processes that have been started."""
    started, start = [], child.Remote
    monkeypatch.setattr(child, "Remote", lambda name: started.append(start(name)) or started[-1])
    return started


def warnings_in(caplog):
    return [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]


def assert_right_turns(models, speech, device, precision="auto"):
    def turns(device):
        arguments = (
            models.segmentation.path.parent,
            None if isinstance(models.speaker, Resnet34) else models.speaker.path,
            device,
        )
        with Pipeline.from_pretrained(*arguments, precision=precision) as pipeline:
            return pipeline(speech[:160_000], sample_rate=16_000).turns, pipeline.devices

    (wanted, _), (got, used) = turns("cpu"), turns(device)
    assert used == ["cuda:0"]
    assert wanted
    assert der(wanted, got) <= 0.005


def test_sound_kernels_are_selected_from_the_best_tier_with_no_warning(device, models, caplog):
    stages = select(device, models, "auto", False)
    assert list(stages) == list(models.boundaries)
    assert stages.pop("fbank").toolkit.precision == "fp32"
    chosen = {(stage.toolkit.tier, stage.toolkit.precision) for stage in stages.values()}
    assert chosen == {(device.tiers[0], "fp16")}
    assert stages["resnet"].toolkit.half_sums == ("GeForce" in device.name)
    assert not warnings_in(caplog)


def test_a_cold_start_takes_one_child_and_a_warm_one_none(
    device, light, monkeypatch, tmp_path, children
):
    monkeypatch.setenv("SPEAKRS_PY_CACHE", str(tmp_path))
    for _ in range(2):
        assert tuple(select(device, light, "auto", False)) == tuple(BOUNDARIES)[:5]
        assert len(children) == 1
    assert children[0].ended


def test_a_warm_start_imports_neither_the_harness_nor_onnx(device, models, standin):
    select(device, models, "auto", False)
    code = "import sys, speakrs_py as s; s.Pipeline.from_pretrained(sys.argv[1], device='cuda')"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)", standin]
    imported = set(subprocess.check_output(command, text=True).split())
    assert "speakrs_py.validation.selection" in imported
    assert not imported & {"speakrs_py.validation.cases", "onnx", "onnxruntime"}


def test_wrong_kernels_are_caught_and_the_turns_stay_right(plant, light, speech, caplog, children):
    reasons = {
        planted.UNWRITTEN_TILE: "unwritten values 160",  # 1,098 frames: 2 in the last block
        planted.BAD_PTX: "planted.ptx does not load",
        planted.NAN: "NaN, infinite or unwritten values 1178",
        planted.SWAPPED_GATES: "does not match ONNX: relative error",
    }
    plant(*reasons)
    for _ in ("cold", "warm"):
        caplog.clear()
        assert_right_turns(light, speech, "cuda")
        fallbacks = [line for line in warnings_in(caplog) if "falls back" in line]
        for line, (candidate, reason) in zip(fallbacks, reasons.items(), strict=True):
            assert f"{candidate.boundary} falls back from {candidate.name}" in line
            assert reason in line
        assert len(children) == 1


@pytest.mark.gpu(simulated=True)
def test_a_kernel_that_faults_costs_only_itself(plant, device, light, speech, caplog, children):
    untried = replace(
        next(c for c in CANDIDATES if c.boundary == "dense" and c.tier == "sm75"), name="b"
    )
    plant(planted.FAULT, untried)
    assert_right_turns(light, speech, "cuda")
    select(device, light, "auto", False)
    assert caplog.text.count("from fault (sm75, fp16) to b (sm75, fp16)") == 2
    assert "ILLEGAL_ADDRESS" in caplog.text
    assert len(children) == 2


@pytest.mark.gpu(simulated=True)
def test_a_kernel_that_never_ends_costs_only_itself_and_is_not_remembered(
    plant, device, light, speech, caplog, children, monkeypatch
):
    monkeypatch.setenv("SPEAKRS_PY_KERNEL_TIMEOUT", "0.5")
    plant(planted.ENDLESS)
    assert_right_turns(light, speech, "cuda")
    assert (
        "from endless (sm75, fp16) to mma (sm80, fp16): it did not end within 0.5 s" in caplog.text
    )
    assert children[0].ended
    assert Verdicts(device, light).get(planted.ENDLESS, "speech") is None


def test_a_lack_of_memory_is_not_remembered(plant, device, light, caplog):
    plant(planted.GREEDY)
    select(device, light, "auto", False)
    assert "OUT_OF_MEMORY" in caplog.text
    assert Verdicts(device, light).get(planted.GREEDY, "speech") is None


def test_a_kernel_with_no_room_in_a_child_is_still_proved(plant, device, light, monkeypatch):
    monkeypatch.setenv("PLANTED_PARENT", str(os.getpid()))
    plant(planted.CROWDED)
    with closing(Selector(device, light)) as selector:
        assert list(selector.choices("auto"))[-1].candidate == planted.CROWDED


def test_where_no_child_can_open_the_card_kernels_are_still_checked(
    plant, device, light, monkeypatch, caplog
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # this process has read it already
    plant(planted.NAN)
    select(device, light, "auto", False)
    notice, fallback = warnings_in(caplog)
    assert "checking kernels in this process" in notice
    assert "falls back from nan" in fallback


@pytest.mark.gpu(simulated=True)
def test_fallback_goes_to_a_lower_tier_and_to_fp32_and_proves_the_conversion(
    plant, device, light, speech
):
    missing = [("sincnet", "sm80", "fp16"), ("dense", "sm80", "fp16"), ("dense", "sm75", "fp16")]
    plant(without=lambda c: (c.boundary, c.tier, c.precision) in missing)
    stages = select(device, light, "auto", False)
    assert stages["sincnet"].toolkit == Toolkit(device, "sm75", "fp16")
    assert stages["dense"].toolkit == Toolkit(device, "sm80", "fp32")
    dense = catalogue.offered(device, light)["dense"][0]
    assert Verdicts(device, light).get(dense, "from-fp16") == (None,)
    assert_right_turns(light, speech, "cuda")


def test_the_last_resort_is_onnx_runtime_or_an_error_that_names_everything(
    plant, device, light, speech, caplog
):
    plant(planted.SWAPPED_GATES, without=lambda c: c.boundary == "lstm")
    assert_right_turns(light, speech, "auto")
    assert "lstm falls back from swapped-gates (sm75, fp16) to ONNX Runtime" in caplog.text
    names = rf"lstm passes at batch 2, in precision auto, on tier {device.tiers[0]}.*swapped-gates"
    with pytest.raises(KernelError, match=names):
        select(device, light, "auto", False)


def test_a_kernel_that_passed_once_but_no_longer_loads_is_passed_over(plant, device, light, caplog):
    first = catalogue.offered(device, light)["sincnet"][0]
    plant(replace(first, build=planted.BAD_PTX.build))
    assert "sincnet" in select(device, light, "auto", False)
    assert "planted.ptx does not load" in caplog.text


@pytest.mark.gpu(simulated=True)
def test_tuned_times_reorder_only_the_candidates_that_have_them(plant, device, light):
    def chosen(seconds, precision="auto"):
        Verdicts(device, light).put_timings("dense", seconds)
        with closing(Selector(device, light)) as selector:
            return list(selector.choices(precision))[-1].label

    assert chosen({"mma (sm80, fp16)": 2.0, "mma (sm75, fp16)": 1.0}) == "mma (sm75, fp16)"
    assert chosen({"mma (sm75, fp16)": 2.0, "fma (sm80, fp32)": 1.0}) == "mma (sm80, fp16)"


@pytest.mark.gpu(resident_blocks=31)
def test_a_card_with_room_for_31_blocks_falls_back_or_refuses(device, light, speech, caplog):
    with pytest.raises(ResidencyError, match=r"lstm .* precision fp32.* keeps 31 blocks"):
        select(device, light, "fp32", False)
    assert_right_turns(light, speech, "auto", "fp32")
    assert "to ONNX Runtime: lstm: the device keeps 31 blocks resident" in caplog.text


@pytest.mark.gpu(resident_blocks=32)
def test_a_card_with_room_for_32_blocks_runs_the_sequential_schedule(device, models, reference):
    lstm = next(c for c in CANDIDATES if c.name == "cooperative")
    schedule = CooperativeLstm(
        Toolkit(device, lstm.tier, "fp32"), models.segmentation.weights
    ).schedule(33)
    assert (schedule.concurrent, schedule.launches) == (False, [(0, 1), (1, 1)])
    values = np.random.default_rng(0).standard_normal((33, 5, 60), np.float32)
    with closing(Bench(0, models)) as bench:
        output = bench.run(lstm, (values,))
    np.testing.assert_allclose(output.values, reference.run("lstm", values), atol=1e-4)
