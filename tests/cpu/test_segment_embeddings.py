"""Each kind of speaker model embeds the frames of a segment, whatever else is in the batch."""

import numpy as np
import pytest

from speakrs_py.audio.windows import SAMPLE_RATE, Batch, Stretch
from speakrs_py.cpu.backend import CpuBackend
from speakrs_py.models import Models
from speakrs_py.models.backend import without_mean
from speakrs_py.models.other import OnnxModel
from speakrs_py.speakers.segments.method import SegmentMethod

STARTS, LENGTHS = np.array([0, 604, 1203]), np.array([10, 200, 95])


@pytest.fixture
def batch(sample_audio):
    """13 s, whose 1,298 frames end with the last segment."""
    return Batch((Stretch(sample_audio[7 * SAMPLE_RATE : 20 * SAMPLE_RATE]),))


def test_the_resnet_pools_a_segment_from_the_trunk_of_its_stretch(models, reference, batch):
    backend = CpuBackend(models)
    ours = models.speaker.embed_segments(backend, batch, STARTS, LENGTHS)
    trunk = reference.run("resnet", without_mean(backend.filterbank(batch), 1298)[None])
    masks = np.zeros((1, 3, trunk.shape[1]))
    masks[0, 0, 0:2] = masks[0, 1, 75:101] = masks[0, 2, 150:163] = 1
    (theirs,) = reference.run("pool", trunk, masks)
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


def test_a_clip_loses_the_mean_of_the_ten_seconds_around_it(standin, campplus, batch):
    models = Models.load(standin, campplus)
    backend, file = CpuBackend(models), OnnxModel(campplus)
    ours = models.speaker.embed_segments(backend, batch, STARTS, LENGTHS)
    fbank = backend.filterbank(batch)
    for embedding, start, length, around in zip(ours, STARTS, LENGTHS, (0, 205, 300), strict=True):
        theirs = file(fbank[start:][:length] - fbank[around:][:998].mean(axis=0))
        np.testing.assert_allclose(embedding, theirs, atol=1e-3 * np.abs(theirs).max())


@pytest.mark.parametrize("resnet", [True, False])
def test_a_stretch_is_the_same_bytes_in_any_batch(standin, campplus, sample_audio, resnet):
    models = Models.load(standin, None if resnet else campplus)
    backend, method = CpuBackend(models), SegmentMethod(models.speaker, "fast")
    parts = sample_audio[100_000:270_001], sample_audio[:20_000], sample_audio[350_000:390_000]
    stretches = tuple(Stretch(samples, 2) for samples in parts)
    together = method.hear(backend, Batch(stretches))
    assert np.isfinite(together[2].embeddings).any()
    for stretch, heard in zip(stretches, together, strict=True):
        (alone,) = method.hear(backend, Batch((stretch,)))
        np.testing.assert_array_equal(alone.segments, heard.segments)
        assert alone.embeddings.tobytes() == heard.embeddings.tobytes()
