"""The files of community-1's PLDA, which scores the ResNet34's embeddings."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from speakrs_py.models.tensors import checked, reading

PLDA_SHAPES = {
    "plda_lda.npy": (256, 128),
    "plda_tr.npy": (128, 128),
    "plda_mu.npy": (128,),
    "plda_psi.npy": (128,),
    "plda_mean1.npy": (256,),
    "plda_mean2.npy": (128,),
}


def read_plda(paths: Mapping[str, Path]) -> dict[str, np.ndarray]:
    """With the keys lda, tr, mu, psi, mean1 and mean2."""
    return {Path(n).stem.removeprefix("plda_"): read_plda_part(paths[n]) for n in PLDA_SHAPES}


def read_plda_part(path: Path) -> np.ndarray:
    """In the precision that it was saved in."""
    with reading(path), path.open("rb") as file:
        return checked("the array", np.lib.format.read_array(file), PLDA_SHAPES[path.name])
