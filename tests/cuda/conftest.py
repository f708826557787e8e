import pytest


@pytest.fixture(scope="session")
def speech(sample_audio):
    """20 s in which two people speak."""
    return sample_audio[160_000:]
