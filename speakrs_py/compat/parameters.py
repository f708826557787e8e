"""pyannote's hyper-parameters, and what they mean here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from speakrs_py.errors import UsageError

Values = dict[str, dict[str, Any]]

COMMUNITY_1 = "pyannote/speaker-diarization-community-1"
VERSION_3_1 = "pyannote/speaker-diarization-3.1"
PUBLISHED: dict[str, Values] = {
    COMMUNITY_1: {
        "segmentation": {"min_duration_off": 0.0},
        "clustering": {"threshold": 0.6, "Fa": 0.07, "Fb": 0.8},
    },
    VERSION_3_1: {
        "segmentation": {"min_duration_off": 0.0},
        "clustering": {
            "method": "centroid",
            "min_cluster_size": 12,
            "threshold": 0.7045654963945799,
        },
    },
}
_UPPER_BOUNDS = {"segmentation.min_duration_off": float("inf"), "clustering.threshold": 2}


@dataclass(frozen=True)
class Parameters:
    """A checkpoint's published values, and those that a script has set, by dotted name."""

    checkpoint: str
    chosen: Mapping[str, Any] = field(default_factory=dict)

    @property
    def values(self) -> Values:
        return {
            step: {key: self.chosen.get(f"{step}.{key}", value) for key, value in group.items()}
            for step, group in PUBLISHED[self.checkpoint].items()
        }

    @property
    def min_gap_s(self) -> float:
        return self.values["segmentation"]["min_duration_off"]

    @property
    def cosine(self) -> float | None:
        """pyannote's threshold is a distance between unit vectors. The published one is our own."""
        distance = self.values["clustering"]["threshold"]
        published = PUBLISHED[self.checkpoint]["clustering"]["threshold"]
        return None if distance == published else 1 - distance**2 / 2

    def updated(self, changes: Mapping[str, Any]) -> "Parameters":
        """Any parameter may be given its published value; only two may be given another."""
        chosen = dict(self.chosen)
        for step, group in changes.items():
            if not isinstance(group, Mapping):
                raise UsageError(f"{step} is no group of parameters, as clustering is")
            for key, value in group.items():
                name = f"{step}.{key}"
                if name in _UPPER_BOUNDS:
                    if not (isinstance(value, Real) and 0 <= float(value) <= _UPPER_BOUNDS[name]):
                        raise UsageError(
                            f"{name} must be 0 to {_UPPER_BOUNDS[name]}, not {value!r}"
                        )
                    chosen[name] = float(value)
                elif (key, value) not in PUBLISHED[self.checkpoint].get(step, {}).items():
                    raise UsageError(
                        f"{name}={value!r} has no meaning here. "
                        f"Only {' and '.join(_UPPER_BOUNDS)} can be changed"
                    )
        return replace(self, chosen=chosen)
