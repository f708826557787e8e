"""How many speakers the caller asks for."""

import math
from dataclasses import dataclass
from numbers import Integral

from speakrs_py.errors import UsageError


@dataclass(frozen=True)
class SpeakerCount:
    """An exact number of speakers, or bounds on it. None leaves it to the audio."""

    num_speakers: int | None = None
    min_speakers: int | None = None
    max_speakers: int | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        for name, value in given.items():
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
                raise UsageError(f"{name} must be a whole number of at least 1, not {value!r}")
            object.__setattr__(self, name, int(value))
        for low, high in (
            ("min_speakers", "max_speakers"),
            ("min_speakers", "num_speakers"),
            ("num_speakers", "max_speakers"),
        ):
            if given.get(low, 1) > given.get(high, math.inf):
                raise UsageError(f"{low} ({given[low]}) is above {high} ({given[high]})")

    @property
    def fewest(self) -> int:
        """0 where nothing is asked for."""
        return self.num_speakers or self.min_speakers or 0

    @property
    def most(self) -> int | None:
        return self.num_speakers or self.max_speakers
