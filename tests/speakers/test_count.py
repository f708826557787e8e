import numpy as np
import pytest

from speakrs_py.errors import UsageError
from speakrs_py.speakers import SpeakerCount


@pytest.mark.parametrize("name", ["num_speakers", "min_speakers", "max_speakers"])
@pytest.mark.parametrize("value", [0, -1, 2.5, "2", True, float("nan")])
def test_a_count_is_a_whole_number_of_at_least_one(name, value):
    with pytest.raises(UsageError, match=name):
        SpeakerCount(**{name: value})


@pytest.mark.parametrize("values", [(None, 3, 2), (2, 3, None), (4, None, 3)])
def test_contradictions_are_refused(values):
    with pytest.raises(UsageError, match="is above"):
        SpeakerCount(*values)


def test_an_exact_number_inside_its_bounds_decides():
    count = SpeakerCount(np.int8(3), 2, 5)
    assert (count.fewest, count.most) == (3, 3)
