"""Every implementation that we ship of every boundary."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from speakrs_py.cuda.boundaries import Launcher, Stage
from speakrs_py.cuda.driver import Card, Device
from speakrs_py.cuda.launchers.campplus import CamBody, CamHead
from speakrs_py.cuda.launchers.dense import Dense
from speakrs_py.cuda.launchers.fbank import Fbank, FbankTables
from speakrs_py.cuda.launchers.lstm import CooperativeLstm, RegisterLstm
from speakrs_py.cuda.launchers.pool import Pool
from speakrs_py.cuda.launchers.resnet import Resnet
from speakrs_py.cuda.launchers.segconv import Segconv
from speakrs_py.cuda.launchers.sincnet import Sincnet
from speakrs_py.cuda.tiers import TIERS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models import Models
from speakrs_py.models.campplus import BODY, HEAD
from speakrs_py.models.quantization.networks import Int8Resnet
from speakrs_py.models.resnet import POOL, TRUNK

Builder = Callable[[Toolkit, Models], Launcher]


@dataclass(frozen=True)
class Candidate:
    """One implementation of a boundary. It pickles if `build` does.

    half_sums: it sums each chunk in FP16, which only a GeForce card does faster than FP32.
    """

    boundary: str
    name: str
    tier: str
    precision: str
    build: Builder
    half_sums: bool = False

    def suits(self, card: Card) -> bool:
        return self.tier in card.tiers and (not self.half_sums or "GeForce" in card.name)

    def stage(self, device: Device, models: Models, least_tiles: int = 1) -> Stage:
        toolkit = Toolkit(device, self.tier, self.precision, least_tiles, self.half_sums)
        network = models.boundaries[self.boundary]
        return Stage(self.boundary, toolkit, self.build(toolkit, models), network)


@dataclass(frozen=True)
class _WithWeights:
    boundary: str
    launcher: Callable[[Toolkit, Any], Launcher]

    def __call__(self, toolkit: Toolkit, models: Models) -> Launcher:
        return self.launcher(toolkit, models.boundaries[self.boundary].weights)


def _fbank(toolkit: Toolkit, models: Models) -> Launcher:
    return Fbank(toolkit, FbankTables.kaldi(models.speaker.features))


def _int8_trunk(toolkit: Toolkit, models: Models) -> Launcher:
    return Resnet(toolkit, Int8Resnet(models.speaker).weights.stack)


def _of_tier(tier: str, precision: str) -> Iterator[Candidate]:
    if precision == "fp32" and tier == "sm90a":
        return
    products = "fma" if precision == "fp32" else "wgmma" if tier == "sm90a" else "mma"

    def of(boundary: str, launcher: Callable[..., Launcher], name: str = products) -> Candidate:
        return Candidate(boundary, name, tier, precision, _WithWeights(boundary, launcher))

    if precision == "fp32":
        yield Candidate("fbank", "fft", tier, precision, _fbank)
    yield of("sincnet", Sincnet)
    yield of("segconv", Segconv)
    yield (
        of("lstm", CooperativeLstm, "cooperative")
        if precision == "fp32"
        else of("lstm", RegisterLstm)
    )
    yield of("dense", Dense)
    if products == "mma":
        yield replace(of(TRUNK, Resnet, "mma-half"), half_sums=True)
    yield of(TRUNK, Resnet)
    yield of(POOL, Pool)
    yield of(HEAD, CamHead)
    yield of(BODY, CamBody)


# In order of preference: a lower tier's tensor cores are still faster than FP32. Those in 8 bits
# come first when they are asked for.
CANDIDATES = (
    *(c for p in ("fp16", "fp32") for tier in TIERS for c in _of_tier(tier, p)),
    *(Candidate(TRUNK, "mma", tier, "int8", _int8_trunk) for tier in ("sm80", "sm75")),
)
