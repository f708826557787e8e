"""The timeline: a page that plays the recording, and a still picture for notebooks."""

import json
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from speakrs_py.output.text import milliseconds, one_line, short_clock
from speakrs_py.result import Diarization
from speakrs_py.transcripts import Utterance

_COLOURS = (
    *("#2f7ed8", "#e8802a", "#2ca36b", "#d64562", "#8d63d2"),
    *("#19a3b1", "#b8931c", "#d15fb4", "#7d9a2d", "#9a6b4f"),
)
_PICTURE_COLUMNS = 1000


def page(result: Diarization, said: list[Utterance] | None, audio_href: str | None) -> str:
    """Users' text reaches the page as JSON only, and the policy lets only our script run."""
    lanes = _lanes(result)
    data = {
        "duration": milliseconds(result.duration),
        "audio": audio_href,
        "lanes": lanes,
        "said": [
            (milliseconds(u.start), milliseconds(u.end), u.speaker, u.text) for u in said or ()
        ],
    }
    script = _asset("timeline.js")
    return Template(_asset("timeline.html")).substitute(
        name=escape(one_line(result.name)),
        summary=_summary(result),
        style=_asset("timeline.css"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def picture(result: Diarization) -> str:
    """No script, and a size that does not grow with the recording's length."""
    rows = "".join(
        f'<div style="overflow:hidden;text-overflow:ellipsis">{escape(lane["name"])}</div>'
        f'<svg viewBox="0 0 {_PICTURE_COLUMNS} 1" preserveAspectRatio="none" '
        'style="width:100%;height:18px;background:#8882">'
        f'<path fill="{lane["colour"]}" d="{_bars(lane, result.duration)}"/></svg>'
        f'<div style="text-align:right">{lane["share"]}</div>'
        for lane in _lanes(result)
    )
    ticks = "".join(f"<span>{short_clock(result.duration * i / 4)}</span>" for i in range(5))
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:13px sans-serif">'
        f"<p><b>{escape(one_line(result.name))}</b> {_summary(result)}</p>"
        '<div style="display:grid;grid-template-columns:fit-content(12em) 1fr auto;gap:4px 10px;'
        f'align-items:center;white-space:nowrap">{rows}<div></div>'
        f'<div style="display:flex;justify-content:space-between;opacity:.7">{ticks}</div>'
        "</div></div>"
    )


def _lanes(result: Diarization) -> list[dict]:
    talk_time = result.talk_time
    total = sum(talk_time.values()) or 1
    lanes: dict[str, dict] = {
        speaker: {
            "name": speaker,
            "colour": _COLOURS[index % len(_COLOURS)],
            "share": f"{seconds / total:.0%} · {short_clock(seconds)}",
            "starts": [],
            "ends": [],
        }
        for index, (speaker, seconds) in enumerate(talk_time.items())
    }
    for start, end, speaker in result.turns:
        lanes[speaker]["starts"].append(milliseconds(start))
        lanes[speaker]["ends"].append(milliseconds(end))
    return list(lanes.values())


def _bars(lane: dict, duration: float) -> str:
    """An SVG path. A column is as tall as the share of its time in which the speaker talks."""
    if not lane["starts"]:
        return ""
    times = np.column_stack([lane["starts"], lane["ends"]]).ravel()
    steps = np.diff(times, prepend=times[0])
    steps[::2] = 0  # the pauses
    edges = np.linspace(0, duration * 1000, _PICTURE_COLUMNS + 1)
    shares = np.diff(np.interp(edges, times, np.cumsum(steps))) / edges[1]
    heights = np.ceil(shares.round(3) * 10) / 10
    changes = np.flatnonzero(np.diff(heights, prepend=0))
    return "M0 1" + "".join(f"H{x}V{1 - heights[x]:.1f}" for x in changes) + f"H{len(heights)}V1Z"


def _summary(result: Diarization) -> str:
    counts = {"speaker": len(result.speakers), "turn": len(result.turns)}
    parts = (f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
    return " · ".join([short_clock(result.duration), *parts])


def _asset(name: str) -> str:
    return files("speakrs_py.output").joinpath(name).read_text(encoding="utf-8")
