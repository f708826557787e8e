"""community-1 past an hour, where the reference is the true speakers."""

import numpy as np
import pytest

from speakrs_py.models.segmentation import FRAME_STEP_S, FRAMES
from speakrs_py.speakers import SpeakerCount
from speakrs_py.speakers.community.assignment import assign
from speakrs_py.speakers.community.plda import Plda

ANY = SpeakerCount()


def shares(result):
    seconds = np.sort(list(result.talk_time.values()))
    return seconds / seconds.sum()


def add_guest(analysis, guest, stretches, seconds):
    """`guest` is embeddings, one for each window. Returns the middle of each stretch."""
    embeddings = iter(guest)
    starts = (np.arange(stretches) + 0.4) * len(analysis.embeddings) // stretches
    for start in starts.astype(int):
        for window in range(start - 9, int(start + seconds) + 1):
            time_s = window + np.arange(FRAMES) * FRAME_STEP_S
            analysis.segmentation[window] = 0
            analysis.segmentation[window, :, 0] = (start <= time_s) & (time_s < start + seconds)
            analysis.embeddings[window, 0] = next(embeddings)
    return starts + seconds / 2


def windows_of_the_main_speaker(golden):
    talk = golden["segmentation"].sum(axis=1)
    main = np.bincount(golden["hard_clusters"][talk > 400]).argmax()
    return golden["embeddings"][(talk > 200) & (golden["hard_clusters"] == main)]


@pytest.mark.parametrize("name", ["dialogue_4min", "seven_speakers_10min", "three_speakers_16min"])
def test_ten_hours_of_the_same_people_are_those_people(golden, long_analysis, real_arrays, name):
    once = assign(golden(name), Plda(real_arrays), ANY)
    result = assign(long_analysis(36_000, "same", name, seed=43), Plda(real_arrays), ANY)
    assert len(result.speakers) == len(once.speakers)
    assert shares(result) == pytest.approx(shares(once), abs=0.03)


@pytest.mark.parametrize(("stretches", "seconds"), [(1, 20), (10, 6)])
def test_ten_hours_keep_a_brief_guest(shared, long_analysis, real_arrays, stretches, seconds):
    analysis = long_analysis(36_000, "same", "three_speakers_16min")
    with np.load(shared / "golden" / "community1_seven_speakers_10min.npz") as other:
        times = add_guest(analysis, windows_of_the_main_speaker(other), stretches, seconds)
    result = assign(analysis, Plda(real_arrays), ANY)
    (name,) = {t.speaker for t in result.turns for time in times if t.start < time < t.end}
    assert 0.9 * stretches * seconds < result.talk_time[name] < 120  # and no more than stray words
    assert len(result.speakers) == 4
