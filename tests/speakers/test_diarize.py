import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.der import der, read_rttm
from support.plain_assign import plain_assign
from support.synthetic_analysis import analysis_of, conversation, plda_arrays

from speakrs_py.errors import UsageError
from speakrs_py.speakers import SpeakerCount
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.community import rounds
from speakrs_py.speakers.community.assignment import assign
from speakrs_py.speakers.community.plda import Plda

ANY = SpeakerCount()


def assert_plain(analysis, arrays):
    result = assign(analysis, Plda(arrays), ANY)
    turns, exclusive, embeddings = plain_assign(analysis, arrays)
    assert (result.turns, result.exclusive_turns) == (turns, exclusive)
    np.testing.assert_allclose(result.embeddings, embeddings, atol=1e-4)


@pytest.mark.parametrize(
    "name", ["sample", "dialogue_4min", "seven_speakers_10min", "three_speakers_16min"]
)
def test_goldens_give_pyannotes_turns(shared, golden, real_arrays, name):
    reference = read_rttm(shared / "golden" / f"community1_{name}.rttm")
    result = assign(golden(name), Plda(real_arrays), ANY)
    assert len(result.speakers) == len({turn.speaker for turn in reference})
    assert der(reference, result.turns) < 0.001


@pytest.mark.parametrize("name", ["dialogue_4min", "seven_speakers_10min", "three_speakers_16min"])
def test_excerpts_of_real_recordings_give_the_plain_result(golden, real_arrays, name):
    whole, random = golden(name), np.random.default_rng(0)
    for windows in 1, 3, 10, 30, 90, 200:
        part = slice(start := random.integers(len(whole.segmentation) - windows), start + windows)
        analysis = Analysis(whole.segmentation[part], whole.embeddings[part], windows + 8.5)
        assert_plain(analysis, real_arrays)


@pytest.mark.parametrize("voices", ["repeated", "same", "new"])
def test_half_an_hour_of_real_embeddings_gives_the_plain_result(long_analysis, real_arrays, voices):
    assert_plain(long_analysis(1800, voices), real_arrays)


@pytest.mark.parametrize(("cosine", "distance"), [(0.82, 0.6), (0.5, 1.0), (-1, 2.0)])
def test_a_threshold_is_the_cosine_at_which_the_linkage_is_cut(
    golden, real_arrays, cosine, distance
):
    analysis = golden("seven_speakers_10min")
    turns, _, _ = plain_assign(analysis, real_arrays, distance)
    assert assign(analysis, Plda(real_arrays), ANY, cosine).turns == turns


def test_confidence_is_lowest_where_the_speaker_is_in_doubt(plda):
    analysis = analysis_of([*conversation(100, 2), (112, 113.5, 2)], 130)
    voices = assign(analysis, plda, ANY).embeddings
    analysis.embeddings[101:] = voices.mean(axis=0)
    result = assign(analysis, plda, ANY)
    for *clear, between in result.turns, result.exclusive_turns:
        assert 0 < between.confidence < 0.6
        assert all(0.9 < turn.confidence <= 1 for turn in clear)


def test_made_up_conversations_give_the_plain_result(arrays):
    for seed in range(24):
        seconds = 4.3 + 5 * seed
        turns = conversation(seconds, 1 + seed % 5, seed)
        options = {"noise": 0.2 + seed % 4 / 4, "jitter": 60, "step_s": 1 + seed % 3 // 2}
        assert_plain(analysis_of(turns, seconds, seed=seed, **options), arrays)


def test_windows_that_disagree_about_everything_give_the_plain_result(arrays):
    """Tied votes, three at once, local speakers left over and speakers with no votes."""
    for seed in range(24):
        random = np.random.default_rng(seed)
        segmentation = (random.random((12, 31, 3)) < random.uniform(0.3, 0.9)).repeat(19, axis=1)
        voices = random.standard_normal((1 + seed % 4, 256))
        embeddings = random.choice(voices, (12, 3)) + 0.3 * random.standard_normal((12, 3, 256))
        embeddings[random.random((12, 3)) < 0.1] = np.nan
        assert_plain(Analysis(segmentation, embeddings, 20.2), arrays)


def test_speakers_are_named_by_first_appearance_and_turns_end_with_the_audio(plda):
    analysis = analysis_of([(0, 20, 1), (20, 45, 0)], 40)
    result = assign(replace(analysis, duration=np.float32(39.5), name="talk"), plda, ANY)
    assert [turn.speaker for turn in result.turns] == ["SPEAKER_00", "SPEAKER_01"]
    assert result.turns[-1].end == result.duration == 39.5
    assert {type(time) for turn in result.turns for time in turn[:2]} == {float}
    assert result.name == "talk"


def test_more_than_127_speakers_are_all_kept_apart(plda):
    turns = [(10 + 12 * speaker, 21 + 12 * speaker, speaker) for speaker in range(140)]
    result = assign(analysis_of(turns, 1700), plda, ANY)
    assert [turn.speaker for turn in result.turns] == result.speakers
    assert len(result.speakers) == 140


@pytest.mark.parametrize("seconds", [0.5, 2, 2.5])
def test_a_few_words_in_a_long_silence_are_one_speaker(plda, seconds):
    analysis = analysis_of([(300, 300 + seconds, 0)], 600)
    result = assign(analysis, plda, ANY)
    assert result.turns == [pytest.approx((300, 300 + seconds, "SPEAKER_00"), abs=0.1)]
    voice = np.nanmean(analysis.embeddings, axis=(0, 1))
    np.testing.assert_allclose(result.embeddings, [voice], atol=0.1)


@pytest.mark.parametrize("windows", [0, 1, 20])
@pytest.mark.parametrize("count", [ANY, SpeakerCount(2)])
def test_silence_has_no_speakers(plda, windows, count):
    analysis = Analysis(np.zeros((windows, 589, 3)), np.ones((windows, 3, 256)), 1.5 * windows)
    result = assign(analysis, plda, count)
    assert (result.turns, result.exclusive_turns, result.speakers) == ([], [], [])
    assert result.embeddings.shape == (0, 256)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("junk", [np.nan, np.inf, 0, 1e300])
def test_speech_with_no_usable_embedding_is_one_speaker(plda, junk):
    analysis = analysis_of([(1, 12, 0), (14, 25, 1)], 26)
    analysis = replace(analysis, embeddings=np.full(analysis.embeddings.shape, junk))
    result = assign(analysis, plda, ANY)
    assert [turn.speaker for turn in result.turns] == ["SPEAKER_00"] * 2
    assert not result.embeddings.any()
    assert len(assign(analysis, plda, SpeakerCount(2)).speakers) == 2


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float16, np.float64])
def test_types_layout_and_silent_speakers_embeddings_change_nothing(plda, dtype):
    clean = analysis_of(conversation(60, 3), 60)
    segmentation = np.asfortranarray(clean.segmentation, dtype)
    embeddings = np.asfortranarray(np.nan_to_num(clean.embeddings, nan=7), np.float64)
    segmentation.flags.writeable = embeddings.flags.writeable = False
    result = assign(Analysis(segmentation, embeddings, 60), plda, ANY)
    assert result.turns == assign(clean, plda, ANY).turns


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("segmentation", np.zeros((1, 588, 3))),
        ("segmentation", np.full((1, 589, 3), 0.5)),
        ("segmentation", np.full((1, 589, 3), np.nan)),
        ("segmentation", None),
        ("embeddings", np.zeros((2, 3, 256))),
        ("embeddings", np.zeros((1, 3, 192))),
        ("embeddings", "none"),
        ("duration", -1),
        ("duration", np.nan),
        ("duration", None),
        ("step_s", 0),
    ],
)
def test_a_malformed_analysis_is_an_error_that_names_the_field(field, value):
    analysis = replace(analysis_of([(1, 5, 0)], 10), **{field: value})
    with pytest.raises(UsageError, match=f"Analysis.{field}"):
        assign(analysis, Plda(plda_arrays()), ANY)


def test_threads_get_the_same_bytes(plda, monkeypatch):
    monkeypatch.setattr(rounds, "FEW", 100)
    analysis = analysis_of(conversation(400, 4), 400, jitter=20)
    analysis.embeddings.flags.writeable = analysis.segmentation.flags.writeable = False

    def run(_):
        result = assign(analysis, plda, SpeakerCount(5))
        return result.turns, result.exclusive_turns, result.embeddings.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [run(0)] * 4


def test_clustering_does_not_import_scipy():
    code = "import sys, speakrs_py.pipeline; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_longer_step_keeps_the_speakers(golden, real_arrays):
    whole = golden("seven_speakers_10min")
    halved = Analysis(whole.segmentation[::2], whole.embeddings[::2], whole.duration, step_s=2)
    plda = Plda(real_arrays)
    assert len(assign(halved, plda, ANY).speakers) >= len(assign(whole, plda, ANY).speakers)
