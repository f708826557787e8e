import numpy as np
import pytest
from numpy.testing import assert_array_equal

from speakrs_py.audio.windows import Batch, Stretch
from speakrs_py.models import Models
from speakrs_py.models.segmentation import POWERSET
from speakrs_py.speakers.community.method import Community1


class EchoBackend:
    """Its embeddings are the request: the mask, then the window's place in the filterbank."""

    def __init__(self, classes):
        self.classes = classes
        self.pools = 0

    def segment(self, batch):
        return self.classes

    def embed_spans(self, batch, spans):
        return [self._echo(batch, group) for group in spans]

    def _echo(self, batch, spans):
        assert spans.masks.dtype == np.uint8 and (np.diff(spans.pool_spans) >= 0).all()
        assert set(spans.pool_spans) == set(range(len(spans.first_frames)))
        assert spans.first_frames.max() + spans.frames <= batch.seconds * 100 - 2
        assert 8 * spans.pool_offsets.max() + 998 <= spans.frames >= spans.valid_frames.max()
        self.pools += len(spans.masks)
        valid = spans.valid_frames[spans.pool_spans] - 8 * spans.pool_offsets
        echo = np.zeros((len(spans.masks), 3, 256), np.float32)
        echo[..., :125] = spans.masks
        echo[..., 125] = (spans.first_frames[spans.pool_spans] + 8 * spans.pool_offsets)[:, None]
        echo[..., 126] = valid.clip(0, 998)[:, None]
        return echo


def random_classes(rng):
    """Runs that are often only a frame or three long; a third of the windows are silent."""
    classes = np.zeros(589, np.uint8)
    for _ in range(rng.choice([0, 2, 8])):
        classes[rng.integers(589) :][: rng.choice([1, 2, 3, 200])] = rng.integers(7)
    return classes


@pytest.mark.parametrize("mode", ["exact", "fast"])
@pytest.mark.parametrize("seed", range(5))
def test_each_local_speaker_is_pooled_from_their_own_window_and_frames(standin, mode, seed):
    rng = np.random.default_rng(seed)
    analyzer = Community1(Models.load(standin).speaker, mode).hear_windows
    lengths = rng.choice([1, 399, 72_000, 160_000, 160_001, 200_000, 1_168_000], 8)
    batch = Batch(tuple(Stretch(np.zeros(n, np.float32)) for n in lengths))
    backend = EchoBackend(np.array([random_classes(rng) for _ in range(batch.windows)]))
    segmentation, embeddings = analyzer(backend, batch)

    assert_array_equal(segmentation, np.array(POWERSET, np.uint8)[backend.classes], strict=True)
    assert backend.pools == backend.classes.any(axis=1).sum()
    places = []
    for start_s, stretch in zip(batch.stretch_starts_s, batch.stretches, strict=False):
        for window in range(stretch.windows):
            first = 100 * window - (4 if mode == "fast" and window % 2 else 0)
            heard = min(len(stretch.samples) - 160 * first, 160_000)
            places.append((100 * start_s + first, len(range(400, heard + 1, 160))))
    for window, speaker in np.ndindex(batch.windows, 3):
        speaking = segmentation[window, :, speaker]
        alone = speaking * (segmentation[window].sum(axis=1) == 1)
        mask = (alone if alone.sum() > 2 else speaking)[np.arange(125) * 589 // 125]
        expected = [*mask, *places[window]] if speaking.any() else np.nan
        assert_array_equal(embeddings[window, speaker, :127], expected)


def test_silence_needs_no_resnet(standin):
    backend = EchoBackend(np.zeros((1, 589), np.uint8))
    backend.embed_spans = None
    batch = Batch((Stretch(np.zeros(5, np.float32)),))
    _, embeddings = Community1(Models.load(standin).speaker, "exact").hear_windows(backend, batch)
    assert embeddings.shape == (1, 3, 256) and np.isnan(embeddings).all()
