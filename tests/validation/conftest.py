import pytest

from speakrs_py.validation.cases import Cases


@pytest.fixture(scope="session")
def cases(models):
    return Cases(models)


@pytest.fixture(scope="session")
def speech(sample_audio):
    """20 s in which two people speak."""
    return sample_audio[160_000:]
