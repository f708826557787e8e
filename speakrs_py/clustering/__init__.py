"""From what the networks heard to who spoke when."""

from speakrs_py.clustering.count import SpeakerCount
from speakrs_py.clustering.diarize import assign
from speakrs_py.clustering.plda import Plda

__all__ = ["Plda", "SpeakerCount", "assign"]
