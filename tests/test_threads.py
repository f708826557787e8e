import builtins
import io
import os
import threading

import pytest
from support.fake_cards import PATIENCE_S

from speakrs_py._base import threads


@pytest.fixture(autouse=True)
def host_of_64_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(threads, "_granted", threads._granted.__wrapped__)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def limit(monkeypatch, quota):
    path, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os.path, "exists", lambda name: name == path or exists(name))
    monkeypatch.setattr(
        builtins, "open", lambda *a, **k: io.StringIO(quota) if a[0] == path else opened(*a, **k)
    )


@pytest.mark.parametrize(("quota", "cores"), [("max", 64), ("200000", 2), ("50000", 1)])
def test_a_container_s_quota_limits_the_cores(monkeypatch, quota, cores):
    limit(monkeypatch, f"{quota} 100000\n")
    assert threads.cores() == cores


@pytest.mark.parametrize(
    ("value", "cores"), [("3", 3), ("4,2", 4), ("99", 8), ("0", 8), ("", 8), ("many", 8)]
)
def test_omp_num_threads_limits_the_cores(monkeypatch, value, cores):
    limit(monkeypatch, "800000 100000\n")
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert threads.cores() == cores


def test_a_crew_runs_tasks_side_by_side_and_again_after_its_threads_have_gone():
    crew, together = threads.Crew("test"), threading.Barrier(4)
    for _ in range(2):
        for _ in range(3):
            crew.run(together.wait, PATIENCE_S)
        together.wait(PATIENCE_S)
        working = [thread for thread in threads.running() if thread.name == "speakrs-test"]
        threads.join(working, PATIENCE_S)
        assert not any(thread.is_alive() for thread in working)
