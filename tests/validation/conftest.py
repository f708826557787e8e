import pytest

from speakrs_py.models import Models
from speakrs_py.validation.cases import Cases


@pytest.fixture(scope="session")
def models(standin):
    return Models.load(standin)


@pytest.fixture(scope="session")
def cases(models):
    return Cases(models)
