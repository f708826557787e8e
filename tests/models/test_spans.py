import numpy as np
import pytest

from speakrs_py.models.backend import Spans


@pytest.mark.parametrize("valid", [0, 1, 450, 998, 999, 1500, 2198])
def test_each_frame_loses_the_mean_of_the_ten_seconds_around_it(valid):
    fbank = np.random.default_rng(valid).normal(10, 3, (2300, 80)).astype(np.float32)
    spans = Spans(2198, np.array([100]), np.array([valid]), None, None, None)
    expected = np.zeros((2198, 80))
    for t in range(valid):
        a = np.clip(t - 499, 0, max(valid - 998, 0))
        expected[t] = fbank[100 + t] - fbank[100:][a : min(a + 998, valid)].mean(0, dtype=float)
    np.testing.assert_allclose(spans.features(fbank), expected[None], atol=1e-5)
