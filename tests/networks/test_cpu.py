import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from speakrs_py import threads
from speakrs_py.embedding import WindowAnalyzer
from speakrs_py.errors import Cancelled
from speakrs_py.interrupts import abandoned
from speakrs_py.lane import Spans
from speakrs_py.networks.cpu import CpuLane
from speakrs_py.networks.parallel import in_parallel
from speakrs_py.networks.spans import span_features
from speakrs_py.windows import Batch, Stretch


@pytest.fixture(scope="module")
def lane(models):
    return CpuLane(models)


@pytest.mark.parametrize(("step_s", "gain", "offset"), [(1, 1, 0), (2, 1, 0), (1, 0.05, 0.5)])
def test_sharing_the_sinc_convolution_changes_no_decision(
    lane, reference, sample_audio, step_s, gain, offset
):
    batch = Batch((Stretch(sample_audio[100_000:340_500] * gain + offset, step_s),))
    x = np.array([batch.samples()[16_000 * start :][:160_000] for start in batch.window_starts_s])
    for boundary in ("sincnet", "segconv", "lstm", "dense"):
        x = reference.run(boundary, x)
    chosen = np.take_along_axis(x, lane.segment(batch)[..., None], axis=2)[..., 0]
    assert (x.max(axis=2) - chosen).max() < 2e-3  # only a near-tie may go either way


def test_the_filterbank_runs_across_stretches(lane, reference, sample_audio):
    batch = Batch((Stretch(sample_audio[:370_000]), Stretch(sample_audio[-20_000:])))
    expected = reference.run("fbank", batch.samples()[None])[0]
    assert len(expected) == batch.seconds * 100 - 2
    assert_allclose(lane.filterbank(batch), expected, atol=1e-5)


@pytest.mark.parametrize("cores", [1, 3])
def test_a_trunk_in_pieces_is_the_whole_trunk(lane, reference, sample_audio, monkeypatch, cores):
    monkeypatch.setattr(threads, "cores", lambda: cores)
    masks = np.zeros((4, 3, 125), np.uint8)
    masks[0, 0, 20:24] = masks[0, 1, 60:] = masks[1, 2] = masks[2, 0, -1] = 1
    offsets = np.array([0, 75, 125, 50])
    spans = Spans(1998, np.array([300]), np.array([1990]), offsets * 0, offsets, masks)
    batch = Batch((Stretch(sample_audio),))
    (trunk,) = reference.run("resnet", span_features(lane.filterbank(batch), spans))
    expected = reference.run("pool", np.array([trunk[o : o + 125] for o in offsets]), masks)
    assert_allclose(lane.embed(batch, [spans])[0], expected, atol=2e-5)


@pytest.mark.parametrize("mode", ["exact", "fast"])
def test_a_window_has_the_same_bytes_in_any_batch(lane, models, sample_audio, mode):
    analyzer = WindowAnalyzer(models, mode)
    cuts = [sample_audio[300_000:340_000], sample_audio[150_000:320_000], sample_audio[-30_000:]]
    stretches = tuple(Stretch(cut, analyzer.step_s) for cut in cuts)
    alone = zip(*(analyzer(lane, Batch((stretch,))) for stretch in stretches), strict=True)
    for together, parts in zip(analyzer(lane, Batch(stretches)), alone, strict=True):
        assert_array_equal(together, np.concatenate(parts))
    assert np.isfinite(together).all(axis=2).any(axis=1).all()


@pytest.mark.parametrize("samples", [1, 399, 400, 1600])
def test_a_clip_of_hardly_a_frame_is_embedded(lane, models, sample_audio, samples):
    class Talking:
        embed = lane.embed

        def segment(self, batch):
            classes = lane.segment(batch) * 0
            classes[0, :5], classes[0, 6] = 1, 2  # the second falls between trunk frames
            return classes

    batch = Batch((Stretch(sample_audio[200_000:][:samples]),))
    _, embeddings = WindowAnalyzer(models, "exact")(Talking(), batch)
    assert np.isfinite(embeddings[0]).all(axis=1).tolist() == [True, True, False]


def test_tasks_stop_once_their_batch_is_abandoned(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 3)
    done = []
    token = abandoned.set(lambda: len(done) >= 5)
    with pytest.raises(Cancelled):
        in_parallel(done.append, range(1000))
    abandoned.reset(token)
    assert 5 <= len(done) <= 7
