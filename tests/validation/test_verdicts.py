import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from speakrs_py import errors
from speakrs_py._base.cache import code_digest
from speakrs_py._base.storage import PACKAGE
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.validation import verdicts
from speakrs_py.validation.verdicts import Verdict, Verdicts

LSTM, RESNET = (next(c for c in CANDIDATES if c.boundary == b) for b in ("lstm", "resnet"))
PASSED = Verdict(None)
CARD = {"name": "A", "capability": (7, 5), "multiprocessors": 40, "may_be_shared": False}
WEIGHTS = {"segmentation": SimpleNamespace(digest="s"), "speaker": SimpleNamespace(digest="r")}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(verdicts, "driver_version", lambda: 12020)
    monkeypatch.setenv("SPEAKRS_PY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def opened(**changes):
    both = SimpleNamespace(**CARD | WEIGHTS | changes, tiers=("sm75",))
    return Verdicts(both, both)


@pytest.mark.parametrize(
    "error",
    [errors.KernelError, errors.DeviceFaultError, errors.ResidencyError, errors.ShapeError],
)
def test_a_failure_comes_back_with_its_type_and_reason(error):
    opened().put(LSTM, "speech", Verdict(error("why")))
    assert repr(opened().get(LSTM, "speech").error) == repr(error("why"))


@pytest.mark.parametrize(
    "error",
    [
        errors.DeviceMemoryError("no room"),
        errors.SpeakrsError("it did not end within 1 s"),
        errors.DeviceFaultError("cuStreamSynchronize failed with CUDA_ERROR_LAUNCH_TIMEOUT"),
    ],
)
def test_a_time_out_or_a_lack_of_memory_is_never_kept(error):
    opened().put(LSTM, "speech", Verdict(error))
    assert opened().get(LSTM, "speech") is None


@pytest.mark.parametrize(
    ("candidate", "change"),
    [
        (LSTM, {"name": "B"}),
        (LSTM, {"multiprocessors": 20}),
        (LSTM, {"may_be_shared": True}),
        (LSTM, {"segmentation": SimpleNamespace(digest="t")}),
        (RESNET, {"speaker": SimpleNamespace(digest="t")}),
    ],
)
def test_a_verdict_is_of_one_card_and_one_set_of_weights(candidate, change):
    opened().put(candidate, "speech", PASSED)
    assert opened().get(candidate, "speech") == PASSED
    assert opened(**change).get(candidate, "speech") is None


def test_a_verdict_is_of_one_candidate_precision_and_case():
    opened().put(LSTM, "speech", PASSED)
    for change in ({"name": "b"}, {"tier": "sm75"}, {"precision": "fp32"}, {"boundary": "dense"}):
        assert opened().get(replace(LSTM, **change), "speech") is None
    assert opened().get(LSTM, "from-fp16") is None


def test_a_verdict_is_of_one_driver(monkeypatch):
    opened().put(LSTM, "speech", PASSED)
    monkeypatch.setattr(verdicts, "driver_version", lambda: 12030)
    assert opened().get(LSTM, "speech") is None


def test_a_change_of_ptx_ends_a_verdict(monkeypatch, tmp_path):
    monkeypatch.setattr(verdicts, "ptx_path", lambda _, module: tmp_path / f"{module}.ptx")
    opened().put(LSTM, "speech", PASSED)
    assert opened().get(LSTM, "speech") == PASSED
    (tmp_path / "lstm.ptx").write_text("\n")
    assert opened().get(LSTM, "speech") is None


def test_a_change_of_any_module_ends_a_verdict(monkeypatch, tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "copy")
    (package / "moved" / "here").mkdir(parents=True)
    (package / "moved" / "here" / "judging.py").touch()
    monkeypatch.setattr(sys.modules[code_digest.__module__], "PACKAGE", package)
    monkeypatch.setattr(verdicts, "code_digest", code_digest.__wrapped__)
    for module in [package / "moved" / "here" / "judging.py", *package.glob("*/__init__.py")]:
        opened().put(LSTM, "speech", PASSED)
        assert opened().get(LSTM, "speech") == PASSED
        module.write_text("changed")
        assert opened().get(LSTM, "speech") is None


def test_a_damaged_entry_is_no_verdict(cache):
    opened().put(LSTM, "speech", Verdict(errors.KernelError("why")))
    (entry,) = (path for path in cache.rglob("*") if path.is_file())
    entry.write_bytes(entry.read_bytes()[:4] + b"{}")
    assert opened().get(LSTM, "speech") is None


def test_a_cache_that_cannot_be_written_is_no_error(cache):
    cache.write_text("a file, so that not even root can write under it")
    opened().put(LSTM, "speech", PASSED)
    assert opened().get(LSTM, "speech") is None


def test_writers_at_once_lose_nothing_and_readers_see_whole_verdicts():
    def write_and_read(number):
        own = opened()
        own.put(LSTM, f"case {number}", PASSED)
        own.put(LSTM, "speech", Verdict(errors.KernelError(str(number) * 1000)))
        return str(own.get(LSTM, "speech").error)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, range(8))) <= {str(n) * 1000 for n in range(8)}
    assert all(opened().get(LSTM, f"case {number}") == PASSED for number in range(8))
