"""report.md, report.json and log.txt, written again after every step."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import asdict
from itertools import product
from pathlib import Path

from tables import print_table

from gpu_checks import INPUTS, MODES, TOOLS, VARIANTS
from gpu_checks.running import Outcome
from gpu_checks.targets import Outcomes, audio_s, result, targets, warm_s

_ALWAYS_SHOWN = {"info": 200, "validate": 400, "tune": 200, "tests": 15}  # lines, from the end
_ALWAYS_SHOWN |= dict.fromkeys(("validate-cam_head", "validate-cam_body"), 100)
_FAILURE_LINES = 80
_REHEARSAL = (
    "**A rehearsal on the simulator, with tiny inputs and speakrs on the CPU. "
    "Every time, speed and memory figure here is meaningless.**"
)
_STANDIN = (
    "The ResNet34 is the stand-in. It costs what the real one does, but its embeddings tell voices "
    "apart poorly: clustering them may cost more or less than clustering real ones, and the tools "
    "may group them differently."
)


class Report:
    def __init__(self, folder: Path, steps: list[str], simulated: bool) -> None:
        self._folder, self._simulated = folder, simulated
        self._outcomes = dict.fromkeys(steps, Outcome("not run"))
        folder.mkdir(parents=True, exist_ok=True)
        self._write()

    @property
    def passed(self) -> bool:
        return all(outcome.status in ("passed", "absent") for outcome in self._outcomes.values())

    def add(self, step: str, outcome: Outcome) -> None:
        self._outcomes[step] = outcome
        self._write()

    def summary(self) -> str:
        """Short enough for the end of a terminal's output."""
        tables = _table(_comparison(self._outcomes)) + self._targets()
        return f"\n{self._heading()}{tables}The whole report is {self._folder / 'report.md'}."

    def _write(self) -> None:
        outcomes = self._outcomes
        data = {
            "simulated": self._simulated,
            "steps": {name: asdict(outcome) for name, outcome in outcomes.items()},
            "targets": [target._asdict() for target in targets(outcomes, self._simulated)],
        }
        log = [f"==== {k}: {o.status}\n$ {o.command}\n{o.output}\n\n" for k, o in outcomes.items()]
        sections = [section(outcomes) for section in (_steps, _comparison, _first_start, _stages)]
        sections += [_kernels(outcomes, mode) for mode in (*MODES, "campplus")]
        sections += [_unaligned(outcomes)]
        parts = ["# GPU check\n\n", self._heading(), _STANDIN, "\n\n"]
        parts += [*map(_table, sections), *_outputs(outcomes)]
        texts = {"report.json": json.dumps(data, indent=1), "log.txt": "".join(log)}
        for name, text in {**texts, "report.md": "".join(parts) + self._targets()}.items():
            (self._folder / name).write_text(text, encoding="utf-8")

    def _heading(self) -> str:
        facts = ", ".join(f"{k} {v}" for k, v in result(self._outcomes, "machine").items())
        return f"{_REHEARSAL}\n\n" * self._simulated + f"Machine: {facts or 'unknown'}.\n\n"

    def _targets(self) -> str:
        card = result(self._outcomes, "machine").get("card", "unknown")
        title = f"Targets, set for an hour of audio, warm, on an H100. This card: {card}"
        rows = targets(self._outcomes, self._simulated)
        return _markdown(title, [("Target", "Found", "Verdict"), *rows])


def _markdown(title: str, rows: Iterable[tuple]) -> str:
    with redirect_stdout(io.StringIO()) as text:
        print_table(title, rows)
    return text.getvalue()


def _table(section: Iterator) -> str:
    """A section yields its title, its header and its rows. With no rows it is left out."""
    title, *rows = section
    return _markdown(title, rows) if len(rows) > 1 else ""


def _cell(value: float | None, form: str = "{:.3f} s") -> str:
    return "" if value is None else form.format(value)


def _steps(outcomes: Outcomes) -> Iterator:
    yield "Steps"
    yield "Step", "Status", "Took"
    for name, outcome in outcomes.items():
        yield name, outcome.status, _cell(outcome.seconds or None, "{:.0f} s")


def _comparison(outcomes: Outcomes) -> Iterator:
    yield "From files to RTTM. Cold is a new process; warm is the median of later runs in it"
    header = "Audio", "Mode", "Tool", "Cold", "Warm", "Real time", "Against speakrs", "On the card"
    yield *header, "Same each run", "DER to speakrs", "Less confusion", "Speakers"
    for name, mode, tool in product(INPUTS, MODES, (*TOOLS, *VARIANTS)):
        step = f"{tool}-{mode}-{name}"
        if not (figures := result(outcomes, step)):
            continue
        files, seconds = result(outcomes, "audio").get(name, ("?", "?"))
        taken_s, their_s = warm_s(outcomes, step), warm_s(outcomes, f"speakrs-{mode}-{name}")
        score = result(outcomes, "agreement").get(f"{mode}-{name}", {})
        mine = tool == "ours"
        yield (
            *(f"{files} x {seconds} s", mode, tool, _cell(figures["cold_s"]), _cell(taken_s)),
            f"{audio_s(outcomes, name) / taken_s:,.0f}x",
            f"{their_s / taken_s:.2f}x" if tool != "speakrs" and their_s else "",
            f"{figures['peak_bytes'] / 1e9:.2f} GB",
            "yes" if figures["repeatable"] else "NO",
            *(
                _cell(score.get(k) if mine else None, "{:.2%}")
                for k in ("der", "without_confusion")
            ),
            score.get("speakers", {}).get(tool, ""),
        )


def _first_start(outcomes: Outcomes) -> Iterator:
    yield "A new process on the short file, in exact mode"
    yield "Tool", "Caches", "Imports and loading", "In all"
    for tool, (caches, step) in product(TOOLS, [("empty", "first"), ("filled", "exact-short")]):
        if figures := result(outcomes, f"{tool}-{step}"):
            yield tool, caches, _cell(figures["loading_s"]), _cell(figures["cold_s"])


def _stages(outcomes: Outcomes) -> Iterator:
    yield "Stages of the long file. Ours take turns on one backend here; a real call overlaps them"
    yield "Tool", "Mode", "Stage", "Time"
    for mode in MODES:
        theirs = result(outcomes, f"speakrs-{mode}-long").get("stages_s", {})
        for tool, stages in zip(TOOLS, (result(outcomes, f"stages-{mode}"), theirs), strict=True):
            yield from ((tool, mode, stage, _cell(seconds)) for stage, seconds in stages.items())
    if replayed := result(outcomes, "assign"):
        stage = f"Clustering of {replayed['audio_s']} s of real embeddings, replayed"
        yield "ours", "", stage, _cell(replayed["assign_s"])


def _kernels(outcomes: Outcomes, mode: str) -> Iterator:
    found = result(outcomes, f"kernels-{mode}")
    windows, rows = found.get("windows"), found.get("rows", [])
    yield f"Kernels, {mode}, per window of {windows}, against an {found.get('ceilings')}"
    yield "Boundary", "Kernel", "Measured us", "Roofline us", "Share of the roofline"
    whole = {k: sum(r[k] for r in rows if not r["kernel"]) for k in ("measured_s", "roofline_s")}
    for row in rows and [*rows, {"boundary": "total", "kernel": "", **whole}]:
        times = (f"{row[k] / windows * 1e6:.2f}" for k in whole)
        share = f"{row['roofline_s'] / row['measured_s']:.0%}"
        yield row["boundary"], row["kernel"] or "**all**", *times, share


def _unaligned(outcomes: Outcomes) -> Iterator:
    yield "One wgmma, with an operand on a 128-byte line and 16 bytes past it"
    yield "Columns", "Operand", "Aligned ns", "Unaligned ns", "Ratio"
    for row in result(outcomes, "unaligned").get("rows", []):
        on, off = row["aligned_s"] * 1e9, row["unaligned_s"] * 1e9
        yield row["columns"], row["shifted"], f"{on:.1f}", f"{off:.1f}", f"{off / on:.2f}"


def _outputs(outcomes: Outcomes) -> Iterator[str]:
    for name, outcome in outcomes.items():
        kept = max(_ALWAYS_SHOWN.get(name, 0), _FAILURE_LINES * (outcome.status != "passed"))
        if kept and outcome.output:
            lines = "".join(f"    {line}\n" for line in outcome.output.splitlines()[-kept:])
            yield f"### {name}: {outcome.status}\n\n{lines}\n"
