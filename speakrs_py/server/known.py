"""Speakers as OpenAI names them: after a reference that came with the request, or by letter."""

import base64
import io
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, product
from string import ascii_uppercase

from speakrs_py.errors import UsageError
from speakrs_py.result import Diarization
from speakrs_py.server.service import Visit
from speakrs_py.voices import Voices

MOST_KNOWN = 12
_LONGEST_REFERENCE_S = 60


class KnownSpeakers:
    """Those of the request, or else the server's enrolled voices."""

    def __init__(self, names: Sequence[str], references: Sequence[str], visit: Visit) -> None:
        if len(names) != len(references) or not all(map(str.strip, names)):
            raise UsageError("known_speaker_names needs a name for each known_speaker_references")
        service = visit.service
        self._voices = service.voices
        self._names = {name: name for name in self._voices.names} if self._voices else {}
        if not names:
            return
        # `Voices` tidies names and logs them, so it gets stand-ins.
        stand_ins = {name: f"known speaker {names.index(name)}" for name in names}
        self._names = {stand_in: name for name, stand_in in stand_ins.items()}
        heard = [_heard(number, url, visit) for number, url in enumerate(references)]
        with tempfile.TemporaryDirectory() as folder:
            self._voices = Voices(folder, service.voice_threshold)
            for name, result in zip(names, heard, strict=True):
                self._voices.enroll(stand_ins[name], result)
        self._voices.check(service.pipeline.models.speaker.digest)

    def name(self, result: Diarization) -> Diarization:
        result = self._voices.name(result) if self._voices else result
        letters = ("".join(word) for n in count(1) for word in product(ascii_uppercase, repeat=n))
        free = (letter for letter in letters if letter not in self._names.values())
        return result.rename({s: self._names.get(s) or next(free) for s in result.speakers})


def _heard(number: int, url: str, visit: Visit) -> Diarization:
    label = f"known_speaker_references[{number}]"
    audio = io.BytesIO(_decoded(url, label))
    return visit.diarize(audio, label, num_speakers=1, longest_s=_LONGEST_REFERENCE_S)


def _decoded(url: str, label: str) -> bytes:
    if head := re.match(r"data:[^,]*;base64,", url, re.IGNORECASE):
        with suppress(ValueError):
            return base64.b64decode(url[head.end() :])
    raise UsageError(f"{label} must be a data URL, such as data:audio/wav;base64,UklGR...")
