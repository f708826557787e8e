"""The timeline: a page that plays and edits a result, and a still picture for notebooks."""

import json
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from itertools import cycle
from string import Template
from typing import Any

import numpy as np

from speakrs_py.output import subtitles
from speakrs_py.output.document import as_document
from speakrs_py.output.text import UNWRITABLE, one_line, short_clock, to_the_millisecond
from speakrs_py.result import Diarization, Turn

LOW_CONFIDENCE = 0.5  # the page marks the turns below it

_COLOURS = (
    *("#2f7ed8", "#e8802a", "#2ca36b", "#d64562", "#8d63d2"),
    *("#19a3b1", "#b8931c", "#d15fb4", "#7d9a2d", "#9a6b4f"),
)
_SCRIPTS = ("base", "edits", "saving", "rows", "lines", "player", "recording", "correcting", "keys")
_PICTURE_COLUMNS = 1000


def page(result: Diarization, audio_href: str | None) -> str:
    """Users' text reaches the page as JSON only, and the policy lets only our script run."""
    data = {
        "result": _editable(result),
        "audio": audio_href,
        "colours": _COLOURS,
        "low_confidence": LOW_CONFIDENCE,
        "shortest_cue_s": subtitles.SHORTEST_CUE_S,
        "patterns": {"unwritable": UNWRITABLE.pattern, "srt_markup": subtitles.SRT_MARKUP.pattern},
    }
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        name=escape(one_line(result.name)),
        style=_asset("page.css"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _editable(result: Diarization) -> dict[str, Any]:
    """The JSON document, whose words also say how they are spaced and which open a subtitle."""
    document = as_document(result)
    entries = (word for line in document.get("transcript", ()) for word in line["words"])
    for cue in subtitles.cues(result, result.transcript or []):
        for index, (word, entry) in enumerate(zip(cue.words, entries, strict=False)):
            if index == 0:
                entry["cue"] = to_the_millisecond(cue.start), to_the_millisecond(cue.end)
            if not word.text.startswith(" "):
                entry["unspaced"] = True
    return document


def picture(result: Diarization) -> str:
    """No script, and a size that does not grow with the recording's length."""
    talk_time = result.talk_time
    total = sum(talk_time.values()) or 1
    turns: dict[str, list[Turn]] = {speaker: [] for speaker in result.speakers}
    for turn in result.turns:
        turns[turn.speaker].append(turn)
    rows = "".join(
        f'<div style="overflow:hidden;text-overflow:ellipsis">{escape(speaker)}</div>'
        f'<svg viewBox="0 0 {_PICTURE_COLUMNS} 1" preserveAspectRatio="none" '
        'style="width:100%;height:18px;background:#8882">'
        f'<path fill="{colour}" d="{_bars(turns[speaker], result.duration)}"/></svg>'
        f'<div style="text-align:right">{seconds / total:.0%} · {short_clock(seconds)}</div>'
        for (speaker, seconds), colour in zip(talk_time.items(), cycle(_COLOURS))
    )
    ticks = "".join(f"<span>{short_clock(result.duration * i / 4)}</span>" for i in range(5))
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:13px sans-serif">'
        f"<p><b>{escape(one_line(result.name))}</b> {_summary(result)}</p>"
        '<div style="display:grid;grid-template-columns:fit-content(20em) 1fr auto;gap:4px 10px;'
        f'align-items:center;white-space:nowrap">{rows}<div></div>'
        f'<div style="display:flex;justify-content:space-between;opacity:.7">{ticks}</div>'
        "</div></div>"
    )


def _bars(turns: list[Turn], duration: float) -> str:
    """An SVG path. A column is as tall as the share of its time in which the speaker talks."""
    if not turns:
        return ""
    times = np.ravel([turn[:2] for turn in turns])
    steps = np.diff(times, prepend=times[0])
    steps[::2] = 0  # the pauses
    edges = np.linspace(0, duration, _PICTURE_COLUMNS + 1)
    shares = np.diff(np.interp(edges, times, np.cumsum(steps))) / edges[1]
    heights = np.ceil(shares.round(3) * 10) / 10
    changes = np.flatnonzero(np.diff(heights, prepend=0))
    return "M0 1" + "".join(f"H{x}V{1 - heights[x]:.1f}" for x in changes) + f"H{len(heights)}V1Z"


def _summary(result: Diarization) -> str:
    counts = {"speaker": len(result.speakers), "turn": len(result.turns)}
    parts = (f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
    return " · ".join([short_clock(result.duration), *parts])


def _asset(name: str) -> str:
    return files("speakrs_py.output").joinpath("editor", name).read_text(encoding="utf-8")
