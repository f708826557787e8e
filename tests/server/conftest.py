import pytest
from support.command import write_clip
from support.scripts import script

served = script("benchmarking.served").served


@pytest.fixture(scope="session")
def options(standin, campplus):
    return ["--device", "cpu", "--models", standin, "--speaker-model", campplus]


@pytest.fixture(scope="session")
def server(options, whisper):
    """With no key and the default limits."""
    with served(*options, "--whisper", whisper) as server:
        yield server
        log = server.log.read_text()
    assert "error" not in log.lower()
    assert "hello" not in log.lower(), "speech in the log"


@pytest.fixture(scope="session")
def speech(sample_wav, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("speech") / "my call.wav", sample_wav, 12.5, 4)
