"""From the networks to who spoke when: the methods, and the counts and channels around them."""

from speakrs_py.speakers.count import SpeakerCount

__all__ = ["SpeakerCount"]
