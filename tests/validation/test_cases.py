import numpy as np
import pytest

from speakrs_py.models.manifest import SEGMENTATION
from speakrs_py.models.runtime import open_session
from speakrs_py.validation.suites.signals import windows_of


def test_speech_is_two_overlapping_windows_that_end_as_the_published_model_does(cases, models):
    case = cases.get("sincnet", "speech")
    samples = case.inputs[0].samples()
    assert case.inputs[0].window_starts_s.tolist() == [0, 1]
    windows = np.stack([samples[:160_000], samples[16_000:]])[:, None]
    (published,) = open_session(models.files[SEGMENTATION], 1).run(None, {"input_values": windows})
    np.testing.assert_allclose(case.final, published, atol=2e-3)
    assert len(np.unique(published.argmax(-1))) >= 3


@pytest.mark.parametrize("which", [("speech",), ("full", 3)])
def test_no_verdict_hangs_on_a_frame_that_is_near_a_tie(cases, which):
    scores = np.sort(cases.get("dense", *which).expected)
    assert (scores[..., -1] - scores[..., -2]).min() > 0.02


@pytest.mark.parametrize(("name", "frames"), [("speech", 998), ("ragged", 998), ("span", 2398)])
def test_the_resnet_gets_spans_that_reach_into_padding(cases, name, frames):
    fbank, spans = cases.get("resnet", name).inputs
    assert spans.frames == frames
    assert 0 < spans.valid_frames[-1] < frames
    assert spans.first_frames[-1] + frames == len(fbank)


def test_the_ragged_batch_passes_a_tile_of_eight_windows(cases):
    assert cases.get("sincnet", "ragged").batch == 9


def test_the_filterbank_is_tried_on_separate_windows_and_on_a_stretch(cases):
    assert cases.get("fbank", "speech").inputs[0].shape == (2, 160_000)
    assert cases.get("fbank", "stretch").inputs[0].shape == (1, 176_000)


def test_a_full_batch_has_the_windows_asked_for(cases):
    assert cases.get("sincnet", "full", 128).inputs[0].windows == 128


def test_the_hard_cases_are_as_hard_as_their_names_say(cases):
    (clipped,) = cases.get("fbank", "clipped").inputs
    assert np.mean(np.abs(clipped) == 1) > 0.39
    assert (
        len(np.unique(windows_of(cases.get("sincnet", "varied").inputs[0])[:, :99], axis=0)) == 128
    )
