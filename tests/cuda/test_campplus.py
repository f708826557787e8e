"""CAM++ on the kernels, against ONNX Runtime."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support.gpu import each_tier

from speakrs_py.audio.windows import Batch, Stretch
from speakrs_py.cuda.backend import CudaBackend
from speakrs_py.cuda.boundaries import library_stage
from speakrs_py.cuda.buffers import Allocation, Buffer
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.clips import MOST_ROWS, clip_rows, planned_rows
from speakrs_py.cuda.launchers.campplus import CamHead
from speakrs_py.errors import ShapeError
from speakrs_py.models import Models
from speakrs_py.models.backend import Clips
from speakrs_py.models.other import OnnxModel
from speakrs_py.models.reference import Reference
from speakrs_py.models.tensors import Affine
from speakrs_py.validation.harness import validate


@pytest.fixture(scope="module")
def models(standin, campplus):
    return Models.load(standin, campplus)


@pytest.fixture(scope="module")
def batch(speech):
    return Batch((Stretch(speech[:160_000]),))


def open_backend(device, models, tier="sm75", mebibytes=64, change=lambda stages: {}):
    @cache
    def stages(precision):
        tiers = device.tiers[device.tiers.index(tier) :]
        usable = [c for c in CANDIDATES if c.tier in tiers and precision in ("auto", c.precision)]
        chosen = {
            b: next(c for c in usable if c.boundary == b).stage(device, models)
            for b in ("fbank", *models.speaker.graphs)
        }
        return chosen | change(chosen) if precision == "auto" else chosen

    workspace = Allocation(device, mebibytes << 20)
    Buffer(workspace, 0, np.dtype(np.uint8), mebibytes << 20).poison()
    return CudaBackend(device, stages, "auto", workspace)


def clips_of(*lengths):
    """Each ends with the window, and loses the mean of its own frames."""
    lengths = np.array(lengths)
    return Clips(
        np.concatenate([range(998 - n, 998) for n in lengths]), lengths, 998 - lengths, lengths
    )


def errors(backend, models, batch, clips):
    """Against the file, run as it is."""
    wanted = OnnxModel(models.speaker.path).embed_clips(backend, batch, clips)
    got = backend.embed_clips(batch, clips)
    return np.linalg.norm(got - wanted, axis=1) / np.linalg.norm(wanted, axis=1)


@each_tier
def test_clips_from_the_shortest_to_the_longest_match_the_file(device, models, batch, tier):
    backend = open_backend(device, models, tier)
    found = errors(backend, models, batch, clips_of(10, 49, 50, 199, 201, 998))
    assert found[:2].max() < 1e-4  # these run in FP32
    assert found.max() < 1e-2


@pytest.mark.gpu
def test_a_clip_has_the_same_bytes_in_any_batch_however_it_is_halved(device, models, batch):
    roomy, tight = open_backend(device, models), open_backend(device, models, mebibytes=5)
    together = roomy.embed_clips(batch, clips_of(203, 11, 64, 15, 120))
    assert (
        together[::-1].tobytes()
        == tight.embed_clips(batch, clips_of(120, 15, 64, 11, 203)).tobytes()
    )
    assert together[2].tobytes() == roomy.embed_clips(batch, clips_of(64)).tobytes()


@pytest.mark.gpu
def test_a_clip_that_overflows_fp16_is_redone_in_fp32(device, models, batch):
    def overflowing(stages):
        stage, weights = stages["cam_head"], models.speaker.weights
        loud = replace(weights, stem=Affine(1e6 * weights.stem.weight, weights.stem.bias))
        return {"cam_head": replace(stage, launcher=CamHead(stage.toolkit, loud))}

    backend = open_backend(device, models, change=overflowing)
    assert errors(backend, models, batch, clips_of(60, 20)).max() < 1e-4


@pytest.mark.gpu
@pytest.mark.parametrize("boundary", ["cam_head", "cam_body"])
def test_either_boundary_can_run_on_onnx_runtime_beside_the_other(device, models, batch, boundary):
    def on_library(stages):
        return {boundary: library_stage(boundary, stages[boundary].toolkit, Reference(models))}

    backend = open_backend(device, models, change=on_library)
    assert errors(backend, models, batch, clips_of(51, 120)).max() < 1e-2


@pytest.mark.gpu
def test_the_harness_passes_sound_kernels_and_fails_a_wrong_dilation(models):
    sound = [c for c in CANDIDATES if c.boundary in models.speaker.graphs and c.tier == "sm75"]
    body = next(c for c in sound if c.boundary == "cam_body")

    def undilated(toolkit, _):
        weights = models.speaker.weights
        dense = (*weights.dense[:2], weights.dense[2]._replace(dilation=1))
        return body.build.launcher(toolkit, replace(weights, dense=dense))

    candidates = [*sound, replace(body, build=undilated)]
    results = validate(models, candidates, ["speech", "from-fp16"], isolated=False)
    assert [result.passed for result in results] == [True] * 5 + [False]


@pytest.mark.gpu
def test_clips_that_reach_outside_the_filterbank_are_refused(device, models, batch):
    backend, clips = open_backend(device, models), clips_of(60)
    for wrong in (replace(clips, frames=clips.frames + 10**6), clips_of(9)):
        with pytest.raises(ShapeError, match="clips: "):
            backend.embed_clips(batch, wrong)


def test_plans_come_in_few_sizes_that_waste_little():
    batches = [np.full(count, 200) for count in range(1, 161)]
    sizes = np.array([planned_rows(lengths) for lengths in batches])
    needed = np.array([clip_rows(lengths).sum() for lengths in batches])
    assert (needed < sizes).all() and (sizes <= 1.26 * needed).all()
    assert sizes.max() == MOST_ROWS and len(set(sizes)) <= 26
