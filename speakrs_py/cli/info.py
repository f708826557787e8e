"""`speakrs-py info`"""

from contextlib import closing
from typing import TYPE_CHECKING

from speakrs_py.cli.common import Models, Precision, SpeakerModel
from speakrs_py.errors import DeviceError, ModelError

if TYPE_CHECKING:
    from speakrs_py.cuda.driver import Card
    from speakrs_py.validation.selection import Choice


def info(
    models: Models = None, speaker_model: SpeakerModel = None, precision: Precision = "auto"
) -> None:
    """Show the GPUs, and which kernels were selected on each and why."""
    from importlib.metadata import version

    from speakrs_py._base.storage import cache_folder
    from speakrs_py._base.threads import cores
    from speakrs_py.cuda import driver
    from speakrs_py.models import Models as Weights
    from speakrs_py.validation.selection import Selector

    print(f"speakrs-py {version('speakrs-py')}\ncache: {cache_folder()}\ncpu: {cores()} cores")
    try:
        cards = [driver.Card(ordinal) for ordinal in range(driver.device_count())]
    except DeviceError as error:
        print(f"No GPU can be used, so everything runs on the CPU: {error}")
        return
    print(f"driver: CUDA {driver.version_text(driver.driver_version())}")
    usable = [card for card in cards if _describe(card)]
    if len(cards) > 1:
        for card in cards:
            peers = [f"cuda:{c.ordinal}" for c in cards if c is not card and card.reaches(c)]
            print(
                f"cuda:{card.ordinal} reaches the memory of {', '.join(peers) or 'no other card'}"
            )
    if not usable:
        return
    try:
        weights = Weights.load(models, speaker_model)
    except ModelError as error:
        if models or speaker_model:
            raise
        print(f"No kernels can be selected without the models: {error}")
        return
    for card in usable:
        print(f"\nSelected on cuda:{card.ordinal}, for precision {precision}:", flush=True)
        with closing(Selector(card, weights)) as selector:
            for choice in selector.choices(precision):
                _explain(choice)


def _describe(card: "Card") -> bool:
    """Whether it can be used."""
    from speakrs_py.cuda.driver import Device

    major, minor = card.capability
    print(
        f"cuda:{card.ordinal}: {card.name}, compute capability {major}.{minor}, "
        f"{card.multiprocessors} multiprocessors, {card.total_bytes >> 20:,} MiB of memory"
    )
    try:
        with Device(card.ordinal) as device:
            print(f"  {device.free_bytes >> 20:,} MiB free; tiers {', '.join(card.tiers)}")
    except DeviceError as error:
        print(f"  cannot be used: {error}")
        return False
    return True


def _explain(choice: "Choice") -> None:
    from speakrs_py.validation.catalogue import label

    why = f"the {'fastest' if choice.tuned else 'first in order of preference'} that matches ONNX"
    print(
        f"  {choice.boundary:8} {choice.label:26} {why if choice.candidate else 'no kernel passes'}"
    )
    for candidate, error in choice.rejected:
        print(f"    not {label(candidate)}: {error}")
