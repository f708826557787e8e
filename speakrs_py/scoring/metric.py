"""The diarization and Jaccard error rates of one recording, through pyannote.metrics."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from speakrs_py._base.extras import require
from speakrs_py.result import Turn

if TYPE_CHECKING:
    from pyannote.core import Annotation

_BLOCK_S = 300


class Score(NamedTuple):
    """The first four are seconds. Overlap counts once for each speaker in it.

    speakers, speakers_found: of the reference and of the hypothesis, in what is scored.
    jaccard: the sum of the reference's speakers' Jaccard errors, each from 0 to 1.
    """

    speech: float
    missed: float
    false_alarm: float
    confusion: float
    speakers: int = 0
    speakers_found: int = 0
    jaccard: float = 0.0

    def share(self, seconds: float) -> float:
        """Of the reference's speech. With none, any error is 100%, as in pyannote.metrics."""
        return seconds / self.speech if self.speech else float(seconds > 0)

    @property
    def der(self) -> float:
        return self.share(self.missed + self.false_alarm + self.confusion)

    @property
    def jer(self) -> float:
        """Every speaker weighs the same, however little they say."""
        return self.jaccard / self.speakers if self.speakers else self.der


def total(scores: Iterable[Score]) -> Score:
    """Times and speakers are pooled, so a long recording weighs more in the DER."""
    return Score(*map(sum, zip(Score(0, 0, 0, 0), *scores, strict=True)))


def score_turns(
    reference: list[Turn],
    hypothesis: list[Turn],
    collar: float = 0.0,
    regions: list[tuple[float, float]] | None = None,
    skip_overlap: bool = False,
) -> Score:
    """Without `regions`, the whole recording is scored.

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
    for index in sorted(references.keys() | hypotheses.keys()):
        block = Segment(index * _BLOCK_S, (index + 1) * _BLOCK_S)
        uem = Timeline([block]) if regions is None else scored.crop(block)
        whole = annotation(references[index]), annotation(hypotheses[index])
        truth, guess = metric.uemify(*whole, uem=uem, collar=collar, skip_overlap=skip_overlap)[:2]
        blocks.append((truth, guess, uem))

    names = _best_match(_together((truth, guess) for truth, guess, _ in blocks))
    scores = []
    for truth, guess, uem in blocks:
        # A speaker with no match must not share a name with one of the reference.
        renamed = guess.rename_labels({s: names.get(s, f" {s}") for s in guess.labels()})
        parts = metric.compute_components(truth, renamed, uem=uem)
        scores.append(
            Score(
                parts["total"], parts["missed detection"], parts["false alarm"], parts["confusion"]
            )
        )

    # Where a speaker's own turns overlap, the Jaccard index counts that time once.
    spoken = [(truth.support(), guess.support()) for truth, guess, _ in blocks]
    both = _together(spoken)
    true_s, found_s = (_talk_time(pair[side] for pair in spoken) for side in (0, 1))
    agreement = sum(both[t, g] / (true_s[t] + found_s[g] - both[t, g]) for g, t in names.items())
    return total(scores)._replace(
        speakers=len(true_s), speakers_found=len(found_s), jaccard=max(len(true_s) - agreement, 0)
    )


def _together(blocks: Iterable[tuple["Annotation", "Annotation"]]) -> dict[tuple[str, str], float]:
    """How long each speaker of the reference and each of the hypothesis talk at once."""
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for truth, guess in blocks:
        pairs = product(map(str, truth.labels()), map(str, guess.labels()))
        for pair, common_s in zip(pairs, (truth * guess).flat, strict=True):
            seconds[pair] += float(common_s)
    return seconds


def _talk_time(blocks: Iterable["Annotation"]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for block in blocks:
        for speaker, talk_s in block.chart():
            seconds[str(speaker)] += talk_s
    return seconds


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
