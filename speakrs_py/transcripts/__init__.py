"""Who said what: reading transcripts, and giving each word its speaker."""

from speakrs_py.transcripts.labelling import NOBODY, Utterance, label
from speakrs_py.transcripts.reading import as_transcript, read_transcript
from speakrs_py.transcripts.words import Transcript, Word

__all__ = ["NOBODY", "Transcript", "Utterance", "Word", "as_transcript", "label", "read_transcript"]
