"""Cards whose networks cost nothing: a voice is a square wave, and its amplitude says whose."""

import os
import threading
from functools import partial
from types import SimpleNamespace

import numpy as np

from speakrs_py import Pipeline
from speakrs_py.audio.windows import fits
from speakrs_py.errors import DeviceFaultError
from speakrs_py.scheduling.engine import SILENCE, Engine
from speakrs_py.scheduling.scheduler import Scheduler
from speakrs_py.speakers.community.method import Community1

RATE = 16_000
VOICES = 10
KILLER = 9  # the voice that `faulting_on_killers` cannot bear
PATIENCE_S = 30  # only a failing test waits so long
_PLDA = {  # puts the voices far apart
    "lda": np.eye(VOICES),
    "tr": 30 * np.eye(VOICES),
    "psi": np.full(VOICES, 900.0),
    **dict.fromkeys(("mean1", "mean2", "mu"), np.zeros(VOICES)),
}
MODELS = SimpleNamespace(names={}, speaker=SimpleNamespace(plda=_PLDA, size=VOICES, digest="fake"))

_FRAME_CENTRES = np.arange(589) * 270 + 495


def talk(*turns):
    """Samples from (voice, seconds) pairs. Voice 0 is silence."""
    levels = [
        np.full(round(seconds * RATE), voice / VOICES, np.float32) for voice, seconds in turns
    ]
    samples = np.concatenate(levels)
    samples[1::2] *= -1
    return samples


def hear(samples, starts_s):
    segmentation = np.zeros((len(starts_s), 589, 3), np.uint8)
    embeddings = np.full((len(starts_s), 3, VOICES), np.nan, np.float32)
    for window, start_s in enumerate(starts_s):
        voices = np.rint(np.abs(samples[start_s * RATE + _FRAME_CENTRES]) * VOICES)
        for local, voice in enumerate(np.unique(voices[voices > 0])[:3]):
            segmentation[window, :, local] = voices == voice
            embeddings[window, local] = np.arange(VOICES) == voice
    return segmentation, embeddings


def networks(batch):
    return hear(batch.samples(), batch.window_starts_s)


def voices_in(batch):
    return [round(float(np.abs(stretch.samples).max()) * VOICES) for stretch in batch.stretches]


def faulting_on_killers(batch):
    if KILLER in voices_in(batch):
        raise DeviceFaultError("illegal address")
    return networks(batch)


def dying_on_killers(batch):
    print("what a library prints")
    if KILLER in voices_in(batch):
        os._exit(7)
    return networks(batch)


class Gate:
    """Networks that hold every batch until `open` is set, and keep the batches that they got."""

    def __init__(self, then=networks):
        self.entered, self.open = threading.Semaphore(0), threading.Event()
        self.batches, self._then = [], then

    def __call__(self, batch):
        self.batches.append(batch)
        self.entered.release()
        assert self.open.wait(PATIENCE_S)
        return self._then(batch)

    def wait_for_a_batch(self):
        assert self.entered.acquire(timeout=PATIENCE_S)


def card(analyze=networks, name="cpu", backends=1, batch_windows=64, **parts):
    def checked(batch):
        assert fits(batch.windows, batch.seconds, batch_windows)
        return analyze(batch)

    return Engine(
        name, [SimpleNamespace(segment=checked, batch_windows=batch_windows)] * backends, **parts
    )


def restarting_card(analyze, name="cuda:0", starts=None, **options):
    """Its restarts stay in this process. Each start appends its name to `starts`."""
    if starts is not None:
        starts.append(name)
    restart = partial(restarting_card, analyze, name, starts)
    return card(analyze, name, restart=restart, **options)


class _AllAtOnce(Community1):
    def hear_windows(self, backend, batch):
        if backend is SILENCE:
            return super().hear_windows(backend, batch)
        return backend.segment(batch)  # a fake's gives the embeddings too


def fake_pipeline(*cards):
    return Pipeline(MODELS, _AllAtOnce(MODELS.speaker), Scheduler(lambda: cards or [card()]))


def as_bytes(result):
    return result.rttm().encode() + result.embeddings.tobytes()
