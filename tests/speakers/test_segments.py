"""The segment method, on scripts whose true turns are known."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from support.scripted import ScriptedNetworks, conversation

from speakrs_py import Analysis, Pipeline
from speakrs_py.errors import UsageError
from speakrs_py.models.segmentation import FRAME_STEP_S, FRAMES, POWERSET
from speakrs_py.result import Turn
from speakrs_py.scoring import score_turns
from speakrs_py.speakers import SpeakerCount
from speakrs_py.speakers.products import unit
from speakrs_py.speakers.segments.cutting import LONGEST, SHORTEST, cut
from speakrs_py.speakers.segments.linkage import FIRST_BLOCK, average_linkage
from speakrs_py.speakers.segments.links import find_links
from speakrs_py.speakers.spells import Spells


def diarized(turns, count=None, mode="exact", threshold=None, **voices):
    method, analysis = ScriptedNetworks(turns, **voices).analyzed(mode, threshold)
    return method.assign(analysis, SpeakerCount(count))


def errors(turns, result):
    return score_turns([Turn(start, end, str(who)) for start, end, who in turns], result.turns)


def flickering(seed, windows=14):
    """A segmentation whose windows agree in part, with spells of any length."""
    rng = np.random.default_rng(seed)
    lengths = rng.choice([1, 2, 5, 40, 300], 400)
    classes = np.repeat(rng.integers(7, size=len(lengths)), lengths)
    starts = np.rint(np.arange(windows) / FRAME_STEP_S).astype(int) + rng.integers(9, size=windows)
    return np.array(POWERSET, np.uint8)[classes[starts[:, None] + np.arange(FRAMES)]]


@pytest.mark.parametrize("mode", ["exact", "fast"])
@pytest.mark.parametrize("gap_s", [0.5, 0, -0.8])
def test_turns_are_whole_across_stretches_with_pauses_changes_and_overlap(mode, gap_s):
    turns = conversation([0, 1, 2, 1] * 12, 7, gap_s)
    result = diarized(turns, mode=mode)
    assert [int(turn.speaker[-1]) for turn in result.turns] == [who for *_, who in turns]
    edges = [turn[:2] for turn in result.turns]
    np.testing.assert_allclose(edges, [turn[:2] for turn in turns], atol=0.04)
    floor = np.ravel([turn[:2] for turn in result.exclusive_turns])
    assert (np.diff(floor) >= 0).all()


@pytest.mark.parametrize("alike", [0, 0.3, 0.65])
def test_the_threshold_follows_how_alike_a_model_makes_voices(alike):
    turns = conversation([0, 1, 2, 3, 1, 0, 3, 2] * 3)
    result = diarized(turns, alike=alike)
    assert (len(result.speakers), errors(turns, result).confusion) == (4, 0)


def test_a_threshold_overrides_the_calibration():
    turns = conversation([0, 1] * 6, gap_s=11)
    counts = [len(diarized(turns, threshold=cosine, alike=0.5).speakers) for cosine in (0.2, 0.6)]
    assert counts == [1, 2]


def test_a_minute_in_ten_hours_is_kept():
    speakers = np.arange(2400) % 3
    speakers[[300, 900, 1500, 2100]] = 3
    result = diarized(conversation(speakers, 15, 0), mode="fast")
    assert sorted(result.talk_time.values())[:2] == pytest.approx([60, 11_940], abs=1)
    assert len(result.speakers) == 4


def test_more_than_127_speakers_are_kept_apart():
    turns = conversation([*range(140)] * 2)
    result = diarized(turns, mode="fast")
    assert (len(result.speakers), errors(turns, result).confusion) == (140, 0)


def test_too_low_a_count_drops_the_guest_and_not_one_of_two_like_talkers():
    turns = conversation([0, 1] * 10 + [2] + [0, 1] * 10)
    assert len(diarized(turns).speakers) == 3
    result = diarized(turns, 2)
    assert len(result.speakers) == 2
    assert errors(turns, result).confusion == pytest.approx(5, abs=0.1)


def test_the_right_count_parts_two_who_were_merged(caplog):
    turns = conversation([0, 1] * 6, gap_s=11)
    assert len(diarized(turns, threshold=-1).speakers) == 1
    assert errors(turns, diarized(turns, 2, threshold=-1)).confusion == 0
    assert not caplog.records


def test_a_count_that_the_audio_does_not_support_changes_little_and_warns(caplog):
    turns = conversation([0, 1] * 20)
    result = diarized(turns, 3)
    assert len(result.speakers) == 3
    assert errors(turns, result).der < 0.03
    assert "does not support" in caplog.text


@pytest.mark.parametrize(
    ("overlap_s", "count", "speakers"), [(0.3, None, 1), (3, None, 2), (3, 1, 1)]
)
def test_someone_heard_only_in_overlap_needs_more_than_a_word(overlap_s, count, speakers):
    assert len(diarized([(1, 20, 0), (9, 9 + overlap_s, 1)], count).speakers) == speakers


def test_speech_too_short_to_embed_is_still_a_turn():
    result = diarized([(1, 1.13, 0)])
    assert len(result.turns) == 1
    assert not result.embeddings.any()


def test_a_turn_that_sounds_like_two_speakers_has_the_least_confidence():
    networks = ScriptedNetworks(conversation([0, 1] * 6, 2, 11))
    method, analysis = networks.analyzed()
    analysis.embeddings[5] = unit(networks.voices).sum(axis=0)
    confidence = [turn.confidence for turn in method.assign(analysis, SpeakerCount()).turns]
    assert 0 <= confidence.pop(5) < 0.5 < min(confidence) <= max(confidence) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_segments_are_in_order_within_bounds_and_never_slivers(seed):
    start, end, talkers = cut(Spells.of(flickering(seed), 1), 100, 1200)
    assert (np.diff([100, *np.ravel([start, end], "F"), 1200]) >= 0).all()
    assert SHORTEST <= (end - start).min() <= (end - start).max() <= LONGEST
    assert set(talkers) <= {1, 2}


@pytest.mark.parametrize("seed", range(3))
def test_links_are_those_of_counting_frame_by_frame(seed):
    segmentation = flickering(seed)
    spells = Spells.of(segmentation, 1)
    segments = cut(spells, 0, 2000)
    heard = np.zeros((len(segmentation), 2000, 3))
    for window, values in enumerate(segmentation):
        heard[window, round(window / FRAME_STEP_S) :][:FRAMES] = values
    shares = []
    for start, end, talkers in zip(*segments, strict=True):
        part = heard[:, start:end] * (heard[:, start:end].sum(axis=2, keepdims=True) <= talkers)
        shares.append((part.any(axis=2).mean(axis=1), part.mean(axis=1)))
    links, table = find_links(spells, segments, 1), np.zeros((len(shares), len(shares)))
    table[links.one, links.other] = links.link
    for (one, a), (other, b) in combinations(enumerate(shares), 2):
        expected = (2 * np.vdot(a[1], b[1]) - a[0] @ b[0]) / 10
        assert [table[one, other], table[other, one]] == pytest.approx([expected] * 2, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_linkage_of_a_block_is_scipys_with_weights_as_copies(seed):
    rng = np.random.default_rng(seed)
    points = unit(rng.normal(size=(FIRST_BLOCK // 2, 6)))
    weights = rng.integers(3, size=len(points))
    ours = average_linkage(points, weights.astype(float), 0.5)
    assert (ours[weights == 0] == -1).all()
    theirs = fcluster(linkage(points.repeat(weights, 0), "average", "cosine"), 0.5, "distance")
    assert len({*zip(ours.repeat(weights), theirs, strict=True)}) == theirs.max() == ours.max() + 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "vbx"}, "community-1 or segments"),
        ({"method": "community-1", "speaker_model": "nowhere.onnx"}, "needs the ResNet34"),
        *(({"threshold": bad}, "a cosine") for bad in (1.5, float("nan"), "0.5", True)),
    ],
)
def test_a_bad_choice_is_refused_before_any_model_is_read(options, cause):
    with pytest.raises(UsageError, match=cause):
        Pipeline.from_pretrained("nowhere", **options)


def test_an_analysis_that_does_not_fit_is_refused():
    method, good = ScriptedNetworks(conversation([0, 1])).analyzed()
    for cause, bad in {
        "method community-1": Analysis(good.segmentation, np.ones((3, 3, 96)), 12),
        "in order": replace(good, segments=good.segments[::-1]),
        "of shape": replace(good, embeddings=good.embeddings[1:]),
        "speaker model that made them": replace(good, embeddings=good.embeddings[:, 1:]),
    }.items():
        with pytest.raises(UsageError, match=cause):
            method.assign(bad, SpeakerCount())
