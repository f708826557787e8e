import sys
import unicodedata

import numpy as np
import pytest
from pyannote.core import Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate, JaccardErrorRate
from support.results import result_of
from typer.testing import CliRunner

from speakrs_py.cli.main import app
from speakrs_py.compat.annotations import annotation
from speakrs_py.errors import SpeakrsError, TranscriptError, UsageError
from speakrs_py.output import render
from speakrs_py.result import Turn
from speakrs_py.scoring import Score, read_rttm, score, score_turns, total

REFERENCE = [(0, 10, "Ann"), (8, 18, "Bo")]
# Misses Bo's 2 s of overlap, gives 3 s of Bo to Ann, and goes on for 1 s.
HYPOTHESIS = [(0, 13, "x"), (13, 19, "y")]
SCORE = pytest.approx(Score(20, 2, 1, 3, speakers=2, speakers_found=2, jaccard=3 / 13 + 6 / 11))
LINE = "SPEAKER call 1 0.5 2 <NA> <NA> Ann <NA> <NA>\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(path, content, name=None):
        file = tmp_path / path
        if isinstance(content, list):
            content = result_of(content, name=name or file.stem).rttm()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def test_two_files_of_one_recording_are_compared_whatever_they_call_it(write):
    assert score(write("a.rttm", REFERENCE), write("b.rttm", HYPOTHESIS)) == {"a": SCORE}


def test_the_collar_is_half_on_each_side(write):
    scores = score(write("a.rttm", [(5, 10, "Ann")]), write("b.rttm", [(4, 10, "x")]), collar=0.5)
    assert scores["a"][:4] == (4.5, 0, 0.75, 0)


def test_only_the_uems_regions_are_scored_and_each_only_once(write):
    paths = write("a.rttm", REFERENCE), write("b.rttm", HYPOTHESIS)
    write("uems/a.uem", "a 1 0 6\na 1 4 9\n")
    assert score(*paths, uem="uems")["a"][:6] == (10, 1, 0, 0, 2, 1)
    with pytest.raises(TranscriptError, match="no region to score for a"):
        score(*paths, uem=write("other.uem", "other 1 0 6\n"))


@pytest.mark.parametrize(
    ("seed", "collar", "regions"),
    [(0, 0, [(0, 1000)]), (1, 0.5, [(0, 1000)]), (2, 4, [(20, 310), (590, 605), (900, 950)])],
)
@pytest.mark.parametrize("skip_overlap", [False, True])
def test_scoring_in_blocks_gives_pyannotes_figures(seed, collar, regions, skip_overlap):
    rng = np.random.default_rng(seed)
    reference, hypothesis = (
        [
            Turn(start, start + rng.uniform(0.1, 15), rng.choice(list(speakers)))
            for start in [299.9, 600.1, *rng.uniform(0, 980, 100)]
        ]
        for speakers in ("ABC", "BCDEF")
    )
    sides = annotation(reference), annotation(hypothesis)
    uem = Timeline([Segment(*region) for region in regions])
    options = {"collar": collar, "skip_overlap": skip_overlap}
    whole = DiarizationErrorRate(**options).compute_components(*sides, uem=uem)
    expected = [whole[key] for key in ("total", "missed detection", "false alarm", "confusion")]
    ours = score_turns(reference, hypothesis, collar, regions, skip_overlap)
    assert ours[:4] == pytest.approx(expected)
    assert ours.jer == pytest.approx(JaccardErrorRate(**options)(*sides, uem=uem))


def test_json_and_objects_score_as_their_rttm_does(write, caplog):
    truth, result = result_of(REFERENCE, name="my call"), result_of(HYPOTHESIS, name="my call")
    write("ref/a.rttm", truth.rttm())
    write("json/a.json", render(result, "json"))
    write("both/a.json", render(result, "json"))
    write("both/a.rttm", result.rttm())
    write("both/settings.json", "{}")
    for reference in "ref", "ref/a.rttm", truth:
        for hypothesis in "json", "json/a.json", "both", result, [result]:
            assert score(reference, hypothesis) == {"my_call": SCORE}
    assert "settings.json: not a result" in caplog.text
    with pytest.raises(TranscriptError, match="result 1 and result 2 both hold"):
        score(truth, [result, result])
    for wrong in None, [], result.turns:
        with pytest.raises(UsageError, match="a path, a Diarization"):
            score(truth, wrong)


def test_silent_recordings_of_one_name_in_two_folders_stay_apart(write):
    write("out/mon/call.rttm", "")
    write("out/tue/call.rttm", "")
    assert read_rttm("out") == {"mon/call": [], "tue/call": []}


def test_folders_pair_by_recording_and_a_missing_hypothesis_counts_as_missed(write, caplog):
    for name in ("ES2004a", "café", "no speech", "lost"):
        write(f"ref/{name}.rttm", REFERENCE)
    write("out/ES2004a/audio/ES2004a.Mix-Headset.rttm", HYPOTHESIS)
    write("out/b.RTTM", REFERENCE, name=unicodedata.normalize("NFD", "café"))
    write("out/no speech.rttm", "")
    write("out/extra.rttm", HYPOTHESIS)
    write("out/.hidden/lost.rttm", REFERENCE)
    scores = score("ref", "out")
    assert {name: s.der for name, s in scores.items()} == {
        "ES2004a": 0.3,
        "café": 0,
        "lost": 1,
        "no_speech": 1,
    }
    assert total(scores.values())[:6] == (80, 42, 1, 3, 8, 4)
    assert caplog.messages == [
        "out: 1 recording(s) have no reference to score by",
        "lost has no hypothesis, so all of its speech counts as missed",
    ]


def test_recordings_that_cannot_be_paired_are_refused(write):
    write("ref/call.rttm", REFERENCE)
    write("out/other.rttm", REFERENCE)
    with pytest.raises(TranscriptError, match="none of the recordings in ref, such as call"):
        score("ref", "out")
    write("out/call.left.rttm", REFERENCE)
    write("out/call.right.rttm", REFERENCE)
    with pytest.raises(TranscriptError, match="several recordings named call"):
        score("ref", "out")
    write("ref/again/call.rttm", REFERENCE)
    with pytest.raises(TranscriptError, match="both hold the recording call"):
        score("ref", "out")


@pytest.mark.parametrize(
    "content",
    [
        LINE.replace("\n", "\r\n").encode("utf-8-sig"),
        LINE.encode("utf-16"),
        LINE.replace(" ", "\t").strip(),
        "  " + LINE.replace(" ", "   "),
        LINE.removesuffix(" <NA>\n"),
        LINE.replace("\n", " checked by hand"),
        ";; by hand\n\nSPKR-INFO call 1 <NA> <NA> <NA> unknown Ann <NA> <NA>\n" + LINE,
    ],
)
def test_rttm_as_other_tools_write_it(content, write):
    assert read_rttm(write("a.rttm", content)) == {"call": [(0.5, 2.5, "Ann")]}


def test_speakers_whose_names_have_spaces_stay_apart(write):
    text = LINE.replace("Ann", "Speaker 1") + LINE.replace("Ann", "Speaker 2")
    turns = read_rttm(write("a.rttm", text))["call"]
    assert [turn.speaker for turn in turns] == ["Speaker 1", "Speaker 2"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE.replace("0.5", "0,5"), "'0,5' is not a time"),
        (LINE.replace(" 2 ", " -2 "), "'-2' is not a time"),
        (LINE.replace("0.5", "nan"), "'nan' is not a time"),
        (LINE.replace("call", "my call 2"), "a name with spaces"),
        (LINE.replace("call", "call 2"), "a name with spaces"),
        (LINE[:20], "not a SPEAKER line"),
        ("file,start,end,speaker", "not a SPEAKER line"),
    ],
)
def test_a_bad_line_is_named(line, message, write):
    with pytest.raises(TranscriptError, match=f"a.rttm, line 2: .*{message}"):
        read_rttm(write("a.rttm", LINE + line))


def test_the_command_prints_each_recording_and_a_pooled_total(write):
    write("ref/a.rttm", REFERENCE)
    write("out/a.rttm", HYPOTHESIS)
    write("ref/b.rttm", [(0, 80, "Ann")])
    write("out/b.rttm", [(0, 80, "x")])
    assert CliRunner().invoke(app, ["score", "ref", "out"]).stdout.splitlines() == [
        "recording     DER  missed  false alarm  confusion   speech     JER  speakers  found",
        "a          30.00%  10.00%        5.00%     15.00%   20.0 s  38.81%         2      2",
        "b           0.00%   0.00%        0.00%      0.00%   80.0 s   0.00%         1      1",
        "TOTAL       6.00%   2.00%        1.00%      3.00%  100.0 s  25.87%         3      3",
    ]
    alone = CliRunner().invoke(app, ["score", "ref", "out", "--skip-overlap"]).stdout
    assert alone.splitlines()[1].split()[:6] == ["a", "25.00%", "0.00%", "6.25%", "18.75%", "16.0"]
    assert CliRunner().invoke(app, ["score", "ref", "gone"]).exit_code == 1
    assert CliRunner().invoke(app, ["score", "ref", "out", "--collar", "-1"]).exit_code == 2


def test_pyannotes_turns_score_as_published(shared, sample_wav):
    scores = score(sample_wav.with_suffix(".rttm"), shared / "golden" / "campplus_sample.rttm")
    assert scores["sample"].der == pytest.approx(0.052, abs=0.0005)


def test_without_the_extra_the_error_says_what_to_install(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyannote.metrics", None)
    with pytest.raises(SpeakrsError, match=r"\[score\]"):
        score(write("a.rttm", REFERENCE), "a.rttm")
