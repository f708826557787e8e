"""What keeps a run on a card from being wasted. `gpu_check --rehearse` is the whole of it."""

import inspect
import json
import re
import sys
from pathlib import Path

import pytest
from support.scripts import script

if sys.platform != "linux":
    pytest.skip("gpu_check runs on Linux", allow_module_level=True)

running, steps, report, targets, pack, probes = (
    script(f"gpu_checks.{name}")
    for name in ("running", "steps", "report", "targets", "pack", "probes")
)
Step, Outcome = running.Step, running.Outcome


def shell(name, text, **rest):
    return Step(name, 1, ["sh", "-c", text], **rest)


def test_steps_that_fail_or_hang_do_not_stop_the_rest():
    plan = [
        shell("hangs", "trap '' ABRT; echo so far; sleep 600"),
        shell("fails", "echo why >&2; exit 3"),
        Step("missing", 1, ["/no/such/program"]),
        shell("passes", """echo '{"a": 1}'; echo a warning >&2""", prints_json=True),
    ]
    hangs, fails, missing, passes = (outcome for _, outcome in running.run_all(plan, 6))
    assert (hangs.status, hangs.output.splitlines()[0]) == ("timed out", "so far")
    assert (fails.status, fails.output) == ("failed", "why\nExit status 3.")
    assert missing.status == "failed"
    assert (passes.status, passes.result) == ("passed", {"a": 1})


def test_steps_that_all_hang_end_within_the_time_and_each_gets_its_share(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(running.time, "monotonic", lambda: clock[0])

    def hang(step, limit_s):
        clock[0] += limit_s
        return limit_s

    monkeypatch.setattr(running, "run", hang)
    plan = [Step("", share, []) for share in (1, 6, 3)]
    assert [limit_s for _, limit_s in running.run_all(plan, 100)] == [10, 60, 30]


def test_nothing_that_a_step_started_outlives_it(tmp_path):
    import fcntl

    lock = tmp_path / "lock"
    outcome = running.run(shell("", f"exec 9>{lock}; flock 9; sleep 600 & echo started"), 60)
    assert outcome.output == "started"
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # would wait for the sleep


@pytest.mark.parametrize("demand", [{"prints_json": True}, {"must_print": r"\d+ passed"}])
def test_exiting_with_zero_is_not_enough(demand):
    assert running.run(shell("", "echo 9 skipped", **demand), 60).status == "failed"


def test_an_endless_output_is_cut_to_its_ends():
    output = running.run(shell("", "echo first; seq 1000000; echo last"), 60).output
    assert output.startswith("first") and output.endswith("last") and len(output) < 500_000


def sanitizer_steps(tmp_path, monkeypatch, program):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "speaker.onnx").touch()
    monkeypatch.setattr(steps.shutil, "which", lambda *_, **__: program)
    checks = steps.Workshop(tmp_path, tmp_path, rehearsal=False).checks()
    return [step for step in checks if step.name.startswith(("memcheck", "racecheck"))]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("echo ERROR SUMMARY: 0 errors", "met"),
        ("echo 'RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)'", "met"),
        ("echo 'RACECHECK SUMMARY: 2 hazards displayed (0 errors, 2 warnings)'", "missed"),
        ("echo ERROR SUMMARY: 10 errors; exit 1", "missed"),
        ("echo ERROR SUMMARY: 0 errors; exit 1", "not measured"),
        ("echo Error: Device not supported; echo ERROR SUMMARY: 1 error; exit 1", "not measured"),
        ("true", "not measured"),
        (None, "not measured"),
    ],
)
def test_only_a_sanitizer_that_ran_and_found_nothing_is_clean(text, verdict, tmp_path, monkeypatch):
    program = tmp_path / "compute-sanitizer"
    program.write_text(f"#!/bin/sh\n{text}\n")
    program.chmod(0o755)
    plan = sanitizer_steps(tmp_path, monkeypatch, text and program)
    outcomes = {step.name: running.run(step, 60) for step in plan}
    found = [t.verdict for t in targets.targets(outcomes, False) if "clean" in t.target]
    assert found == [verdict] * 3


def timed(warm_s, peak_bytes=10**9):
    figures = {"cold_s": 9, "loading_s": 1, "repeatable": True, "peak_bytes": peak_bytes}
    return Outcome("passed", result=figures | {"warm_s": [warm_s / 2, warm_s, 9 * warm_s]})


def speeds(exact_s, fast_s, their_s, peak_bytes):
    return {
        "audio": Outcome("passed", result={"long": [1, 3600]}),
        "ours-exact-long": timed(exact_s),
        "ours-fast-long": timed(fast_s, peak_bytes),
        "speakrs-exact-long": timed(their_s),
    }


def verdicts(outcomes, simulated=False):
    return [target.verdict for target in targets.targets(outcomes, simulated)][1:5]


def test_targets_are_met_at_their_figures_and_missed_just_past_them():
    assert verdicts(speeds(0.6, 0.24, 1.2, 2 * 10**9)) == ["met"] * 4
    assert verdicts(speeds(0.601, 0.241, 1.2, 2 * 10**9 + 1)) == ["missed"] * 4


def test_the_simulator_and_unfinished_steps_meet_no_target():
    outcomes = speeds(0.1, 0.1, 1.0, 10**9)
    assert verdicts(outcomes, simulated=True) == ["not measured"] * 4
    outcomes["ours-exact-long"] = Outcome("timed out")
    assert verdicts(outcomes) == ["not measured", "not measured", "met", "not measured"]


def test_the_report_is_whole_after_every_step_whatever_its_outcome(tmp_path):
    workshop = steps.Workshop(tmp_path, tmp_path, rehearsal=False)
    names = [step.name for step in (*workshop.setup(), *workshop.checks())]
    written = report.Report(tmp_path, names, simulated=False)
    for name, outcome in speeds(0.5, 0.2, 1.5, 10**9).items():
        written.add(name, outcome)
    text = (tmp_path / "report.md").read_text()
    assert "| 0.500 s | 7,200x | 3.00x | 1.00 GB |" in text and "| tests | not run |" in text
    assert not written.passed
    for name in names:
        written.add(name, Outcome("failed", output=f"the fault of {name}"))
        assert f"    the fault of {name}\n" in (tmp_path / "report.md").read_text()
        assert json.loads((tmp_path / "report.json").read_text())["steps"][name]["output"]


@pytest.mark.parametrize("rehearsal", [False, True])
def test_steps_call_functions_that_exist_with_arguments_that_they_take(rehearsal, tmp_path):
    workshop = steps.Workshop(tmp_path, tmp_path, rehearsal)
    commands = [list(map(str, step.command)) for step in (*workshop.setup(), *workshop.checks())]
    calls = [command[-3:] for command in commands if command and command[-1].startswith("[")]
    assert {module for module, _, _ in calls} == {"gpu_checks.probes", "benchmarking.jobs"}
    for module, function, arguments in calls:
        inspect.signature(getattr(script(module), function)).bind(*json.loads(arguments))


def test_agreement_counts_a_file_that_only_one_tool_found_speech_in(tmp_path):
    def write(tool, *turns):
        lines = [f"SPEAKER {f} 1 {t} 10 <NA> <NA> {who} <NA> <NA>\n" for f, t, who in turns]
        (tmp_path / "exact-many" / f"{tool}.rttm").write_text("".join(lines))

    (tmp_path / "exact-many").mkdir()
    write("speakrs", (0, 0, "a"), (0, 10, "b"), (1, 0, "a"), (2, 0, "a"))
    write("ours", (0, 0, "x"), (0, 10, "x"), (1, 0, "y"), (3, 0, "x"))
    assert probes.agreement(tmp_path) == {
        "exact-many": {"der": 0.75, "without_confusion": 0.5, "speakers": {"ours": 3, "speakrs": 4}}
    }


def test_a_pack_loses_speakrs_and_then_is_refused_from_one_byte_over_the_limit(tmp_path):
    (tmp_path / "wheels").mkdir()
    soxr, speakrs = (tmp_path / "wheels" / f"{name}-1.whl" for name in ("soxr", "speakrs"))
    for path in (tmp_path / "tree", soxr, speakrs):
        path.write_bytes(bytes(500))
    parts = {"tree": [tmp_path / "tree", Path("deleted")], "wheels": [soxr, speakrs]}
    for limit_bytes, kept in ((1500, True), (1499, False), (1000, False)):
        pack.fit(parts, limit_bytes)
        assert (speakrs.exists(), soxr.exists()) == (kept, True)
    with pytest.raises(SystemExit, match="1 bytes too large"):
        pack.fit(parts, 999)


def test_only_the_steps_that_need_what_a_pack_leaves_out_are_absent(tmp_path):
    def absent():
        checks = steps.Workshop(tmp_path, tmp_path, rehearsal=True).checks()
        return {step.name for step in checks if not step.command}

    neither = absent()
    assert all(re.search("speakrs|agreement|cam", name) for name in neither)
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "speaker.onnx").touch()
    assert absent() == {name for name in neither if "cam" not in name} > {"speakrs-exact-long"}
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels" / "speakrs-0.7.0.whl").touch()
    assert not absent()


def test_the_probe_of_unaligned_reads_assembles_with_its_products_overlapping(tmp_path):
    for columns, shifted in probes.alignment.SHAPES:
        path = tmp_path / f"{columns}.ptx"
        path.write_text(probes.alignment.ptx(columns, shifted))
        assert not script("ptxas").assemble(path, "sm_90a").remarks


@pytest.mark.gpu("sm90", simulated=True)
def test_the_probe_of_unaligned_reads_stays_inside_shared_memory():
    assert len(probes.unaligned(2)["rows"]) == len(probes.alignment.SHAPES)
