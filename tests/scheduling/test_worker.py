from functools import partial

import pytest
from support.fake_cards import (
    KILLER,
    RATE,
    as_bytes,
    card,
    dying_on_killers,
    fake_pipeline,
    faulting_on_killers,
    talk,
)

from speakrs_py.errors import DeviceFaultError, SpeakrsError
from speakrs_py.scheduling.engine import open_in_worker


def test_workers_give_the_same_bytes_and_a_recording_that_kills_two_is_reported(capfd):
    good = [talk((1, 40), (2, 50)), talk((3, 4))]
    restart = partial(open_in_worker, partial(card, dying_on_killers, "cuda:0"))
    with fake_pipeline(card(faulting_on_killers, "cuda:0", restart=restart)) as pipeline:
        before = [as_bytes(result) for _, result in pipeline.map(good, sample_rate=RATE)]
        with pytest.raises(
            DeviceFaultError, match=r"twice: the worker died: its process ended with status 7"
        ):
            pipeline(talk((KILLER, 3)), sample_rate=RATE)
        assert [as_bytes(result) for _, result in pipeline.map(good, sample_rate=RATE)] == before
    assert capfd.readouterr().out == ""


def test_a_card_that_fails_on_silence_does_not_open():
    with pytest.raises(SpeakrsError, match="unexpected TypeError"):
        open_in_worker(partial(card, abs))
