"""Drop-ins for pyannote.audio's and WhisperX's diarization."""
