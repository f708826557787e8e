import pytest

from speakrs_py.validation.cases import Cases


@pytest.fixture(scope="session")
def cases(models):
    return Cases(models)
