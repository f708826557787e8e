"""The diarization error rate of one recording, through pyannote.metrics."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from speakrs_py._base.extras import require
from speakrs_py.result import Turn

_BLOCK_S = 300
_PARTS = ("total", "missed detection", "false alarm", "confusion")


class Score(NamedTuple):
    """Seconds. Overlap counts once for each speaker in it."""

    speech: float
    missed: float
    false_alarm: float
    confusion: float

    def share(self, seconds: float) -> float:
        """Of the reference's speech. With none, any error is 100%, as in pyannote.metrics."""
        return seconds / self.speech if self.speech else float(seconds > 0)

    @property
    def der(self) -> float:
        return self.share(self.missed + self.false_alarm + self.confusion)


def total(scores: Iterable[Score]) -> Score:
    """Times are pooled, so a long recording weighs more than a short one."""
    return Score(*map(math.fsum, zip(Score(0, 0, 0, 0), *scores, strict=True)))


def score_turns(
    reference: list[Turn],
    hypothesis: list[Turn],
    collar: float = 0.0,
    regions: list[tuple[float, float]] | None = None,
) -> Score:
    """Overlap is scored, and without `regions` so is the whole recording.

    pyannote.metrics takes quadratic time, so it gets the recording in blocks. The speakers are
    still matched once, over all of them.
    """
    require("score", "pyannote.metrics")
    from pyannote.core import Segment, Timeline
    from pyannote.metrics.identification import IdentificationErrorRate

    from speakrs_py.compat.annotations import annotation

    metric = IdentificationErrorRate()
    scored = Timeline([Segment(*region) for region in regions or ()]).support()
    references, hypotheses = _by_block(reference, collar), _by_block(hypothesis, 0)
    blocks = []
    together: dict[tuple[str, str], float] = defaultdict(float)
    for index in sorted(references.keys() | hypotheses.keys()):
        block = Segment(index * _BLOCK_S, (index + 1) * _BLOCK_S)
        uem = Timeline([block]) if regions is None else scored.crop(block)
        truth, guess = metric.uemify(
            annotation(references[index]), annotation(hypotheses[index]), uem=uem, collar=collar
        )[:2]
        blocks.append((truth, guess, uem))
        for pair, seconds in zip(
            product(truth.labels(), guess.labels()), (truth * guess).flat, strict=True
        ):
            together[pair] += seconds

    names = _best_match(together)
    scores = []
    for truth, guess, uem in blocks:
        # A speaker with no match must not share a name with one of the reference.
        renamed = guess.rename_labels({s: names.get(s, f" {s}") for s in guess.labels()})
        parts = metric.compute_components(truth, renamed, uem=uem)
        scores.append(Score(*(parts[key] for key in _PARTS)))
    return total(scores)


def _by_block(turns: list[Turn], reach_s: float) -> dict[int, list[Turn]]:
    blocks = defaultdict(list)
    for turn in turns:
        first, last = (turn.start - reach_s) // _BLOCK_S, (turn.end + reach_s) // _BLOCK_S
        for index in range(max(int(first), 0), int(last) + 1):
            blocks[index].append(turn)
    return blocks


def _best_match(together: dict[tuple[str, str], float]) -> dict[str, str]:
    """The reference's speaker for each of the hypothesis's, for the most time in common."""
    from scipy.optimize import linear_sum_assignment

    if not together:
        return {}
    truths, guesses = (sorted(set(side)) for side in zip(*together, strict=True))
    seconds = [[together.get((truth, guess), 0) for guess in guesses] for truth in truths]
    rows, columns = linear_sum_assignment(seconds, maximize=True)
    return {guesses[column]: truths[row] for row, column in zip(rows, columns, strict=True)}
