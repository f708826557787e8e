"""Running `diarize` cheaply: the real segmentation, short clips and a tiny speaker model."""

import sys

import onnx
import pytest
import soundfile
from typer.testing import CliRunner

from speakrs_py.cli.diarize import app

AS_PROCESS = [sys.executable, "-c", "from speakrs_py.cli.diarize import app; app()"]


def diarize(*arguments, input=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)


def write_tiny_speaker_model(path, operator="Abs"):
    text = f"""<ir_version: 8, opset_import: ["" : 13]>
    tiny (float[B, T, 80] feats) => (float[B, 80] embs) {{
        sizes = {operator}(feats)
        embs = ReduceMean<axes = [1], keepdims = 0>(sizes)
    }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def write_clip(path, sample_wav, start_s=11.5, seconds=2.0):
    """The sample has speech from 7 s on."""
    samples, rate = soundfile.read(sample_wav, dtype="int16")
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, samples[round(start_s * rate) :][: round(seconds * rate)], rate, format="WAV"
    )
    return path


def contents(folder, hidden=False):
    """The bytes of each file, by its path in `folder`."""
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return {name: p.read_bytes() for name, p in files.items() if hidden or name[0] != "."}


@pytest.fixture
def models(standin, tmp_path):
    """The model options of a cheap run."""
    tiny = write_tiny_speaker_model(tmp_path / "tiny.onnx")
    return ["--device", "cpu", "--models", standin, "--speaker-model", tiny]


@pytest.fixture
def clip(sample_wav, tmp_path, monkeypatch):
    """Writes a clip of speech in the test's own working folder."""
    monkeypatch.chdir(tmp_path)
    return lambda name, *span: write_clip(tmp_path / name, sample_wav, *span).relative_to(tmp_path)
