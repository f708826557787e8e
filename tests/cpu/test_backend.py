import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from speakrs_py._base import threads
from speakrs_py._base.interrupts import abandoned
from speakrs_py._base.parallel import in_parallel
from speakrs_py.audio.windows import Batch, Stretch
from speakrs_py.cpu import segmentation
from speakrs_py.cpu.backend import CpuBackend
from speakrs_py.errors import Cancelled
from speakrs_py.models.backend import Spans
from speakrs_py.models.runtime import Sessions
from speakrs_py.speakers.community.method import Community1


@pytest.fixture(scope="module")
def backend(models):
    return CpuBackend(models)


@pytest.mark.parametrize(("step_s", "gain", "offset"), [(1, 1, 0), (2, 1, 0), (1, 0.05, 0.5)])
def test_sharing_the_sinc_convolution_changes_no_decision(
    backend, reference, sample_audio, step_s, gain, offset
):
    batch = Batch((Stretch(sample_audio[100_000:340_500] * gain + offset, step_s),))
    x = np.array([batch.samples()[16_000 * start :][:160_000] for start in batch.window_starts_s])
    for boundary in ("sincnet", "segconv", "lstm", "dense"):
        x = reference.run(boundary, x)
    chosen = np.take_along_axis(x, backend.segment(batch)[..., None], axis=2)[..., 0]
    assert (x.max(axis=2) - chosen).max() < 2e-3  # only a near-tie may go either way


def test_the_filterbank_runs_across_stretches(backend, reference, sample_audio):
    batch = Batch((Stretch(sample_audio[:370_000]), Stretch(sample_audio[-20_000:])))
    expected = reference.run("fbank", batch.samples()[None])[0]
    assert len(expected) == batch.seconds * 100 - 2
    assert_allclose(backend.filterbank(batch), expected, atol=1e-5)


@pytest.mark.parametrize("cores", [1, 3])
def test_a_trunk_in_pieces_is_the_whole_trunk(backend, reference, sample_audio, monkeypatch, cores):
    monkeypatch.setattr(threads, "cores", lambda: cores)
    masks = np.zeros((4, 3, 125), np.uint8)
    masks[0, 0, 20:24] = masks[0, 1, 60:] = masks[1, 2] = masks[2, 0, -1] = 1
    offsets = np.array([0, 75, 125, 50])
    spans = Spans(1998, np.array([300]), np.array([1990]), offsets * 0, offsets, masks)
    batch = Batch((Stretch(sample_audio),))
    (trunk,) = reference.run("resnet", spans.features(backend.filterbank(batch)))
    expected = reference.run("pool", np.array([trunk[o : o + 125] for o in offsets]), masks)
    assert_allclose(backend.embed_spans(batch, [spans])[0], expected, atol=2e-5)


@pytest.mark.parametrize("mode", ["exact", "fast"])
def test_a_window_has_the_same_bytes_in_any_batch(backend, models, sample_audio, mode):
    analyzer = Community1(models.speaker, mode).hear_windows
    cuts = [sample_audio[300_000:340_000], sample_audio[150_000:320_000], sample_audio[-30_000:]]
    stretches = tuple(Stretch(cut) for cut in cuts)
    alone = zip(*(analyzer(backend, Batch((stretch,))) for stretch in stretches), strict=True)
    for together, parts in zip(analyzer(backend, Batch(stretches)), alone, strict=True):
        assert_array_equal(together, np.concatenate(parts))
    assert np.isfinite(together).all(axis=2).any(axis=1).all()


@pytest.mark.parametrize("int8", [False, True])
def test_a_windows_scores_do_not_depend_on_its_batch_or_the_cores(
    models, sample_audio, monkeypatch, int8
):
    score = partial(segmentation.scores, Sessions(1), models.segmentation, int8=int8)
    streams = [Stretch(sample_audio[n * 30_000 :][:160_000] * n) for n in range(1, 7)]
    stretches = (*streams, Stretch(sample_audio[100_000:390_000]))
    monkeypatch.setattr(threads, "cores", lambda: 5)
    alone = np.concatenate([score(Batch((stretch,))) for stretch in stretches])
    monkeypatch.setattr(threads, "cores", lambda: 1)
    assert_array_equal(score(Batch(stretches)), alone)


@pytest.mark.parametrize("samples", [1, 399, 400, 1600])
def test_a_clip_of_hardly_a_frame_is_embedded(backend, models, sample_audio, samples):
    class Talking:
        embed_spans = backend.embed_spans

        def segment(self, batch):
            classes = backend.segment(batch) * 0
            classes[0, :5], classes[0, 6] = 1, 2  # the second falls between trunk frames
            return classes

    batch = Batch((Stretch(sample_audio[200_000:][:samples]),))
    _, embeddings = Community1(models.speaker, "exact").hear_windows(Talking(), batch)
    assert np.isfinite(embeddings[0]).all(axis=1).tolist() == [True, True, False]


def test_tasks_stop_once_their_batch_is_abandoned(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 3)
    done = []
    token = abandoned.set(lambda: len(done) >= 5)
    with pytest.raises(Cancelled):
        in_parallel(done.append, range(1000))
    abandoned.reset(token)
    assert 5 <= len(done) <= 7


def test_tasks_still_run_for_a_thread_that_outlives_the_main_one():
    program = """if True:
        import threading
        from speakrs_py._base.parallel import in_parallel
        def late():
            threading.main_thread().join()
            print(in_parallel(abs, [-1, -2]))
        threading.Thread(target=late).start()"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1, 2]\n"
