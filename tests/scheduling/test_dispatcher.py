"""Faults. Restarts stay in this process here; test_worker.py starts real ones."""

import itertools
import threading

import pytest
from support.fake_cards import (
    KILLER,
    PATIENCE_S,
    RATE,
    Gate,
    as_bytes,
    card,
    fake_pipeline,
    faulting_on_killers,
    networks,
    restarting_card,
    talk,
)

from speakrs_py.errors import DeviceError, DeviceFaultError, DeviceMemoryError

FILES = [(talk((1 + n % 5, 3), (7, 2 + 70 * (n % 3))), RATE) for n in range(9)]
POISON = talk((KILLER, 3)), RATE


@pytest.fixture(scope="module")
def undisturbed():
    with fake_pipeline() as pipeline:
        return [as_bytes(result) for _, result in pipeline.map(FILES)]


def mapped(cards, sources=FILES):
    with fake_pipeline(*cards) as pipeline:
        return [r if isinstance(r, Exception) else as_bytes(r) for _, r in pipeline.map(sources)]


def faulting_at(*turns):
    batches = itertools.count()

    def analyze(batch):
        if next(batches) in turns:
            raise DeviceFaultError("an ECC error")
        return networks(batch)

    return analyze


def fault(_=None):
    raise DeviceFaultError("fallen off the bus")


@pytest.mark.parametrize("turns", [(0,), (3,), (1, 2)])
def test_passing_faults_change_no_byte(turns, undisturbed, caplog):
    starts = []
    assert mapped([restarting_card(faulting_at(*turns), starts=starts)]) == undisturbed
    assert len(starts) == 1 + len(turns)
    assert caplog.text.count("an ECC error") == len(turns)


def full(_):
    raise DeviceMemoryError("out of memory")


@pytest.mark.parametrize(
    ("failure", "restart"),
    [(fault, fault), (fault, lambda: restarting_card(fault, "cuda:1")), (full, None)],
    ids=["gone", "always faults", "full"],
)
def test_a_broken_card_s_work_goes_to_the_other(failure, restart, undisturbed):
    broke = threading.Event()

    def patient(batch):
        assert broke.wait(PATIENCE_S)
        return networks(batch)

    def breaking(batch):
        broke.set()
        failure(batch)

    cards = [card(patient, "cuda:0"), card(breaking, "cuda:1", backends=2, restart=restart)]
    assert mapped(cards) == undisturbed


@pytest.mark.parametrize("count", [1, 2, 4])
def test_only_the_recording_that_kills_workers_is_reported(count, undisturbed):
    starts = []
    cards = [
        restarting_card(faulting_on_killers, f"cuda:{n}", starts, backends=2, batch_windows=256)
        for n in range(count)
    ]
    outcomes = mapped(cards, [*FILES[:4], POISON, *FILES[4:]])
    error = outcomes.pop(4)
    assert isinstance(error, DeviceFaultError)
    assert "twice: illegal address" in str(error)
    assert outcomes == undisturbed
    assert len(starts) - count <= (3 if count == 1 else 4)


def test_recordings_that_share_a_batch_with_a_killer_are_cleared(undisturbed):
    gate = Gate(faulting_on_killers)

    def sources():
        yield FILES[0]
        gate.wait_for_a_batch()
        yield from [FILES[3], POISON, *[FILES[6]] * 16]
        gate.open.set()

    outcomes = mapped([restarting_card(gate)], sources())
    assert len(gate.batches[1].stretches) > 2
    assert isinstance(outcomes.pop(2), DeviceFaultError)
    assert outcomes == [undisturbed[0], undisturbed[3], *[undisturbed[6]] * 16]


def test_with_no_card_left_every_recording_gets_the_reason():
    outcomes = mapped([card(fault, "cuda:0", restart=fault)])
    assert len(outcomes) == len(FILES)
    for outcome in outcomes:
        assert isinstance(outcome, DeviceError)
        assert "cuda:0 is out of use after a fault: fallen off the bus" in str(outcome)


def test_when_every_card_is_full_each_recording_says_so():
    outcomes = mapped([card(full, "cuda:0"), card(full, "cuda:1")])
    assert list(map(type, outcomes)) == [DeviceMemoryError] * len(FILES)


def test_a_faulted_card_is_closed_before_its_restart_and_only_once():
    events = []

    def restart():
        events.append("restart")
        return card(close=lambda: events.append("close the second"))

    mapped(
        [card(fault, backends=2, close=lambda: events.append("close the first"), restart=restart)]
    )
    assert events == ["close the first", "restart", "close the second"]
