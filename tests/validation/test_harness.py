import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import planted

from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.errors import UsageError
from speakrs_py.validation.harness import Harness, validate

pytestmark = pytest.mark.gpu

ROOT = Path(__file__).parents[2]
DENSE = next(c for c in CANDIDATES if (c.boundary, c.tier) == ("dense", "sm75"))


def test_each_kind_of_failure_is_a_result_and_the_next_candidate_still_runs(models):
    reasons = {
        planted.NAN_PADDING: "padding channels are NaN",
        replace(DENSE, precision="fp32", build=planted.rounded_weights): "log-probability error",
        planted.DYING: "ended with status 7",
    }
    *failed, sound = validate(models, [*reasons, DENSE], ["loud"])
    assert sound.passed
    for result, reason in zip(failed, reasons.values(), strict=True):
        assert not result.row()["passed"]
        assert reason in result.row()["reason"]


def test_outputs_that_change_from_run_to_run_fail(models, monkeypatch):
    monkeypatch.setattr("speakrs_py.validation.bench._ENOUGH_S", 60)
    monkeypatch.setattr("speakrs_py.validation.bench._MOST_RUNS", 3)
    unsteady, steady = validate(models, [planted.UNSTEADY, DENSE], ["loud"], isolated=False)
    assert "from run to run" in str(unsteady.error)
    assert steady.passed


def test_a_builder_that_no_child_can_import_is_told_what_to_do(models):
    local = replace(DENSE, build=lambda *arguments: DENSE.build(*arguments))
    with pytest.raises(UsageError, match="isolated=False"):
        validate(models, [local], ["loud"])
    assert validate(models, [local], ["loud"], isolated=False)[0].passed


def test_an_unknown_case_is_refused_rather_than_passed(models):
    with pytest.raises(UsageError, match="dense has the cases"):
        validate(models, [DENSE], ["speach"], isolated=False)


@pytest.mark.parametrize("limit", ["soon", "0", "nan"])
def test_a_bad_time_limit_is_refused(models, monkeypatch, limit):
    monkeypatch.setenv("SPEAKRS_PY_KERNEL_TIMEOUT", limit)
    with pytest.raises(UsageError, match=f"SPEAKRS_PY_KERNEL_TIMEOUT.*{limit}"):
        Harness(models)


@pytest.mark.gpu(simulated=True)
def test_a_child_in_an_endless_kernel_ends_with_its_parent(standin):
    code = (
        "import sys; from support.planted import ENDLESS, np; from speakrs_py.models import Models;"
        "from speakrs_py.validation.child import ChildBench;"
        "ChildBench(0, Models.load(sys.argv[1])).run(ENDLESS, (np.zeros((1, 589, 256)),))"
    )
    command, path = [sys.executable, "-c", code, standin], {"PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | path) as parent:
        assert parent.stderr.readline() == b"launching\n"
        parent.kill()
        parent.communicate(timeout=60)  # returns when the child, too, has let go of the pipe
    assert parent.returncode == -signal.SIGKILL


def test_the_walk_through_in_the_docs_passes(standin, tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/inside/validation.md").read_text(), re.S
    )
    names = {}
    exec("".join(blocks).replace("Models.load()", f"Models.load({str(standin)!r})"), names)
    assert names["results"]
    assert all(result.passed for result in names["results"])
