"""A pytest plugin for tests that need a GPU. They are ordinary functions with a mark:

    @pytest.mark.gpu                                a simulated RTX 3060, or any real card
    @pytest.mark.gpu("sm90")                        a simulated H100, or a real card with its tier
    @pytest.mark.gpu("sm80,sm80")                   two cards
    @pytest.mark.gpu(resident_blocks=31)            options of scripts/gpusim: never a real card
    @pytest.mark.gpu(simulated=True)                never a real card
    @pytest.mark.gpu(alone=True)                    a process of its own, for a test that faults
    @each_tier                                      once for each value of the argument `tier`

All tests of one simulated machine run in one more pytest process, under scripts/gpusim, and are
reported here. With SPEAKRS_PY_TEST_GPU=real they run in this process, on the real card.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from platformdirs import user_cache_path

GPUSIM = Path(__file__).resolve().parents[2] / "scripts" / "gpusim"
SPEAKRS_PY = [sys.executable, "-c", "from speakrs_py.cli.main import app; app()"]
REAL = os.environ.get("SPEAKRS_PY_TEST_GPU") == "real"
TIER_OF_KIND = {"sm75": "sm75", "sm80": "sm80", "sm90": "sm90a"}

each_tier = pytest.mark.parametrize(
    "tier", [pytest.param(tier, marks=pytest.mark.gpu(kind)) for kind, tier in TIER_OF_KIND.items()]
)


@pytest.fixture
def device():
    """cuda:0, closed after the test."""
    from speakrs_py.cuda.driver import Device

    with Device() as opened:
        yield opened


@pytest.fixture(scope="session", autouse=True)
def shared_verdicts(private_cache, request, tmp_path_factory):
    """Simulated machines share one cache, kept between runs, so a kernel is qualified once.

    A test that tunes, or that wants a cold start, sets SPEAKRS_PY_CACHE to a folder of its own.
    """
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("gpu_reports"):
            build = Path(os.environ["LD_LIBRARY_PATH"].split(os.pathsep)[0]).name
            patch.setenv("SPEAKRS_PY_CACHE", str(user_cache_path("speakrs-py-tests") / build))
            # An injected failure is for the test, and must not become a kernel's verdict.
            if os.environ["GPUSIM_FAIL_LAUNCH"] or os.environ["GPUSIM_FAIL_ALLOC"]:
                qualify(request.getfixturevalue("standin"), os.environ["GPUSIM_GPU"])
                branch_cache(patch, tmp_path_factory.mktemp("cache"))
        yield


def qualify(models, kinds="sm80", *options):
    """Fills the cache on sound simulated cards, ahead of a command that injects failures."""
    command = [sys.executable, GPUSIM, "--gpu", kinds, *SPEAKRS_PY, "info", "--models", models]
    subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)


def branch_cache(monkeypatch, folder):
    """From here on, the cache has what it had, and what is written to it stays in `folder`."""
    cache = os.environ["SPEAKRS_PY_CACHE"]
    shutil.copytree(cache, folder, copy_function=os.symlink, dirs_exist_ok=True)
    monkeypatch.setenv("SPEAKRS_PY_CACHE", str(folder))


def pytest_addoption(parser):
    parser.addoption("--gpu-reports", type=int, help="the pipe of a simulated machine's process")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU; see tests/support/gpu.py")
    if pipe := config.getoption("gpu_reports"):
        config.pluginmanager.register(_Sender(config, pipe))
    elif not REAL and sys.platform == "linux" and shutil.which("g++"):
        config.pluginmanager.register(_Receiver())


def pytest_runtest_setup(item):
    if not item.get_closest_marker("gpu") or item.config.getoption("gpu_reports"):
        return
    if not REAL:
        pytest.skip("the simulator needs Linux and g++")
    from speakrs_py.cuda.driver import Card, device_count

    kinds, options = _marked(item)
    if options:
        pytest.skip("runs on the simulator only")
    if len(kinds) > device_count():
        pytest.skip(f"needs {len(kinds)} cards")
    for ordinal, kind in enumerate(kinds):
        if TIER_OF_KIND[kind] not in Card(ordinal).tiers:
            pytest.skip(f"needs a card with the {TIER_OF_KIND[kind]} tier")


def _marked(item):
    """The kinds of card and the options, from all its marks. The closest wins."""
    kinds, options = [], {}
    for mark in reversed(list(item.iter_markers("gpu"))):
        kinds = mark.args[0].split(",") if mark.args else kinds
        options |= mark.kwargs
    return kinds, options


def _machine(item):
    """The arguments of scripts/gpusim, and the test's name if it shares its process with none."""
    kinds, options = _marked(item)
    options.pop("simulated", None)
    owner = item.nodeid if options.pop("alone", False) else ""
    options["gpu"] = ",".join(kinds) or "sm80"
    return tuple(f"--{k.replace('_', '-')}={v}" for k, v in sorted(options.items())), owner


class _Sender:
    def __init__(self, config, pipe):
        self._config, self._pipe = config, pipe

    def pytest_runtest_logreport(self, report):
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        with os.fdopen(self._pipe, "w", closefd=False) as pipe:
            print(json.dumps(data), file=pipe)


class _Receiver:
    """Runs a machine's tests when the first of them is reached."""

    def __init__(self):
        self._reported = set()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        # Last, because pytest tears a test's fixtures down as the next one that runs here needs.
        items.sort(key=lambda item: bool(item.get_closest_marker("gpu")))

    def pytest_runtest_protocol(self, item):
        if not item.get_closest_marker("gpu"):
            return None
        if item.nodeid not in self._reported:
            marked = (i for i in item.session.items if i.get_closest_marker("gpu"))
            self._run(item.session, {i.nodeid: i for i in marked if _machine(i) == _machine(item)})
        return True

    def _run(self, session, items):
        config, (arguments, _) = session.config, _machine(next(iter(items.values())))
        reading, writing = os.pipe()
        command = [sys.executable, GPUSIM, *arguments, sys.executable, "-m", "pytest"]
        command += [f"--gpu-reports={writing}", f"--maxfail={config.getoption('maxfail') or 0}"]
        command += [f"--capture={config.getoption('capture')}", "-qq", "--no-summary", *items]
        quiet = None if config.getoption("capture") == "no" else subprocess.DEVNULL
        process = subprocess.Popen(command, cwd=config.rootpath, pass_fds=[writing], stdout=quiet)
        os.close(writing)
        with process, os.fdopen(reading) as lines:
            for data in map(json.loads, lines):
                self._log(
                    items, config.hook.pytest_report_from_serializable(config=config, data=data)
                )
        for item in items.values():
            if item.nodeid not in self._reported and not session.shouldfail:
                why = (
                    f"the simulated machine's pytest ended first, with status {process.returncode}"
                )
                report = pytest.TestReport(
                    item.nodeid, item.location, {}, "failed", why, "teardown"
                )
                self._log(items, report)

    def _log(self, items, report):
        item = items[report.nodeid]
        if report.skipped and isinstance(report.longrepr, list):
            report.longrepr = tuple(report.longrepr)
        if report.when == "setup":
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        item.ihook.pytest_runtest_logreport(report=report)
        if report.when == "teardown":
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
            self._reported.add(item.nodeid)
