"""Device strings, with the driver and the engine replaced. test_on_gpus.py has the real ones."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from support.command import write_tiny_speaker_model

from speakrs_py import Pipeline
from speakrs_py.errors import DeviceError, DeviceMemoryError, NoDeviceError, UsageError


@pytest.fixture
def machine(monkeypatch):
    """Three cards, unless `cards` is changed to another number or to an error."""
    machine = SimpleNamespace(cards=3, full=(), options=[], closed=[])

    def device_count():
        if isinstance(machine.cards, Exception):
            raise machine.cards
        return machine.cards

    @contextmanager
    def device(ordinal):
        opened = SimpleNamespace(ordinal=ordinal, close=lambda: machine.closed.append(ordinal))
        if ordinal in machine.full:
            raise DeviceMemoryError("the card is full")
        yield opened

    def backends(device, stages, precision, max_memory):
        machine.options.append(stages | {"precision": precision, "max_memory": max_memory})
        return [SimpleNamespace(batch_windows=64)]

    monkeypatch.setattr("speakrs_py.scheduling.devices.device_count", device_count)
    monkeypatch.setattr("speakrs_py.scheduling.head_start.opened", device)
    monkeypatch.setattr("speakrs_py.validation.selection.selecting", lambda *_, **options: options)
    monkeypatch.setattr("speakrs_py.cuda.memory.open_backends", backends)
    return machine


def devices(*arguments, **options):
    with Pipeline.from_pretrained(*arguments, **options) as pipeline:
        return pipeline.devices


@pytest.mark.parametrize(
    ("device", "ordinals"),
    [
        ("auto", [0]),
        ("cuda", [0]),
        ("cuda:2", [2]),
        ("cuda:2,0,2", [2, 0]),
        ("cuda:all", [0, 1, 2]),
    ],
)
def test_a_device_string_opens_its_cards_and_closes_them(
    machine, standin, device, ordinals, caplog
):
    opened = devices(standin, device=device, precision="fp32", max_gpu_memory=2**30)
    assert opened == [f"cuda:{ordinal}" for ordinal in ordinals]
    assert sorted(machine.closed) == sorted(ordinals)
    options = {"precision": "fp32", "allow_library": device == "auto", "max_memory": 2**30}
    assert machine.options == [options] * len(ordinals)
    assert not caplog.records


def test_auto_is_silent_with_no_gpu_and_cuda_fails_with_the_reason(machine, standin, caplog):
    machine.cards = NoDeviceError("no driver")
    assert devices(standin) == ["cpu"]
    assert not caplog.records
    with pytest.raises(NoDeviceError, match="no driver"):
        devices(standin, device="cuda")


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [({"cards": DeviceError("needs driver 535")}, "driver 535"), ({"full": [0]}, "is full")],
)
def test_auto_says_once_why_it_leaves_a_gpu_unused(machine, standin, caplog, trouble, reason):
    vars(machine).update(trouble)
    assert devices(standin) == ["cpu"]
    [message] = caplog.messages
    assert reason in message
    with pytest.raises(DeviceError, match=reason):
        devices(standin, device="cuda")


def test_cpu_never_asks_the_driver(machine, standin):
    machine.cards = AssertionError()
    assert devices(standin, device="cpu") == ["cpu"]


def test_a_card_that_does_not_open_closes_the_others(machine, standin):
    machine.full = [2]
    with pytest.raises(DeviceMemoryError):
        devices(standin, device="cuda:all")
    assert sorted(machine.closed) == [0, 1]


def test_a_missing_card_is_named_before_any_opens(machine, standin):
    with pytest.raises(DeviceError, match="no cuda:3"):
        devices(standin, device="cuda:0,3")
    assert not machine.options


def test_a_custom_speaker_model_gets_one_notice_for_all_cards(machine, standin, tmp_path, caplog):
    devices(standin, write_tiny_speaker_model(tmp_path / "tiny.onnx"), device="cuda:all")
    [message] = caplog.messages
    assert "tiny.onnx has no GPU kernels" in message


@pytest.mark.parametrize(
    "options",
    [
        *({"device": device} for device in ("gpu", "cuda:", "cuda:-1", "cuda:0,", "cpu:0", "")),
        {"mode": "turbo"},
        {"precision": "fp8"},
        {"max_gpu_memory": 0},
        {"max_gpu_memory": "4GB"},
    ],
)
def test_bad_options_are_refused_before_any_model_loads(tmp_path, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Pipeline.from_pretrained(tmp_path / "no such folder", **options)


def test_variables_give_the_defaults_and_arguments_win(machine, standin, campplus, monkeypatch):
    for name, value in {"MODELS": standin, "SPEAKER_MODEL": campplus, "DEVICE": "cuda:1"}.items():
        monkeypatch.setenv(f"SPEAKRS_PY_{name}", str(value))
    with Pipeline.from_pretrained() as pipeline:
        assert pipeline.devices == ["cuda:1"]
        assert pipeline.models.segmentation.path.parent == standin
        assert pipeline.models.speaker.path == campplus
    assert devices(device="auto") == ["cuda:0"]
