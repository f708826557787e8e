"""The trunk in 8 bits, against the 8-bit ONNX graph."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.command import write_tiny_speaker_model
from support.gpu import each_tier

from speakrs_py import Pipeline
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.launchers.resnet import Resnet
from speakrs_py.models import Models
from speakrs_py.models.backend import Spans
from speakrs_py.models.quantization.networks import Int8Resnet
from speakrs_py.validation.bench import Bench
from speakrs_py.validation.cases import Cases, judge
from speakrs_py.validation.selection import Selector
from speakrs_py.validation.suites.base import Case
from speakrs_py.validation.suites.int8 import clear_of_ties

INT8 = {c.tier: c for c in CANDIDATES if c.precision == "int8"}


@pytest.fixture(scope="module")
def case(models, speech):
    """Images whose lengths halve oddly, one of them all padding, at 8 times the usual contrast."""
    reference, none = Cases(models).reference_in_8_bits, np.zeros(0, int)
    fbank = reference.run("fbank", speech[None, :16_000])[0]
    fbank[70:] *= 8  # so that features and activations saturate
    spans = Spans(21, np.array([0, 40, 70]), np.array([21, 0, 14]), none, none, none)
    inputs = clear_of_ties(fbank, spans), spans
    return Case(
        "resnet", "small", 3, inputs, lambda: reference.run("resnet", spans.features(fbank))
    )


def output_of(candidate, models, case):
    bench = Bench(0, models)
    try:
        return bench.run(candidate, case.inputs).values
    finally:
        bench.close()


@each_tier
def test_the_kernels_give_the_very_integers_of_the_graph(models, case, tier):
    scale = Int8Resnet(models.speaker).weights.stack.scale
    output = output_of(INT8.get(tier, INT8["sm80"]), models, case)
    assert np.array_equal(np.rint(output / scale), np.rint(case.expected / scale))
    assert case.expected.max() > 127 * scale
    assert all(measure.passed for measure in judge(case, "int8", output).measures)


@pytest.mark.gpu
def test_the_harness_sees_one_multiplier_that_is_off_by_a_hundredth(models, case):
    def build(toolkit, models):
        stack = Int8Resnet(models.speaker).weights.stack
        *blocks, last = stack.blocks
        conv = last.conv2._replace(multiplier=last.conv2.multiplier.copy())
        conv.multiplier[case.expected.sum(axis=(0, 1, 2)).argmax()] *= 1.01
        return Resnet(toolkit, stack._replace(blocks=(*blocks, last._replace(conv2=conv))))

    output = output_of(replace(INT8["sm75"], build=build), models, case)
    assert not any(measure.passed for measure in judge(case, "int8", output).measures)


@pytest.mark.gpu
def test_int8_on_a_card_gives_the_cpus_embeddings_and_starts_warm_without_onnx(
    built_models, speech
):
    folder, embeddings = built_models / "standin-int8", {}
    for device, precision in (("cuda", "int8"), ("cpu", "int8"), ("cpu", "fp32")):
        with Pipeline.from_pretrained(folder, device=device, precision=precision) as pipeline:
            analysis = pipeline.analyze(speech[:160_000], sample_rate=16_000)
        embeddings[device, precision] = np.nan_to_num(analysis.embeddings)
    card, cpu, floats = embeddings.values()
    # A feature that rounds the other way spreads, so the two differ, but by less than 8 bits do.
    assert 0.01 * np.linalg.norm(floats) < np.linalg.norm(card - floats)
    assert np.linalg.norm(card - cpu) < np.linalg.norm(cpu - floats)
    code = f"""
import sys
from speakrs_py import Pipeline
Pipeline.from_pretrained({str(folder)!r}, device="cuda", precision="int8")
assert not {{"onnx", "onnxruntime"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.gpu
@pytest.mark.parametrize(("custom", "reason"), [(False, "differs from FP32"), (True, "only the")])
def test_a_model_that_cannot_run_in_8_bits_falls_back_with_the_reason(
    device, standin, tmp_path, caplog, custom, reason
):
    models = Models.load(standin, write_tiny_speaker_model(tmp_path / "m.onnx") if custom else None)
    selector = Selector(device, models)
    precisions = {choice.precision for choice in selector.choices("int8")}
    selector.close()
    assert precisions == {"fp32", "fp16"}
    (message,) = (m for m in caplog.messages if "falls back" in m)
    assert "from int8" in message and reason in message
