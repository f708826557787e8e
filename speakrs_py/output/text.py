"""Names and times as the formats write them."""

import re

# Control characters, line separators, and the surrogates of a file name that is not UTF-8.
UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")


def one_line(text: str) -> str:
    return UNWRITABLE.sub(" ", text)


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def to_the_millisecond(seconds: float) -> float:
    return milliseconds(seconds) / 1000


def clock(seconds: float, point: str = ".") -> str:
    """HH:MM:SS.mmm"""
    whole, ms = divmod(milliseconds(seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{ms:03}"


def short_clock(seconds: float) -> str:
    """M:SS, or H:MM:SS from an hour on."""
    minutes, whole = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{whole:02}"
    return f"{minutes // 60:,}:{minutes % 60:02}:{whole:02}"
