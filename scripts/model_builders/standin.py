"""A model folder whose ResNet34 has seeded weights. The speakrs wheel loads it too.

Segmentation and PLDA are the real parameters. The stand-in costs what the real network costs but
tells voices apart poorly: use it for numerics and timing, never for a diarization error rate.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors.numpy import save

from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.models.manifest import RESNET, SEGMENTATION
from speakrs_py.models.resnet import RESNET_STAGES
from speakrs_py.models.segmentation import Segmentation


def write_standin(segmentation: Path, plda: Mapping[str, np.ndarray], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(segmentation, out / SEGMENTATION)
    (out / RESNET).write_bytes(save(_resnet_tensors()))
    for name, array in plda.items():
        np.save(out / f"plda_{name}.npy", np.ascontiguousarray(array))
    # Only the speakrs wheel reads these.
    (out / "segmentation-3.0.safetensors").write_bytes(save(_segmentation_tensors(segmentation)))
    (out / "wespeaker-voxceleb-resnet34.min_num_samples.txt").write_text("400\n")


def _resnet_tensors() -> dict[str, np.ndarray]:
    """Seeded weights with batch norm folded in; activations stay near unit scale."""
    rng = np.random.RandomState(34)  # the legacy generator's stream is frozen across versions
    tensors: dict[str, np.ndarray] = {}

    def conv(name: str, out: int, into: int, size: int, gain: float) -> None:
        scale = gain * np.sqrt(2 / (into * size * size))
        tensors[f"resnet.{name}.weight"] = rng.normal(0, scale, (out, into, size, size))
        tensors[f"resnet.{name}.weight_bias"] = rng.normal(0, 0.1, out)

    conv("conv1", 32, 1, 3, 0.4)
    into = 32
    for stage, (out, blocks) in enumerate(RESNET_STAGES, 1):
        for block in range(blocks):
            prefix = f"layer{stage}.{block}"
            conv(f"{prefix}.conv1", out, into, 3, 1.0)
            conv(f"{prefix}.conv2", out, out, 3, 0.35)
            if into != out:
                conv(f"{prefix}.shortcut.0", out, into, 1, 0.8)
            into = out
    tensors["resnet.seg_1.weight"] = rng.normal(0, 5120**-0.5, (256, 5120))
    # Centres the output on real speech. Without it all embeddings are nearly parallel
    # and a cosine check passes whatever the kernel does.
    tensors["resnet.seg_1.bias"] = np.load(Path(__file__).with_name("standin_head_bias.npy"))
    return {name: value.astype(np.float32) for name, value in tensors.items()}


def _segmentation_tensors(path: Path) -> dict[str, np.ndarray]:
    """The ONNX weights, with the sinc filters in the parametric form that speakrs reads."""
    kept = ("sincnet.", "linear.", "classifier.", "onnx::LSTM_", "onnx::MatMul_")
    initializers = onnx.load(path).graph.initializer
    tensors = {i.name: numpy_helper.to_array(i) for i in initializers if i.name.startswith(kept)}
    sinc = sinc_parameters(Segmentation(path).weights.sinc)
    tensors |= {f"sincnet.conv1d.0.filterbank.{name}": value for name, value in sinc.items()}
    return tensors | {"onnx::Div_1": sinc["n_"] / 2}


def sinc_parameters(filters: np.ndarray) -> dict[str, np.ndarray]:
    """The band edges that give these [80, 251] filters.

    Filters i and 40 + i are the two parts of window(k) sinc(band k) exp(2 pi j centre k).
    """
    middle, probe, least_hz = 125, 20, 50  # at the probe, the widest band is in its main lobe
    window = np.hamming(251)
    taps = (filters[:40] + 1j * filters[40:].astype(float)) / window
    centre_hz = np.abs(np.angle(taps[:, middle + 1])) / (2 * np.pi) * SAMPLE_RATE
    lobe = np.linspace(1, 0, 100_001)
    band_hz = np.interp(np.abs(taps[:, middle + probe]), np.sinc(lobe), lobe) * SAMPLE_RATE / probe
    parameters = {
        "low_hz_": (centre_hz - band_hz / 2 - least_hz)[:, None],
        "band_hz_": (band_hz - least_hz)[:, None],
        "window_": window[:middle],
        "n_": 2 * np.pi * np.arange(-middle, 0)[None] / SAMPLE_RATE,
    }
    return {name: value.astype(np.float32) for name, value in parameters.items()}
