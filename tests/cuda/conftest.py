import pytest
import soundfile as sf

from speakrs_py.models import Models
from speakrs_py.networks.reference import Reference


@pytest.fixture(scope="session")
def models(standin):
    return Models.load(standin)


@pytest.fixture(scope="session")
def reference(models):
    return Reference(models)


@pytest.fixture(scope="session")
def speech(sample_wav):
    """20 s in which two people speak."""
    return sf.read(sample_wav, dtype="float32")[0][160_000:]
