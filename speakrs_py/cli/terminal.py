"""What `diarize` shows on a terminal: progress with time left, then who spoke how much."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from speakrs_py.batch.inputs import Input
from speakrs_py.cli.common import printable
from speakrs_py.cli.report import PlainReport
from speakrs_py.errors import SpeakrsError
from speakrs_py.output.text import short_clock
from speakrs_py.result import Diarization
from speakrs_py.scheduling.job import Progress

_TABLE_ROWS = 12
_SHARE_BAR = 20


class TerminalReport(PlainReport):
    """One bar for the run. Files weigh by their size, which is known without opening them."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(file=sys.stderr, highlight=False)
        self._bar = progress.Progress(
            progress.TextColumn(
                "{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=32)
            ),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            _TimeLeft(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._shares_screen = sys.stdout is not None and sys.stdout.isatty()
        self._task = self._bar.add_task("", start=False)
        self._weights: dict[object, int] = {}
        self._shown: dict[object, float] = {}
        self._total = 0
        self._last: Diarization | None = None
        self._audio_s = 0.0
        self._began = time.monotonic()

    def begin(self, inputs: Sequence[Input]) -> None:
        self._weights = {item.source: 1 + (item.size or 0) for item in inputs}
        self._total = sum(self._weights.values())

    def progress(self, progress: Progress) -> None:
        share = min(progress.done_s / progress.total_s, 1) if progress.total_s else 0
        self._bar.start_task(self._task)
        self._advance(progress.source, share)
        self._bar.start()  # not before, since a model's download has a bar of its own

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        if self._shares_screen:
            self.close()
        yield

    def skipped(self, item: Input) -> None:
        super().skipped(item)
        self._leave_out(item)

    def finished(self, item: Input, result: Diarization) -> None:
        super().finished(item, result)
        self._last = result
        self._audio_s += result.duration
        self._advance(item.source, 1)
        del self._shown[item.source]
        if self.ended_count < len(self._weights):
            self._bar.start()

    def failed(self, item: Input | None, error: SpeakrsError) -> None:
        super().failed(item, error)
        if item:
            self._leave_out(item)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def summarize(self) -> None:
        took = f"{short_clock(self._audio_s)} of audio in {time.monotonic() - self._began:.1f} s"
        if self._last and self.finished_count == 1:
            self._console.print(Text(f"{printable(self._last.name)}: {took}", "bold"))
            self._console.print(_speakers(self._last) if self._last.speakers else "No speech found")
        if self.skipped_count or self.ended_count > 1:
            self._console.print(self.counts() + (f"; {took}" if self.finished_count > 1 else ""))

    def _advance(self, source: Path | str, share: float) -> None:
        step = (share - self._shown.get(source, 0)) * self._weights[source]
        self._shown[source] = share
        files = len(self._weights)
        what = (
            f"{self.ended_count:,} of {files:,} files"
            if files > 1
            else printable(Path(source).name)
        )
        self._bar.update(self._task, total=self._total, advance=step, description=what)
        [task] = self._bar.tasks
        if step > 0 and task.elapsed:
            self._bar.update(self._task, ends_s=task.elapsed * self._total / task.completed)

    def _leave_out(self, item: Input) -> None:
        """Work that took no time must not count towards the speed."""
        self._total -= round(self._weights[item.source] * (1 - self._shown.pop(item.source, 0)))


class _TimeLeft(progress.ProgressColumn):
    """Counts down between reports, which on a CPU come many seconds apart."""

    def render(self, task: progress.Task) -> Text:
        if "ends_s" not in task.fields:
            return Text()
        return Text(
            f"{short_clock(max(0, task.fields['ends_s'] - (task.elapsed or 0)))} left", "cyan"
        )


def _speakers(result: Diarization) -> Table:
    numbers = [Column(title, justify="right") for title in ("Talk time", "Turns", "Share")]
    table = Table("Speaker", *numbers, "", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    seconds, turns = Counter(result.talk_time), Counter(turn.speaker for turn in result.turns)
    for speaker, talk_s in seconds.most_common(_TABLE_ROWS):
        share = talk_s / (seconds.total() or 1)
        table.add_row(
            Text(printable(speaker)),
            short_clock(talk_s),
            f"{turns[speaker]:,}",
            f"{share:.0%}",
            Text("━" * round(share * _SHARE_BAR), "cyan"),
        )
    if len(seconds) > _TABLE_ROWS:
        table.add_row(f"and {len(seconds) - _TABLE_ROWS} more")
    return table
