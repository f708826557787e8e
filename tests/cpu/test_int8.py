import numpy as np
import pytest
from numpy.testing import assert_array_equal

from speakrs_py import Pipeline
from speakrs_py.audio.windows import Batch, Stretch
from speakrs_py.cpu import segmentation
from speakrs_py.cpu.backend import CpuBackend
from speakrs_py.models import Models
from speakrs_py.models.other import OnnxModel
from speakrs_py.models.resnet import window_spans
from speakrs_py.scoring import score


@pytest.fixture(scope="module")
def conditioned(built_models):
    return Models.load(built_models / "standin-int8")


@pytest.fixture(scope="module")
def batch(sample_audio):
    return Batch((Stretch(sample_audio[100_000:], step_s=7),))


def heard(models, precision, batch):
    backend, windows = CpuBackend(models, precision), np.arange(batch.windows)
    spans = window_spans(batch, windows, np.ones((batch.windows, 3, 125), np.uint8))
    return backend.segment(batch), backend.embed_spans(batch, [spans])[0][:, 0]


def test_a_model_that_passes_runs_in_8_bits_and_stays_close(conditioned, batch, caplog):
    (classes, exact), (rough_classes, rough) = (
        heard(conditioned, precision, batch) for precision in ("fp32", "int8")
    )
    errors = np.linalg.norm(rough - exact, axis=1) / np.linalg.norm(exact, axis=1)
    assert errors.min() > 0.001 and errors.max() < 0.15
    assert (classes != rough_classes).mean() < 0.01
    assert not caplog.text


def test_the_standin_falls_back_to_the_bytes_of_fp32_and_says_why(models, batch, caplog):
    for got, expected in zip(*(heard(models, p, batch) for p in ("int8", "fp32")), strict=True):
        assert_array_equal(got, expected)
    assert "falls back from int8" in caplog.text and "at most 15.0%" in caplog.text


def test_an_lstm_that_fails_falls_back_alone(conditioned, batch, monkeypatch, caplog):
    monkeypatch.setattr(segmentation, "MAX_INT8_ERROR", 1e-4)
    (classes, exact), (same, rough) = (heard(conditioned, p, batch) for p in ("fp32", "int8"))
    assert_array_equal(same, classes)
    assert (rough != exact).any()
    assert "segmentation-3.0.onnx falls back" in caplog.text


def test_an_unknown_speaker_model_falls_back(models, campplus, caplog):
    CpuBackend(Models(models.segmentation, OnnxModel(campplus)), "int8")
    assert "only the ResNet34 and CAM++" in caplog.text


def test_campplus_finds_the_same_speakers_in_8_bits(standin, campplus, sample_wav, caplog):
    def analyzed(precision):
        with Pipeline.from_pretrained(standin, campplus, "cpu", "fast", precision) as pipeline:
            analysis = pipeline.analyze(sample_wav)
            return analysis.embeddings, pipeline.assign(analysis)

    (exact, expected), (rough, got) = map(analyzed, ("fp32", "int8"))
    assert not caplog.text
    assert not np.isin(rough, exact).all(axis=1).any()
    (scored,) = score(expected, got).values()
    assert scored.der < 0.02
