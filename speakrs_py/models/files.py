"""Reading model files, with every tensor's name and shape checked."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

from speakrs_py.errors import ModelError
from speakrs_py.geometry import EMBEDDING_SIZE, RESNET_STAGES, TRUNK_CHANNELS, TRUNK_ROWS
from speakrs_py.models.cache import derived
from speakrs_py.weights import Affine, LstmLayer, ResnetBlock, ResnetWeights, SegmentationWeights

PLDA_SHAPES = {
    "plda_lda.npy": (256, 128),
    "plda_tr.npy": (128, 128),
    "plda_mu.npy": (128,),
    "plda_psi.npy": (128,),
    "plda_mean1.npy": (256,),
    "plda_mean2.npy": (128,),
}


def file_sha256(path: Path) -> str:
    with _reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_segmentation(path: Path) -> SegmentationWeights:
    def extract() -> bytes:
        from speakrs_py.models.walk import segmentation_tensors  # imports onnx, which is slow

        return safetensors.numpy.save(segmentation_tensors(path))

    key = f"segmentation tensors 1 {file_sha256(path)}"
    with _reading(path):
        found = _Tensors(safetensors.numpy.load(derived(key, extract)))
        return SegmentationWeights(
            wave_norm=found.affine("InstanceNormalization.0", 1),
            sinc=found.take("Conv.0.weight", 80, 1, 251)[:, 0],
            norms=tuple(
                found.affine(f"InstanceNormalization.{n}", size)
                for n, size in enumerate((80, 60, 60), 1)
            ),
            convs=(found.affine("Conv.1", 60, 80, 5), found.affine("Conv.2", 60, 60, 5)),
            lstm=tuple(
                LstmLayer(
                    found.take(f"LSTM.{n}.weight", 2, 512, inputs),
                    found.take(f"LSTM.{n}.recurrent", 2, 512, 128),
                    found.take(f"LSTM.{n}.bias", 2, 1024),
                )
                for n, inputs in enumerate((60, 256, 256, 256))
            ),
            dense=tuple(
                Affine(
                    found.take(f"MatMul.{n}.weight", *shape), found.take(f"Add.{n}.bias", shape[1])
                )
                for n, shape in enumerate(((256, 128), (128, 128), (128, 7)))
            ),
        )


def read_resnet(path: Path) -> ResnetWeights:
    def conv(name: str, out: int, into: int, size: int) -> Affine:
        return found.affine(f"resnet.{name}", out, into, size, size, bias="weight_bias")

    with _reading(path):
        found = _Tensors(safetensors.numpy.load_file(path))
        stem, into = conv("conv1", 32, 1, 3), 32
        blocks = []
        for stage, (out, count) in enumerate(RESNET_STAGES, 1):
            for block in (f"layer{stage}.{n}" for n in range(count)):
                first = conv(f"{block}.conv1", out, into, 3)
                shortcut = None if into == out else conv(f"{block}.shortcut.0", out, into, 1)
                blocks.append(ResnetBlock(first, conv(f"{block}.conv2", out, out, 3), shortcut))
                into = out
        head = found.affine("resnet.seg_1", EMBEDDING_SIZE, 2 * TRUNK_CHANNELS * TRUNK_ROWS)
        return ResnetWeights(stem, tuple(blocks), head)


def read_plda(paths: Mapping[str, Path]) -> dict[str, np.ndarray]:
    """With the keys lda, tr, mu, psi, mean1 and mean2."""
    return {Path(n).stem.removeprefix("plda_"): read_plda_part(paths[n]) for n in PLDA_SHAPES}


def read_plda_part(path: Path) -> np.ndarray:
    """In the precision that it was saved in."""
    with _reading(path), path.open("rb") as file:
        return _checked("the array", np.lib.format.read_array(file), PLDA_SHAPES[path.name])


class _Tensors:
    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self._tensors = tensors

    def take(self, name: str, *shape: int) -> np.ndarray:
        if name not in self._tensors:
            raise ValueError(f"it has no tensor {name}")
        return _checked(name, self._tensors[name], shape).astype(np.float32, copy=False)

    def affine(self, name: str, *shape: int, bias: str = "bias") -> Affine:
        return Affine(self.take(f"{name}.weight", *shape), self.take(f"{name}.{bias}", shape[0]))


def _checked(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape != shape:
        raise ValueError(f"{name} is {list(array.shape)} and should be {list(shape)}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not finite")
    return array


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # protobuf, safetensors and NumPy share no narrower class
        raise ModelError(
            f"{path}: cannot be read as this model ({first_line(error)}). "
            "`speakrs-py models DIR` fetches a sound folder for --models"
        ) from error


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
