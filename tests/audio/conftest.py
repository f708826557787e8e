import pytest
import soundfile


@pytest.fixture(scope="session")
def speech(sample_wav):
    """Twelve seconds of two voices, as float32 that fits 16 bits."""
    samples = soundfile.read(sample_wav, dtype="float32")[0][7 * 16_000 : 19 * 16_000]
    samples.flags.writeable = False
    return samples
