"""Which PTX files there are, and which a device can run."""

from pathlib import Path

from speakrs_py._base.storage import shipped

TIERS = ("sm90a", "sm80", "sm75")  # best first
PRECISIONS = ("fp16", "fp32")
TRUNK_ARITHMETICS = ("half_sums", "int8")  # that only the ResNet's trunk has

_EITHER_PRECISION = ("conv", "waveform", "pool_norm", "stem", "stats_pool", "clips")
_COMPLETE = (
    *("fbank", "lstm", "lstm_cooperative", "classify", "features", "convert"),
    *(f"{source}.{precision}" for source in _EITHER_PRECISION for precision in PRECISIONS),
    *(f"conv.{arithmetic}" for arithmetic in TRUNK_ARITHMETICS),
    "stem.int8",
)
# A module is a file of kernels_src, with the precision where it is built for more than one.
MODULES = {"sm75": _COMPLETE, "sm80": _COMPLETE, "sm90a": ("conv_wgmma.fp16", "block_wgmma")}


def tiers_for(capability: tuple[int, int]) -> tuple[str, ...]:
    """The tiers that a compute capability can run, best first."""
    runs = {"sm90a": capability == (9, 0), "sm80": capability >= (8, 0)}
    return tuple(tier for tier in TIERS if runs.get(tier, capability >= (7, 5)))


def ptx_path(tier: str, module: str) -> Path:
    """`sm90a` holds only what Hopper does differently, and takes the rest from `sm80`."""
    if tier == "sm90a" and module not in MODULES[tier]:
        tier = "sm80"
    return shipped("ptx") / tier / f"{module}.ptx"
