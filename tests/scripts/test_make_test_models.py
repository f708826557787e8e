import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from speakrs_py.models import Models
from speakrs_py.models.manifest import SEGMENTATION

SCRIPT = Path(__file__).parents[2] / "scripts" / "make_test_models.py"


def test_the_standin_builds_offline(standin, tmp_path):
    command = [sys.executable, SCRIPT, tmp_path, "--offline", standin / SEGMENTATION, standin]
    subprocess.run(command, check=True)
    for name, path in Models.load(tmp_path / "standin").files.items():
        assert path.read_bytes() == (standin / name).read_bytes()


def test_the_small_parameters_are_pyannotes(standin, shared):
    for name, array in Models.load(standin).speaker.plda.items():
        np.testing.assert_array_equal(array, np.load(shared / "models" / f"plda_{name}.npy"))
    tensors = load_file(standin / "segmentation-3.0.safetensors")
    for name, expected in np.load(shared / "models" / "sinc_parameters.npz").items():
        # The last band's upper edge is clipped at 8 kHz, so the filters do not show it.
        derived = tensors[f"sincnet.conv1d.0.filterbank.{name}"].ravel()[:-1]
        np.testing.assert_allclose(derived, expected.ravel()[:-1], rtol=1e-4)
