"""What an output folder remembers about one of its files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from speakrs_py.batch import fingerprints
from speakrs_py.errors import OutputError

FORMAT_VERSION = 1
STATE = ".speakrs-py"  # the folder that holds the records


def record_path(root: Path, name: str) -> Path:
    """For the result at `name` in the output folder `root`."""
    return root / STATE / "records" / fingerprints.of_text(name)[:32]


@dataclass(frozen=True)
class Record:
    """source: a digest of the recording's absolute path; None for a stream.
    audio, modified_ns: the recording's fingerprint; None for a stream.
    options: a digest of everything else that decides the result.
    output: the SHA-256 of the file.
    """

    source: str | None
    audio: str | None
    modified_ns: int | None
    options: str
    output: str = ""

    def to_bytes(self) -> bytes:
        return json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if it is missing or damaged: its file then counts as someone else's."""
        try:
            fields = json.loads(path.read_bytes())
            version = fields.pop("version")
            if version == FORMAT_VERSION:
                # Older records hold the path itself, and list a file that may be a user's edit.
                fields.pop("replaces", None)
                if fields["source"] and Path(fields["source"]).is_absolute():
                    fields["source"] = fingerprints.of_text(fields["source"])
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
