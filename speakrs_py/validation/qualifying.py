"""The verdict on a candidate that a pipeline wants to use."""

import logging
from contextlib import closing

from speakrs_py.cuda.candidates import Candidate
from speakrs_py.errors import DeviceMemoryError
from speakrs_py.validation.bench import Bench
from speakrs_py.validation.child import ChildStartError
from speakrs_py.validation.harness import Harness
from speakrs_py.validation.verdicts import Verdict

logger = logging.getLogger(__name__)


class Qualifier(Harness):
    """A child needs a context of its own. Where the card has no place for one, we do without."""

    def verdict(self, candidate: Candidate, name: str) -> Verdict:
        case, ordinal = self.case(candidate, name), self.card.ordinal
        try:
            error = self.check(candidate, case).error
        except ChildStartError as refusal:
            logger.warning("cuda:%d: checking kernels in this process, since %s", ordinal, refusal)
            self.bench = Bench(ordinal, self.models)
            error = self.check(candidate, case).error
        if isinstance(error, DeviceMemoryError) and not isinstance(self.bench, Bench):
            self.bench.close()
            with closing(Bench(ordinal, self.models)) as bench:
                error = self.check(candidate, case, bench).error
        return Verdict(error)
