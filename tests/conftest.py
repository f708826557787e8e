"""Fixtures that the whole suite uses."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of goldens and real speech beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "golden").is_dir():
        pytest.skip("needs the goldens and speech in ../shared")
    return folder


@pytest.fixture(scope="session")
def sample_wav():
    return ROOT / "examples" / "sample.wav"
