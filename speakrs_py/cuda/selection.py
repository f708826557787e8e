"""Which candidate runs each boundary."""

from speakrs_py.cuda.boundaries import BOUNDARIES, EMBEDDING, Stage
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.driver import Device
from speakrs_py.models import Models


def select(device: Device, models: Models, precision: str, allow_library: bool) -> dict[str, Stage]:
    """A stage for each boundary that the models have."""
    usable = [
        c for c in CANDIDATES if c.tier in device.tiers and precision in ("auto", c.precision)
    ]
    return {
        boundary: next(c for c in usable if c.boundary == boundary).stage(device, models)
        for boundary in BOUNDARIES
        if not (models.speaker_model and boundary in EMBEDDING)
    }
