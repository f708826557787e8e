"""The public interface on the real networks, on the CPU."""

import io
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from support.fake_cards import as_bytes

import speakrs_py
from speakrs_py import Pipeline
from speakrs_py.errors import UsageError

RATE = 16_000


@pytest.fixture(scope="module")
def pipeline(standin):
    with Pipeline.from_pretrained(standin, device="cpu") as pipeline:
        yield pipeline


@pytest.fixture(scope="module")
def speech(sample_wav):
    return soundfile.read(sample_wav, dtype="int16")[0][8 * RATE :]


def test_a_recording_gives_the_same_bytes_however_it_arrives(pipeline, speech):
    clip, other = speech[: 3 * RATE], speech[10 * RATE : 12 * RATE]
    file = io.BytesIO()
    soundfile.write(file, clip, RATE, format="WAV")
    result = pipeline(clip, sample_rate=RATE)
    assert result.turns
    assert as_bytes(pipeline.assign(pipeline.analyze(file))) == as_bytes(result)
    batch = [outcome for _, outcome in pipeline.map([other, other, clip], sample_rate=RATE)]
    assert as_bytes(batch[2]) == as_bytes(result) != as_bytes(batch[1])


def test_a_result_says_which_models_made_it(pipeline):
    result = pipeline(np.zeros(0), sample_rate=RATE)
    assert (result.turns, result.duration) == ([], 0)
    assert result.models.keys() == {"segmentation", "embedding"}
    assert result.speaker_digest == pipeline.models.speaker.digest


@pytest.mark.parametrize("options", [{"num_speakers": 0}, {"channel": "left"}])
def test_map_refuses_bad_options_before_it_is_iterated(pipeline, options):
    with pytest.raises(UsageError):
        pipeline.map([], **options)


def test_every_export_exists_and_importing_the_package_loads_no_numpy():
    assert all(getattr(speakrs_py, name).__name__ == name for name in speakrs_py.__all__)
    assert not hasattr(speakrs_py, "Pipelines")
    program = "import speakrs_py, sys; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
