from dataclasses import replace

import numpy as np
import pytest

from speakrs_py.validation.cases import judge
from speakrs_py.validation.suites.base import Case


def failures(case, precision, output, classes=None):
    return [m.name for m in judge(case, precision, output, classes).measures if not m.passed]


def made_up(boundary, expected, finish=None):
    return Case(boundary, "made up", len(expected), (), lambda: expected, finish)


def trunk(scale=1.0):
    values = np.random.default_rng(0).standard_normal((2, 125, 10, 256), np.float32).clip(0) * scale
    return made_up("resnet", values, lambda x: x.mean(1)[:, :3])


def scores(margin):
    """1,178 frames whose class 0 leads class 1 by `margin`."""
    values = np.full((2, 589, 7), -9, np.float32)
    values[..., :2] = -0.7, -0.7 - margin
    return made_up("dense", values)


@pytest.mark.parametrize("boundary", ["sincnet", "segconv", "lstm", "dense"])
def test_rounding_to_fp16_passes_as_fp16_and_fails_as_fp32(cases, boundary):
    case = cases.get(boundary, "speech")
    rounded = case.expected.astype(np.float16).astype(np.float32)
    assert not failures(case, "fp32", case.expected)
    assert not failures(case, "fp16", rounded)
    assert failures(case, "fp32", rounded)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("boundary", ["fbank", "lstm", "dense", "resnet", "pool"])
def test_one_value_that_is_not_finite_fails(boundary, value):
    output = np.ones((2, 3, 7), np.float32)
    case = made_up(boundary, output.copy())
    output[-1, -1, -1] = value
    assert failures(case, "fp16", output) == ["NaN, infinite or unwritten values"]


@pytest.mark.parametrize("scale", [1e-4, 1, 1e3])
def test_a_trunk_is_judged_alike_whatever_the_size_of_its_activations(scale):
    case = trunk(scale)
    assert not failures(case, "fp16", case.expected * 1.004)
    assert failures(case, "fp16", case.expected * 1.02) == ["relative error", "embedding error"]

    one_lost = case.expected.copy()
    one_lost[1, -1, -1, one_lost[1, -1, -1].argmax()] = 0
    assert failures(case, "fp16", one_lost) == ["peak error"]


def test_a_small_error_that_the_rest_of_the_network_magnifies_fails(cases):
    case = cases.get("lstm", "speech")
    assert failures(case, "fp16", case.expected * 1.009) == ["log-probability error"]


def test_digital_silence_is_judged_by_its_decisions(cases):
    case = cases.get("lstm", "zeros")
    assert not case.final.argmax(-1).any()
    assert not failures(case, "fp32", case.expected * 1.02)
    speaking = cases.get("lstm", "speech").expected[:1]
    assert failures(case, "fp16", speaking) == ["changed decisions"]


def test_log_mel_has_one_absolute_tolerance():
    case = made_up("fbank", np.full((1, 5, 80), 20, np.float32))
    assert not failures(case, "fp32", case.expected + 1.9e-3)
    assert failures(case, "fp32", case.expected + 2.1e-3) == ["log-mel error"]


def test_the_hard_cases_have_limits_of_their_own():
    clipped = replace(made_up("fbank", np.full((1, 5, 80), 20, np.float32)), name="clipped")
    assert not failures(clipped, "fp32", clipped.expected + 9e-3)
    assert failures(clipped, "fp32", clipped.expected + 1.1e-2)
    varied = replace(scores(0.05), name="varied")
    assert not failures(varied, "fp16", varied.expected + 0.19)
    assert failures(varied, "fp16", varied.expected + 0.21)
    assert failures(scores(0.05), "fp16", varied.expected + 0.19)


def test_one_wrong_embedding_is_not_hidden_by_a_common_component_or_by_the_others():
    case = made_up("pool", np.ones((32, 3, 256), np.float32))
    output = case.expected.copy()
    output[5, 1] *= 1.011
    assert failures(case, "fp16", output) == ["embedding error"]


@pytest.mark.parametrize(
    ("precision", "margin", "frames", "failed"),
    [
        ("fp16", 0.05, 1, []),
        ("fp16", 0.05, 2, ["changed decisions"]),
        ("fp16", 1e-3, 5, []),
        ("fp32", 1e-3, 5, []),
        ("fp32", 0.05, 1, ["log-probability error", "changed decisions"]),
    ],
)
def test_changed_decisions_are_counted_and_limited_except_at_ties(
    precision, margin, frames, failed
):
    case = scores(margin)
    output = case.expected.copy()
    output[0, :frames, :2] = output[0, :frames, 1::-1]
    assert failures(case, precision, output) == failed
    assert judge(case, precision, output).changed_decisions == frames


@pytest.mark.parametrize("wrong", [1, 255])
def test_classes_must_follow_from_the_log_probabilities(wrong):
    case, classes = scores(0.05), np.zeros((2, 589), np.uint8)
    assert not failures(case, "fp16", case.expected, classes)
    classes[1, -1] = wrong
    assert failures(case, "fp16", case.expected, classes) == ["classes that are not the likeliest"]
