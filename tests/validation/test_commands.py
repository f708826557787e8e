import json
import os
import subprocess

import pytest
from support import planted
from support.command import write_tiny_speaker_model
from support.gpu import SPEAKRS_PY, branch_cache
from typer.testing import CliRunner

from speakrs_py.cli.main import app
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.validation import catalogue


def speakrs_py(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def light(standin, tmp_path):
    return ["--models", standin, "--speaker-model", write_tiny_speaker_model(tmp_path / "m.onnx")]


@pytest.mark.gpu(simulated=True)
def test_validate_gives_a_row_for_each_candidate_and_case(light):
    result = speakrs_py("validate", "--json", "--boundary", "fbank", *light)
    rows = json.loads(result.stdout)
    assert result.exit_code == 0
    batches = {"speech": 2, "silence": 1, "zeros": 1, "loud": 1, "ragged": 3, "stretch": 2}
    batches["clipped"] = 1
    assert [(row["tier"], row["case"], row["batch"]) for row in rows] == [
        (tier, *case) for tier in ("sm80", "sm75") for case in batches.items()
    ]
    for row in rows:
        assert (row["boundary"], row["candidate"], row["precision"]) == ("fbank", "fft", "fp32")
        assert row["passed"] is row["simulated"] is True
        assert row["error"] <= row["tolerance"] == (1e-2 if row["case"] == "clipped" else 2e-3)
        assert min(row["seconds"], row["speedup"]) > 0
    assert "simulator" in result.stderr


@pytest.mark.gpu
def test_validate_exits_1_on_a_failure_and_says_why(light, monkeypatch):
    monkeypatch.setattr(catalogue, "CANDIDATES", [planted.BAD_PTX])
    result = speakrs_py("validate", *light)
    assert result.exit_code == 1
    assert "FAILED: planted.ptx does not load" in result.stdout
    assert "1 of 1 checks failed" in result.stderr


@pytest.mark.gpu
def test_tune_keeps_the_fastest_that_passes_and_info_says_so(light, monkeypatch, tmp_path):
    assert "first in order of preference" in speakrs_py("info", *light).stdout
    branch_cache(monkeypatch, tmp_path / "cache")
    others = [c for c in CANDIDATES if c.boundary != "fbank" or c.tier == "sm75"]
    monkeypatch.setattr(catalogue, "CANDIDATES", [planted.UNWRITTEN_TILE, planted.SLOW, *others])

    tuned = speakrs_py("tune", "--json", "--boundary", "fbank", "--batch", 3, *light)
    rows = [(row["candidate"], row["passed"], row["batch"]) for row in json.loads(tuned.stdout)]
    assert rows == [("unwritten-tile", False, 2), ("slow", True, 3), ("fft", True, 3)]
    assert "fbank will run on fft (sm75, fp32)" in tuned.stderr

    lines = [" ".join(line.split()) for line in speakrs_py("info", *light).stdout.splitlines()]
    chosen = lines.index("fbank fft (sm75, fp32) the fastest that matches ONNX")
    assert lines[chosen + 1].startswith("not unwritten-tile (sm75, fp32): it does not match ONNX")


@pytest.mark.gpu(simulated=True)
def test_info_describes_the_card_even_with_no_models(monkeypatch, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    text = subprocess.check_output([*SPEAKRS_PY, "info"], env=os.environ | offline, text=True)
    for fact in ("CUDA 13.0", "cuda:0: Simulated GeForce RTX 3060", "12,288 MiB", "sm80, sm75"):
        assert fact in text
    assert "without the models" in text


@pytest.mark.gpu("sm75,sm80,sm75", simulated=True)
def test_info_says_which_cards_reach_each_other(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    text = subprocess.check_output([*SPEAKRS_PY, "info"], env=os.environ | offline, text=True)
    assert [line for line in text.splitlines() if "reaches" in line] == [
        "cuda:0 reaches the memory of cuda:2",
        "cuda:1 reaches the memory of no other card",
        "cuda:2 reaches the memory of cuda:0",
    ]


@pytest.mark.parametrize(("command", "status"), [("validate", 1), ("tune", 1), ("info", 0)])
def test_with_no_gpu_each_says_so_before_it_looks_for_models(command, status, tmp_path):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    arguments = [*SPEAKRS_PY, command, "--models", tmp_path / "missing"]
    result = subprocess.run(arguments, env=hidden, text=True, capture_output=True, check=False)
    assert result.returncode == status
    assert "no gpu can be used" in (result.stdout + result.stderr).lower()


@pytest.mark.parametrize("option", [("--boundary", "lsmt"), ("--device", "cpu")])
def test_bad_options_are_usage_errors(option):
    result = speakrs_py("validate", *option)
    assert result.exit_code == 2
    assert option[1] in result.stderr
