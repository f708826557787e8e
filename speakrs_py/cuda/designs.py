"""The tilings of each tier. `scripts/build_ptx` hands them to the kernels as `designs.cuh`."""

from speakrs_py.cuda.hopper import SM90A
from speakrs_py.cuda.tilings import SM75, SM80, Design

__all__ = ["DESIGNS", "Design"]

DESIGNS = {
    tier: {design.name: design for design in designs}
    for tier, designs in {"sm75": SM75, "sm80": SM80, "sm90a": SM90A}.items()
}
