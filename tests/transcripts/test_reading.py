import json
import os
import re
from types import SimpleNamespace

import pytest
from support.results import result_of

from speakrs_py.errors import TranscriptError
from speakrs_py.transcripts import as_transcript, read_transcript

# One segment runs across the hand-over, with a short word on either side of it.
RESULT = result_of([(0, 5, "A"), (6, 8, "B")])
TIMED = [
    ("Unbelievable,", 0.0, 2.0),
    ("Zoë", 2.0, 4.0),
    ("paid.", 4.0, 5.0),
    ("How", 6.0, 6.2),
    ("extraordinarily", 6.2, 7.5),
    ("generous!", 7.5, 8.0),
]
TEXT = " ".join(word for word, _, _ in TIMED)
EXPECTED = [(0, 5, "A", "Unbelievable, Zoë paid."), (6, 8, "B", "How extraordinarily generous!")]
SRT = """1
00:00:00,000 --> 00:00:05,000
<i>Unbelievable,</i>
Zoë paid.

2
00:00:06,000 --> 00:00:08,000
{\\an8}How extraordinarily <font color="red">generous!</font>
"""
VTT = """WEBVTT - a call
Language: en

STYLE
::cue { color: red }

9f1c/1-0
00:00.000 --> 00:05.000 align:start position:0%
<v Someone Else>Unbelievable,<00:02.000><c.loud> Zo&euml;</c>&nbsp;paid.</v>

NOTE checked
twice

9f1c/2-0
00:00:06.000 --> 00:00:08.000
How extraordinarily generous!

NOTE the end
"""


def words(space=" "):
    return [{"word": space + word, "start": start, "end": end} for word, start, end in TIMED]


def segment(**more):
    return {"start": 0.0, "end": 8.0, "text": " " + TEXT, **more}


def cpp(text, start_ms, end_ms, **more):
    return {"offsets": {"from": start_ms, "to": end_ms}, "text": text, **more}


TOKENS = [
    cpp(" Un", 0, 500),
    cpp("believ", 500, 1500),
    cpp("able", 1500, 2000),
    cpp(",", 2000, 2000),
    cpp(" Zo\udcc3", 2000, 3000),  # the two bytes of the ë
    cpp("\udcab", 3000, 4000),
    cpp(" paid", 4000, 5000),
    cpp(".", 5000, 5000),
    cpp(" How", 6000, 6200),
    cpp(" extraord", 6200, 7000),
    cpp("inarily", 7000, 7500),
    cpp(" generous", 7500, 8000),
    cpp("!", 8000, 8000),
]
FULL_TOKENS = [cpp("[_BEG_]", 0, 0), *TOKENS, cpp("[_TT_400]", 8000, 8000)]
DOCUMENTS = {
    "openai-whisper": {"text": TEXT, "segments": [segment(tokens=[50364, 1156], words=words())]},
    "OpenAI API": {
        "text": TEXT,
        "segments": [segment()],
        "words": [{**word, "word": word["word"].strip(",.!")} for word in words("")],
    },
    "faster-whisper": [segment(words=words())],
    "faster-whisper tuples": [segment(words=[[s, e, " " + w, 0.9] for w, s, e in TIMED])],
    "WhisperX": {"segments": [segment(words=words(""))], "word_segments": words("")},
    "whisper.cpp -ojf": {"transcription": [cpp(" " + TEXT, 0, 8000, tokens=FULL_TOKENS)]},
    "whisper.cpp -ml 1": {"transcription": [cpp("", 0, 0), *TOKENS]},
    "whisper.cpp cut in a word": {
        "transcription": [
            cpp(" Unbeliev", 0, 1500),
            cpp("able, Zoë paid.", 1500, 5000),
            cpp(" How extraordinarily generous!", 6000, 8000),
        ]
    },
    "transformers": {"chunks": [{"text": " " + w, "timestamp": [s, e]} for w, s, e in TIMED]},
    "a list of words": words(""),
    "words with no segment text": {"segments": [{"words": words()}]},
}


def said(transcript):
    return [utterance[:4] for utterance in RESULT.label(transcript)]


def texts(transcript):
    return ["".join(w.text for w in s.words).strip() for s in as_transcript(transcript).segments]


@pytest.mark.parametrize("source", DOCUMENTS)
def test_every_recognizer_gives_the_same_words_and_speakers(source, saved):
    assert said(saved(DOCUMENTS[source])) == said(DOCUMENTS[source]) == EXPECTED


def test_faster_whispers_objects_are_taken_as_it_returns_them():
    timed = [SimpleNamespace(**word) for word in words()]
    lazy = (SimpleNamespace(**segment(words=timed)) for _ in range(1))
    assert said((lazy, SimpleNamespace(language="en"))) == EXPECTED


@pytest.mark.parametrize("text", [SRT, VTT, json.dumps(DOCUMENTS["WhisperX"], indent=1)])
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r"), ("utf-8", " \n")],
)
def test_files_as_editors_save_them(text, encoding, newline, saved):
    assert said(saved(("\n" + text).replace("\n", newline).encode(encoding))) == EXPECTED


def test_subtitle_text_that_looks_like_structure_is_kept(saved):
    cues = [
        "42",
        "a < b & c > d",
        "from 10:30.00 to 11:45.00",
        "one\n\ntwo",
        "NOTE this",
        "R&notes",
    ]
    srt = "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{c}\n\n" for n, c in enumerate(cues))
    assert texts(saved(srt)) == [" ".join(cue.split()) for cue in cues]


def test_words_that_the_aligner_dropped_come_from_the_segments_text():
    assert said([segment(words=[words("")[index] for index in (0, 2, 3, 5)])]) == EXPECTED


def test_token_times_that_lie_outside_their_segment_are_not_believed():
    tokens = [cpp(" How", 0, 500), cpp(" generous", 500, 900)]
    late = {"transcription": [cpp(" How generous", 6000, 8000, tokens=tokens)]}
    assert said(late) == [(6, 8, "B", "How generous")]


def test_a_stray_byte_from_whisper_cpp_costs_only_itself(saved):
    document = {"transcription": [cpp(" Yes, sir \udcc3", 0, 1000), cpp(" No, sir", 6000, 7000)]}
    assert texts(saved(document)) == ["Yes, sir \ufffd", "No, sir"]


@pytest.mark.parametrize("pieces", [["你好", "世界。", "再", "见"], list("你好世界。再见")])
def test_scripts_without_spaces_gain_none(pieces):
    timed = [{"word": p, "start": 7 if p in "再见" else 1, "end": None} for p in pieces]
    utterances = RESULT.label([{"text": "你好世界。再见", "words": timed}])
    assert [(u.speaker, u.text) for u in utterances] == [("A", "你好世界。"), ("B", "再见")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["はい"], ["iPhone", "で", "15", "枚"]),
        (list("はい、"), list("iPhoneで15枚撮りました。")),
        (list("何枚"), list("15枚、New Yorkで")),
        (list("「何。」"), list("「iPad。」")),
        (["他", "说"], ["New", " York", "很", "大"]),
    ],
)
@pytest.mark.parametrize("form", ["bare words", "with text"])
def test_latin_letters_and_digits_in_unspaced_text_stay_as_written(first, second, form):
    timed = [{"word": piece, "start": 1, "end": 2} for piece in first]
    timed += [{"word": piece, "start": 7, "end": 8} for piece in second]
    transcript = [{"text": "".join(first + second), "words": timed}]
    labelled = said(timed if form == "bare words" else transcript)
    assert [line[2:] for line in labelled] == [("A", "".join(first)), ("B", "".join(second))]


@pytest.mark.parametrize("text", ["I said 你好 to him", "他说New York很大"])
def test_whole_words_are_parted_as_their_language_does_it(text):
    parts = re.findall("[A-Za-z]+|你好|[^ ]", text)
    assert texts([{"word": part, "start": 1, "end": 2} for part in parts]) == [text]


@pytest.mark.parametrize("end", [None, 0.5])
def test_a_last_chunk_with_no_end_runs_to_the_end_of_the_speech(end):
    chunks = [{"timestamp": [2, end], "text": "Is that the whole of it now? Yes, it is."}]
    labelled = said({"chunks": chunks})
    assert [line[2:] for line in labelled] == [
        ("A", "Is that the whole of it now?"),
        ("B", "Yes, it is."),
    ]
    assert (labelled[0][0], labelled[-1][1]) == (2, 8)


def test_a_text_that_someone_shortened_gives_the_words():
    spoken = [{"word": "us", "start": 0, "end": 0}, *words("")]
    assert said([segment(words=spoken)]) == EXPECTED


@pytest.mark.parametrize("nothing", [{"text": "", "segments": []}, {"transcription": []}, "WEBVTT"])
def test_a_transcript_of_silence_has_no_words(nothing, saved):
    assert said(saved(nothing)) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("Just what was said.", "no times found"),
        (b"RIFF\x24\xf0\x0e\x00WAVEfmt ", "no times found"),
        ('{"segments": [{"start": 0,', "broken JSON"),
        ({"text": "No segments."}, "no timed segments"),
        ([{"text": "No times."}], "has no times"),
        ([segment(), {"start": 1, "end": 2}], 'segment 2: no "text"'),
        ([segment(start="soon")], "segment 1: .*'soon'"),
        ([segment(words=7)], "segment 1"),
        (SRT.encode("cp1252"), "not UTF-8"),
        (json.dumps([segment()], ensure_ascii=False).encode("cp1252"), "not UTF-8"),
        (SRT.replace("06,000 -->", "06,000 ->"), "line 7: cannot read the times"),
        ("[" * 101 + "]" * 101, "limit of 100 levels"),
        ('{"a":' * 2000 + "1" + "}" * 2000, "limit of 100 levels"),
        ([segment(end=1e308)], "limit of 100 hours"),
        ([segment(words=[{"word": "a", "start": float("inf")}])], "limit of 100 hours"),
        ([segment(start=10**400)], "segment 1: .*too large"),
        ("[" + "9" * 5000 + "]", "broken JSON"),
        (SRT.replace("00:00:08", "9" * 400 + ":00:08"), "limit of 100 hours"),
        (json.dumps([segment(text="\udc80")]), "lone surrogate"),
        (json.dumps({"transcription": [cpp("\ud83d", 0, 1)]}), "segment 1: .*lone surrogate"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(content, message, saved):
    with pytest.raises(TranscriptError, match=f"words: .*{message}"):
        read_transcript(saved(content))


def test_a_file_past_the_limit_of_size_is_refused(saved):
    os.truncate(path := saved(SRT), 256 * 2**20 + 1)
    with pytest.raises(TranscriptError, match="limit of 256 MiB"):
        read_transcript(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TranscriptError, match=r"gone\.json: No such file"):
        RESULT.label(tmp_path / "gone.json")
