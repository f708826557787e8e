"""Whole windows through a GPU backend, against the CPU's."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest
import soundfile as sf
from safetensors.numpy import load_file, save_file
from support.gpu import each_tier

from speakrs_py.audio.windows import Batch, Stretch, stretches
from speakrs_py.cpu.backend import CpuBackend
from speakrs_py.cuda.backend import CudaBackend
from speakrs_py.cuda.boundaries import library_stage
from speakrs_py.cuda.buffers import Allocation
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.driver import Device
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.errors import DeviceMemoryError
from speakrs_py.models import Models
from speakrs_py.scheduling.devices import open_gpu
from speakrs_py.scheduling.settings import Settings
from speakrs_py.speakers.community.method import Community1


def stages_of(device, models, tier, precision):
    """The tier's own candidates, with no selection to hide one that fails."""
    tiers = device.tiers[device.tiers.index(tier) :]
    usable = [c for c in CANDIDATES if c.tier in tiers and precision in ("auto", c.precision)]
    return {
        b: next(c for c in usable if c.boundary == b).stage(device, models)
        for b in models.boundaries
    }


def open_backend(device, models, tier="sm75", precision="auto", mebibytes=64, stages=None):
    stages = stages or partial(stages_of, device, models, tier)
    built = {}
    return CudaBackend(
        device,
        lambda p: built.get(p) or built.setdefault(p, stages(p)),
        precision,
        Allocation(device, mebibytes << 20),
    )


def assert_agrees(analyzer, backend, models, batch, tolerance):
    segmentation, embeddings = analyzer(backend, batch)
    wanted_segmentation, wanted = analyzer(CpuBackend(models), batch)
    assert np.array_equal(segmentation, wanted_segmentation)
    active = segmentation.any(axis=1)
    errors = np.linalg.norm(embeddings - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1)
    assert active.any() and errors[active].max() <= tolerance
    return embeddings


@each_tier
def test_a_full_window_on_each_tier(device, models, speech, tier):
    batch = Batch((Stretch(speech[:160_000]),))
    assert_agrees(
        Community1(models.speaker).hear_windows,
        open_backend(device, models, tier),
        models,
        batch,
        1e-2,
    )


@pytest.mark.gpu
def test_a_short_clip_in_fp32(device, models, speech):
    backend, batch = (
        open_backend(device, models, precision="fp32"),
        Batch((Stretch(speech[:70_000]),)),
    )
    assert_agrees(Community1(models.speaker).hear_windows, backend, models, batch, 1e-4)


@pytest.mark.gpu
def test_fast_mode_pools_two_windows_from_one_trunk(device, models, speech):
    batch = Batch((Stretch(speech[:190_000], step_s=2),))
    assert_agrees(
        Community1(models.speaker, "fast").hear_windows,
        open_backend(device, models),
        models,
        batch,
        1e-2,
    )


@pytest.mark.gpu
def test_a_window_has_the_same_bytes_in_any_batch_however_it_is_halved(device, models, speech):
    analyzer, first, second = (
        Community1(models.speaker).hear_windows,
        speech[:160_000],
        speech[100_000:150_000],
    )
    roomy = analyzer(open_backend(device, models), Batch((Stretch(first), Stretch(second))))
    # One window fits, so the second half replays the first's plan as a graph.
    tight = open_backend(device, models, mebibytes=28)
    halved = analyzer(tight, Batch((Stretch(second), Stretch(first)), urgent=True))
    assert [part.tobytes() for part in roomy] == [part[::-1].tobytes() for part in halved]


@pytest.mark.gpu
def test_segmentation_is_halved_to_fit_and_refused_when_one_window_does_not(device, models, speech):
    batch = Batch((Stretch(speech[:60_000]), Stretch(speech[60_000:])))
    classes = open_backend(device, models, mebibytes=32).segment(batch)
    assert np.array_equal(classes, open_backend(device, models, mebibytes=96).segment(batch))
    with pytest.raises(DeviceMemoryError, match=r"2 MiB.*--max-gpu-memory"):
        open_backend(device, models, mebibytes=2).segment(batch)


@pytest.mark.gpu
def test_a_window_whose_samples_overflow_fp16_is_redone_in_fp32(device, models, speech):
    asked = []

    def stages(precision):
        asked.append(precision)
        return stages_of(device, models, "sm75", precision)

    backend, quiet = open_backend(device, models, stages=stages), Stretch(speech[:160_000])
    alone = backend.segment(Batch((quiet,)))
    assert asked == ["auto"]
    batch = Batch((Stretch(quiet.samples * 32768), quiet))
    classes = backend.segment(batch)
    assert asked == ["auto", "fp32"]
    assert np.array_equal(classes, CpuBackend(models).segment(batch))
    assert np.array_equal(classes[1:], alone)


@pytest.mark.gpu
def test_an_embedding_that_overflows_fp16_is_redone_in_fp32(device, standin, speech, tmp_path):
    for path in standin.iterdir():
        (tmp_path / path.name).symlink_to(path)
    weights = tmp_path / "wespeaker-multimask-tail.safetensors"
    tensors = load_file(weights)
    tensors["resnet.conv1.weight"] *= 1e4
    weights.unlink()
    save_file(tensors, weights)
    models = Models.load(tmp_path)
    # Only FP32 comes this close.
    batch = Batch((Stretch(speech[:160_000]),))
    assert_agrees(
        Community1(models.speaker).hear_windows, open_backend(device, models), models, batch, 1e-4
    )


@pytest.mark.gpu
@pytest.mark.parametrize(
    "on_library", [("fbank", "segconv", "dense", "resnet"), ("sincnet", "lstm", "resnet", "pool")]
)
def test_any_boundary_can_run_on_onnx_runtime_between_kernels(
    device, models, reference, speech, on_library
):
    def stages(precision):
        toolkit = Toolkit(device, "sm75", "fp32")
        library = {b: library_stage(b, toolkit, reference) for b in on_library}
        return stages_of(device, models, "sm75", precision) | library

    backend, batch = (
        open_backend(device, models, stages=stages),
        Batch((Stretch(speech[:160_000]),)),
    )
    assert_agrees(Community1(models.speaker).hear_windows, backend, models, batch, 1e-2)


@pytest.mark.gpu
def test_fp16_changes_at_most_2_decisions_in_10000_over_a_meeting(device, models, shared):
    samples = sf.read(shared / "speech" / "ami_ES2004a.flac", dtype="float32")[0]
    batch = Batch(tuple(stretches([samples])))
    classes = open_backend(device, models, "sm80", mebibytes=400).segment(batch)
    assert (classes != CpuBackend(models).segment(batch)).mean() <= 2e-4


@pytest.mark.gpu
def test_the_engine_keeps_under_its_memory_limit_or_says_what_it_needs(models):
    with closing(open_gpu(0, models, Settings(max_gpu_memory=200 << 20))) as engine:
        (backend,) = engine.backends
        assert all(backend.stages("fp32")[boundary] for boundary in models.boundaries)
        assert backend.device.allocated_bytes <= 200 << 20
    with pytest.raises(
        DeviceMemoryError, match=r"100 MiB of memory can be had.*at least 1\d\d MiB"
    ):
        open_gpu(0, models, Settings(max_gpu_memory=100 << 20))


@pytest.mark.gpu(memory="300M")
def test_a_card_fuller_than_it_said_gives_a_smaller_workspace_and_the_same_result(
    device, models, speech, monkeypatch
):
    batch = Batch((Stretch(speech[:160_000]),))
    monkeypatch.setattr(Device, "free_bytes", 8 << 30)
    with closing(open_gpu(0, models, Settings())) as engine:
        (backend,) = engine.backends
        classes = backend.segment(batch)
    assert np.array_equal(classes, open_backend(device, models, "sm80").segment(batch))


@pytest.mark.gpu
def test_batches_of_ever_new_sizes_hold_no_more_on_the_device(device, models, monkeypatch):
    monkeypatch.setattr("speakrs_py.cuda.backend._PLANS_KEPT", 2)
    backend, held = open_backend(device, models), []
    for seconds in range(10, 18):
        for _ in range(2):  # the second run makes a graph
            backend.filterbank(Batch((Stretch(np.ones(seconds * 16_000, np.float32)),)))
        held.append((len(device._held), device.allocated_bytes))
    assert held[0] < held[1] == held[-1]
