import pytest
import soundfile

from speakrs_py.models import Models
from speakrs_py.networks.reference import Reference


@pytest.fixture(scope="session")
def standin_models(standin):
    return Models.load(standin)


@pytest.fixture(scope="session")
def onnx_reference(standin_models):
    return Reference(standin_models)


@pytest.fixture(scope="session")
def sample_audio(sample_wav):
    return soundfile.read(sample_wav, dtype="float32")[0]
