"""The simulator, and our turns, against another diarizer whose kernels are right on real cards."""

import numpy as np
import pytest
import soundfile
from gpusim.host import simulate
from support.der import read_rttm

from speakrs_py import Pipeline


def rttm_from_speakrs(models, path):
    from speakrs import ExecutionMode, Pipeline, prepare

    prepared = prepare(ExecutionMode.CUDA, model_dir=models)
    return Pipeline.from_prepared(prepared).diarize_file(path).rttm()


def test_speakrs_on_a_simulated_card_finds_our_turns(standin, sample_audio, tmp_path, monkeypatch):
    pytest.importorskip("speakrs")
    monkeypatch.setenv("SPEAKRS_CUDA_FORCE_PTX_JIT", "1")  # or it loads machine code
    audio, rttm = tmp_path / "call.wav", tmp_path / "call.rttm"
    # One window: for more it takes kernels with indexed branches, which are not modelled.
    soundfile.write(audio, sample_audio[160_000:320_000], 16_000)
    rttm.write_text(simulate("--gpu sm75 --lenient", rttm_from_speakrs, standin, audio))

    theirs, ours = read_rttm(rttm), Pipeline.from_pretrained(standin, device="cpu")(audio).turns
    assert len({turn.speaker for turn in ours}) == 2
    assert [turn.speaker for turn in theirs] == [turn.speaker for turn in ours]
    np.testing.assert_allclose([t[:2] for t in theirs], [t[:2] for t in ours], atol=1e-3)
