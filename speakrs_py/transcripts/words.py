"""A segment's text cut into words, each with its times."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words. With them come
# their own punctuation, and full-width letters and digits.
_UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f"
    "\U00020000-\U0003ffff"
)
_STOPS = "\u3001\u3002\uff01\uff0c\uff1f"  # their commas and sentence ends
_OPENERS = "\u300c\u300e\u300a\u3010\uff08\u201c"  # quotes and brackets
_CLOSERS = "\u300d\u300f\u300b\u3011\uff09\u201d"
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")
_SPACE = re.compile("[^\\S\u3000]+")  # an ideographic space is part of the text
_WORD_START = re.compile(f"\\s|(?:(?<=[{_STOPS}])|(?<=[{_STOPS}][{_CLOSERS}]))(?=[\\w{_OPENERS}])")
# Where a timed piece begins a word, though no space says so.
_PIECE_START = re.compile(
    f"(?<![\\s{_OPENERS}])[{_UNSPACED}]|(?<=[{_UNSPACED}])(?<![\\s{_OPENERS}])[\\w{_OPENERS}]"
)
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
    """`open_ended`: nothing says when the last segment ends."""

    segments: list[Segment]
    open_ended: bool = field(default=False, repr=False)


def joined(pieces: Sequence[Piece]) -> str:
    """The text of pieces that either bring their own spaces or are whole words."""
    texts = [piece.text for piece in pieces]
    unspaced = sum(map(is_unspaced, texts))
    if any(text != text.strip() for text in texts) or (unspaced and max(map(len, texts)) == 1):
        return "".join(texts)
    if unspaced <= sum(len(text) > 1 and not is_unspaced(text) for text in texts) / 2:
        return " ".join(texts)
    # Among Chinese or Japanese, only two whole words of another script are parted.
    return "".join(
        " " + text if _are_words(before, text) else text for before, text in pairwise(["", *texts])
    )


def _are_words(before: str, text: str) -> bool:
    whole = len(before + text) > 2 and text[:1].isalnum()
    return whole and not (is_unspaced(before[-1:]) or is_unspaced(text))


def _unwrapped(text: str) -> str:
    """On one line, with single spaces."""
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    spaced = (_spaced(line, before) for before, line in pairwise(["", *lines]))
    return _SPACE.sub(" ", "".join(spaced)).strip()


def segment(
    text: str, pieces: Sequence[Piece], start: float, end: float, before: str = ""
) -> Segment:
    """The words are `text`'s, which follows `before`. They take the times of the pieces in it."""
    text = _spaced(_unwrapped(text), before)
    found = list(_find(pieces, text))
    cuts = {0, *(match.start() for match in _WORD_START.finditer(text))}
    cuts.update(at for at, _ in found if _PIECE_START.match(text, at))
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


def _spaced(text: str, before: str) -> str:
    return text if is_unspaced(text) or is_unspaced(before[-1:]) else " " + text


def _find(pieces: Sequence[Piece], text: str) -> Iterator[tuple[int, tuple[float, float]]]:
    """Where in `text` each timed piece lies, and its times. Either may have words of its own."""

    def search(part: str, since: int) -> int:
        return text.find(part, since, since + len(part) + _SEARCH_CHARACTERS)

    parts = [part for piece in pieces for part in _parts(piece)]
    cursor = 0
    for (start, end, part), (_, _, following) in pairwise([*parts, Piece(None, None, "")]):
        if (at := search(part, cursor)) < 0:
            continue
        passed_over = following and following in text[cursor:at]
        if passed_over and not 0 <= search(following, at + len(part)) <= at + len(part) + 2:
            continue  # a word that someone cut from the text, which is found again further on
        # Recognizers time punctuation poorly, often across the pause that follows it.
        trails = at > 0 and text[at - 1] != " " and not any(map(str.isalnum, part))
        cursor = at + len(part)
        if start is not None and (part in _OPENERS or not trails):
            yield at, (start, max(start, end or 0))


def _parts(piece: Piece) -> Sequence[Piece | Word]:
    """The words of a piece share its time."""
    start, end, text = piece
    start = end if start is None else start
    texts = text.split()
    if len(texts) > 1 and start is not None:
        return spread(texts, start, max(start, end or 0))
    return [Piece(start, end, text) for text in texts]
