"""A segment's text cut into words, each with its times."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_STOPS = "\u3001\u3002\uff01\uff0c\uff1f"  # their commas and sentence ends
_UNSPACED_WORD = re.compile(f"(?<! )[{_UNSPACED}]")
_UNSPACED_START = re.compile(f"[{_UNSPACED}{_STOPS}]")
_WORD_START = re.compile(f" |(?<=[{_STOPS}])(?=\\w)")
_SENTENCE_END = re.compile("[.?!\u2026\u061f\u0964\u3002\uff01\uff1f][\"'\u201d\u2019\u300d)]*$")
_SEARCH_CHARACTERS = 80  # how far past the last piece the next may lie in the text
_LONGEST_PAUSE_S = 2.0  # inside a sentence


class Piece(NamedTuple):
    """Text as a recognizer timed it: a segment, a word or a token."""

    start: float | None  # seconds
    end: float | None
    text: str


class Passage(NamedTuple):
    """A segment as its source has it, with any words or tokens."""

    whole: Piece
    pieces: list[Piece]


class Word(NamedTuple):
    """`text` opens with the space that parts it from the word before, if the script has one."""

    start: float  # seconds
    end: float
    text: str


class Segment(NamedTuple):
    """`timed` is false where the words' times are only spread over the segment's."""

    words: list[Word]
    timed: bool


@dataclass(frozen=True)
class Transcript:
    segments: list[Segment]


def joined(pieces: Sequence[Piece]) -> str:
    """The text of pieces that either bring their own spaces or are whole words."""
    if any(piece.text != piece.text.strip() for piece in pieces):
        return "".join(piece.text for piece in pieces)
    return "".join(_spaced(piece.text) for piece in pieces)


def segment(text: str, pieces: Sequence[Piece], start: float, end: float) -> Segment:
    """The words are `text`'s. They take their times from the pieces found in it."""
    text = _spaced(" ".join(text.split()))
    found = list(_find(pieces, text))
    cuts = {0, *(match.start() for match in _WORD_START.finditer(text))}
    cuts.update(at for at, _ in found if _UNSPACED_WORD.match(text, at))
    edges = [*sorted(cuts), len(text)]
    texts = [text[a:b] for a, b in pairwise(edges)]

    times: list[tuple[float, float] | None] = [None] * len(texts)
    for at, (first, last) in found:
        index = bisect_right(edges, at) - 1
        earlier = times[index]
        times[index] = (earlier[0], max(earlier[1], last)) if earlier else (first, last)

    words: list[Word] = []
    for timed, group in groupby(range(len(texts)), lambda index: times[index] is not None):
        run = list(group)
        if timed:
            words += (Word(*span, texts[index]) for index in run if (span := times[index]))
            continue
        after = times[run[-1] + 1] if run[-1] + 1 < len(times) else None
        until = after[0] if after else end
        since = words[-1].end if words else min(start, until)
        words += spread([texts[index] for index in run], since, max(since, until))
    return Segment(words, timed=bool(found))


def spread(texts: Sequence[str], start: float, end: float) -> list[Word]:
    """Words that share a span of time by their lengths."""
    lengths = list(accumulate(map(len, texts), initial=0))
    edges = [start + (end - start) * length / lengths[-1] for length in lengths]
    return list(map(Word, edges, edges[1:], texts))


def sentences(whole: Segment) -> Iterator[Segment]:
    """Cut at full stops and, for text without any, at long pauses."""
    first = 0
    for index, (word, following) in enumerate(pairwise(whole.words), 1):
        pause_s = following.start - word.end
        if _SENTENCE_END.search(word.text) or pause_s > _LONGEST_PAUSE_S:
            yield Segment(whole.words[first:index], whole.timed)
            first = index
    yield Segment(whole.words[first:], whole.timed)


def is_unspaced(text: str) -> bool:
    return _UNSPACED_START.match(text) is not None


def _spaced(text: str) -> str:
    return text if is_unspaced(text) else " " + text


def _find(pieces: Sequence[Piece], text: str) -> Iterator[tuple[int, tuple[float, float]]]:
    """Where in `text` each timed piece lies, and its times."""
    cursor = 0
    for start, end, piece in pieces:
        start = end if start is None else start
        for part in piece.split():
            at = text.find(part, cursor, cursor + len(part) + _SEARCH_CHARACTERS)
            if at < 0:
                continue
            # Recognizers time punctuation poorly, often across the pause that follows it.
            trails = at > 0 and text[at - 1] != " " and not any(map(str.isalnum, part))
            cursor = at + len(part)
            if start is not None and not trails:
                yield at, (start, max(start, end or 0))
