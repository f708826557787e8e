"""Work for compute-sanitizer: the card's candidates, run without being qualified first.

usage: python -m gpu_checks.exercise MODELS preferred|fallbacks|all WINDOWS [SPEAKER_MODEL]
"""

import sys

from roofline import drive, first_stages

from gpu_checks import MODES
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.driver import Device
from speakrs_py.models import Models


def exercise(device: Device, models: Models, which: str, windows: int) -> None:
    usable = [c for c in CANDIDATES if c.suits(device)]
    kinds = list(dict.fromkeys((c.tier, c.precision) for c in usable))
    # Turing's kernels are the last resort of a card that can run others.
    kinds = [kind for kind in kinds if kind[0] != "sm75" or device.tiers == ("sm75",)]
    for kind in {"preferred": kinds[:1], "fallbacks": kinds[1:], "all": kinds}[which]:
        first = sorted(usable, key=lambda c: (c.tier, c.precision) != kind)
        stages = first_stages(device, models, first)
        for mode in MODES if which == "all" else MODES[:1]:
            print("running", *kind, "in", mode, "mode")
            drive(stages, models, mode, lambda work: work.run(), windows)


if __name__ == "__main__":
    with Device() as opened:
        exercise(opened, Models.load(sys.argv[1], *sys.argv[4:]), sys.argv[2], int(sys.argv[3]))
