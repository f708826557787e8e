"""The networks' parameters, as float32 arrays in ONNX's layouts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Affine(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


class LstmLayer(NamedTuple):
    """Both directions, with gates in the order [i, o, f, c]."""

    input: np.ndarray  # [2, 512, inputs]
    recurrent: np.ndarray  # [2, 512, 128]
    bias: np.ndarray  # [2, 1024]: Wb, then Rb


@dataclass(frozen=True, eq=False)
class SegmentationWeights:
    wave_norm: Affine  # [1]
    sinc: np.ndarray  # [80, 251]
    norms: tuple[Affine, ...]  # [80], [60], [60]
    convs: tuple[Affine, ...]  # [60, 80, 5], [60, 60, 5]
    lstm: tuple[LstmLayer, ...]  # four
    dense: tuple[Affine, ...]  # [in, out]: [256, 128], [128, 128], [128, 7]


class ResnetBlock(NamedTuple):
    """Convolutions are [out, in, mel, time]. A block with a shortcut has stride 2."""

    conv1: Affine
    conv2: Affine
    shortcut: Affine | None


@dataclass(frozen=True, eq=False)
class ResnetWeights:
    stem: Affine  # [32, 1, 3, 3]
    blocks: tuple[ResnetBlock, ...]  # sixteen
    head: Affine  # [256, 5120]
