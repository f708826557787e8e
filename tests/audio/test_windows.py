import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from speakrs_py.audio.windows import Batch, Stretch, fits, stretches

RATE, WINDOW = 16_000, 160_000
AUDIO = np.arange(1, 150 * RATE, dtype=np.float32)  # every sample differs, and none is 0
AUDIO.flags.writeable = False


def window_starts(length, step):
    """The rule as pyannote has it: whole windows, then one more if samples remain."""
    whole = list(range(0, length - WINDOW + 1, step))
    covered = whole[-1] + WINDOW if whole else 0
    return whole + [len(whole) * step] * (covered < length)


near_a_second = st.builds(
    lambda seconds, off: max(0, seconds * RATE + off),
    st.sampled_from([0, 1, 9, 10, 11, 12, 64, 72, 73, 74, 136, 137, 138]),
    st.integers(-1, 1),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    length=near_a_second | st.integers(0, len(AUDIO)),
    cuts=st.lists(st.integers(0, len(AUDIO)), max_size=4),
    step_s=st.sampled_from([1, 2]),
)
@example(length=73 * RATE, cuts=[], step_s=1)
@example(length=73 * RATE + 1, cuts=[73 * RATE], step_s=1)
@example(length=72 * RATE + 1, cuts=[0, 0], step_s=2)
def test_stretches_hold_every_window_once_wherever_pieces_are_cut(length, cuts, step_s):
    audio = AUDIO[:length]
    cut = tuple(stretches(np.split(audio, sorted(cuts)), step_s))
    starts = window_starts(length, step_s * RATE)
    assert sum(stretch.windows for stretch in cut) == len(starts)
    assert all(fits(stretch.windows, stretch.seconds, 64) for stretch in cut)
    if cut:
        batch, padded = Batch(cut), np.pad(audio, (0, WINDOW))
        samples = batch.samples()
        for start, start_s in zip(starts, batch.window_starts_s, strict=True):
            assert np.array_equal(samples[start_s * RATE :][:WINDOW], padded[start:][:WINDOW])


def test_a_decoder_may_reuse_its_buffer():
    def pieces():
        buffer = np.empty(RATE, np.float32)
        for second in range(80):
            buffer[:] = second
            yield buffer

    first, second = stretches(pieces())
    assert first.samples[::RATE].tolist() == list(range(73))
    assert second.samples[::RATE].tolist() == list(range(64, 80))


def test_a_batch_keeps_recordings_apart_with_zeros():
    batch = Batch((Stretch(AUDIO[:5]), Stretch(AUDIO[: WINDOW + 1], 2), Stretch(AUDIO[:WINDOW])))
    assert batch.stretch_starts_s.tolist() == [0, 10, 22, 32]
    assert batch.window_starts_s.tolist() == [0, 10, 12, 22]
    starts = np.flatnonzero(batch.samples() == AUDIO[0])
    assert starts.tolist() == [0, 10 * RATE, 22 * RATE]
    assert np.count_nonzero(batch.samples()) == 5 + 2 * WINDOW + 1


@pytest.mark.parametrize(
    ("windows", "seconds", "expected"), [(64, 256, True), (65, 74, False), (26, 260, False)]
)
def test_a_batch_is_bounded_in_windows_and_in_audio(windows, seconds, expected):
    assert fits(windows, seconds, 64) is expected
