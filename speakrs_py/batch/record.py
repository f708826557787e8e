"""What an output folder remembers about one of its files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from speakrs_py.errors import OutputError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    """Written before its file, so it also lists the file that is about to be replaced.

    source: the recording's absolute path; None for a stream.
    audio, modified_ns: the recording's fingerprint; None for a stream.
    options: a digest of everything else that decides the result.
    output: the SHA-256 of the file.
    replaces: the SHA-256 of the file that lay there before, if one did.
    """

    source: str | None
    audio: str | None
    modified_ns: int | None
    options: str
    output: str = ""
    replaces: str | None = None

    def to_bytes(self) -> bytes:
        return json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if it is missing or damaged: its file then counts as someone else's."""
        try:
            fields = json.loads(path.read_bytes())
            version = fields.pop("version")
            if version == FORMAT_VERSION:
                return cls(**fields)
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            return None
        raise OutputError(
            f"its record has format version {version}, but this release reads {FORMAT_VERSION}. "
            "Upgrade speakrs-py, or pass --overwrite"
        )

    def same_work(self, other: Self) -> bool:
        return self.audio is not None and (self.audio, self.modified_ns, self.options) == (
            other.audio,
            other.modified_ns,
            other.options,
        )

    def same_recording(self, other: Self) -> bool:
        """It may have been edited, or moved, but not both."""
        return self.source is not None and (
            self.source == other.source or self.audio == other.audio
        )
