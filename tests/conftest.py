"""Fixtures that the whole suite uses."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from filelock import FileLock
from platformdirs import user_cache_path

from speakrs_py.models import Models
from speakrs_py.models.reference import Reference

pytest_plugins = ["support.gpu"]

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of goldens and real speech: beside the checkout, or SPEAKRS_PY_TEST_SHARED."""
    folder = Path(os.environ.get("SPEAKRS_PY_TEST_SHARED") or ROOT.parent / "shared").absolute()
    if not (folder / "golden").is_dir():
        pytest.skip("needs the goldens and speech in ../shared")
    return folder


@pytest.fixture(scope="session")
def sample_wav():
    return ROOT / "examples" / "sample.wav"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests, and the commands that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPEAKRS_PY_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in ("MODELS", "SPEAKER_MODEL", "DEVICE"):
            patch.delenv(f"SPEAKRS_PY_{name}", raising=False)
        yield


@pytest.fixture(scope="session")
def built_models():
    """What scripts/make_test_models.py writes, kept between runs until its sources change.

    SPEAKRS_PY_TEST_MODELS names a folder that is built already, for a machine with no network.
    """
    if given := os.environ.get("SPEAKRS_PY_TEST_MODELS"):
        return Path(given).absolute()
    script = ROOT / "scripts" / "make_test_models.py"
    sources = [script, ROOT / "speakrs_py" / "models" / "graph.py"]
    sources += sorted((ROOT / "scripts" / "model_builders").glob("*.*"))
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    folder = user_cache_path("speakrs-py-tests", ensure_exists=True) / version
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "campplus.onnx").exists():  # written last
            subprocess.run([sys.executable, script, folder], check=True)
    return folder


@pytest.fixture(scope="session")
def standin(built_models):
    """A folder for `models=`, with a seeded ResNet34 of the real shape."""
    return built_models / "standin"


@pytest.fixture(scope="session")
def campplus(built_models):
    """A real speaker model, for `speaker_model=`."""
    if not (built_models / "campplus.onnx").exists():
        pytest.skip("needs CAM++, which the offline build of the test models leaves out")
    return built_models / "campplus.onnx"


@pytest.fixture(scope="session")
def whisper(built_models):
    """Whisper tiny, for `--whisper`."""
    if not (built_models / "whisper").is_dir():
        pytest.skip("needs Whisper, which the test models hold only with the transcribe extra")
    return built_models / "whisper"


@pytest.fixture(scope="session")
def models(standin):
    return Models.load(standin)


@pytest.fixture(scope="session")
def reference(models):
    return Reference(models)


@pytest.fixture(scope="session")
def sample_audio(sample_wav):
    return soundfile.read(sample_wav, dtype="float32")[0]
