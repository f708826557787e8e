from itertools import pairwise

import numpy as np
import pytest
from support.fake_cards import RATE, fake_pipeline, talk

from speakrs_py.errors import UsageError

# Voice 1 is on both channels, and each channel has a second voice.
CALL = np.stack([talk((0, 5), (1, 45), (2, 30)), talk((1, 30), (0, 10), (3, 20), (0, 20))])


@pytest.fixture(scope="module")
def pipeline():
    with fake_pipeline() as pipeline:
        yield pipeline


def rounded(turns):
    return [(round(start), round(end), int(speaker[-2:])) for start, end, speaker in turns]


def test_each_channel_has_its_own_speakers_numbered_by_first_appearance(pipeline):
    result = pipeline(CALL, sample_rate=RATE, channel="split")
    assert rounded(result.turns) == [(0, 30, 0), (5, 50, 1), (40, 60, 2), (50, 80, 3)]
    assert result.embeddings.argmax(axis=1).tolist() == [1, 1, 3, 2]
    assert (result.duration, result.speaker_digest) == (80, "fake")


def test_exclusive_turns_never_overlap_across_channels(pipeline):
    turns = pipeline(CALL, sample_rate=RATE, channel="split").exclusive_turns
    assert rounded(turns) == [(0, 30, 0), (30, 50, 1), (50, 60, 2), (60, 80, 3)]
    assert all(first.end <= second.start for first, second in pairwise(turns))


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        ({"num_speakers": 2}, [(0, 30, 0), (5, 80, 1), (40, 60, 0)]),
        ({"max_speakers": 3}, [(0, 30, 0), (5, 50, 1), (40, 60, 0), (50, 80, 2)]),
        ({"min_speakers": 3}, [(0, 30, 0), (5, 50, 1), (40, 60, 2), (50, 80, 3)]),
    ],
)
def test_a_speaker_count_is_for_all_channels_together(pipeline, count, expected):
    assert rounded(pipeline(CALL, sample_rate=RATE, channel="split", **count).turns) == expected


def test_channels_stay_apart_with_a_warning_when_the_count_is_too_low(pipeline, caplog):
    assert len(pipeline(CALL, 1, sample_rate=RATE, channel="split").speakers) == 2
    assert "2 channels hold speech" in caplog.text


@pytest.mark.parametrize(("count", "speakers"), [(None, 2), (3, 3)])
def test_a_sliver_is_not_a_second_voice_unless_the_count_asks_for_one(pipeline, count, speakers):
    stereo = np.stack([talk((1, 15), (2, 2.5), (1, 12.5)), talk((3, 30))])
    assert len(pipeline(stereo, sample_rate=RATE, channel=0).speakers) == 2
    result = pipeline(stereo, count, sample_rate=RATE, channel="split")
    assert len(result.speakers) == speakers


@pytest.mark.parametrize(("left", "speakers"), [(1, 1), (0, 0)])
def test_a_silent_channel_adds_no_speaker(pipeline, left, speakers):
    stereo = np.stack([talk((left, 12)), talk((0, 12))])
    result = pipeline(stereo, sample_rate=RATE, channel="split")
    assert len(result.speakers) == len(result.embeddings) == speakers


def test_a_number_picks_one_channel(pipeline):
    result = pipeline(CALL, sample_rate=RATE, channel=1)
    assert rounded(result.turns) == [(0, 30, 0), (40, 60, 1)]


def test_an_analysis_is_of_one_channel(pipeline):
    with pytest.raises(UsageError, match="one channel"):
        pipeline.analyze(CALL, sample_rate=RATE, channel="split")
