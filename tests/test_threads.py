import builtins
import io
import os

import pytest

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
