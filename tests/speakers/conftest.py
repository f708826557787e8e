from functools import partial

import numpy as np
import pytest
from support.scripts import script
from support.synthetic_analysis import plda_arrays

from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.community.plda import Plda


@pytest.fixture
def arrays():
    return plda_arrays()


@pytest.fixture
def plda(arrays):
    return Plda(arrays)


@pytest.fixture
def real_arrays(shared):
    return {name: np.load(shared / "models" / f"plda_{name}.npy") for name in plda_arrays()}


@pytest.fixture
def golden(shared):
    def load(name):
        with np.load(shared / "golden" / f"community1_{name}.npz") as outputs:
            segmentation = outputs["segmentation"]
            return Analysis(segmentation, outputs["embeddings"], len(segmentation) + 9)

    return load


@pytest.fixture
def long_analysis(shared):
    return partial(script("replay").long_analysis, shared / "golden")
