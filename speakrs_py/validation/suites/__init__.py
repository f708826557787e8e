"""Each network's own cases, and how its boundaries are judged."""

from speakrs_py.validation.suites.base import Suite
from speakrs_py.validation.suites.campplus import CampplusSuite
from speakrs_py.validation.suites.filterbank import FilterbankSuite
from speakrs_py.validation.suites.int8 import Int8TrunkSuite
from speakrs_py.validation.suites.resnet import ResnetSuite
from speakrs_py.validation.suites.segmentation import SegmentationSuite

SUITES: dict[str, type[Suite]] = {
    boundary: suite
    for suite in (FilterbankSuite, SegmentationSuite, ResnetSuite, CampplusSuite)
    for boundary in suite.boundaries
}


def suite_of(boundary: str, precision: str) -> type[Suite]:
    return Int8TrunkSuite if precision == "int8" else SUITES[boundary]
