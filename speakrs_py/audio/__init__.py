"""Any recording in, 16 kHz mono out, a bounded piece at a time."""

from speakrs_py.audio.decoder import Track
from speakrs_py.audio.recording import Channel, Recording, check_channel, check_track, open_audio
from speakrs_py.audio.sources import Source

__all__ = ["Channel", "Recording", "Source", "Track", "check_channel", "check_track", "open_audio"]
