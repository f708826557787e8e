"""Finding, fetching and reading the networks' weights."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from speakrs_py.errors import OutputError
from speakrs_py.models import files, locate
from speakrs_py.models.cache import sha256
from speakrs_py.models.manifest import RESNET, SEGMENTATION, hub_files
from speakrs_py.storage import write_atomically
from speakrs_py.weights import ResnetWeights, SegmentationWeights


@dataclass(frozen=True, eq=False)
class Models:
    """Model files, each read when first needed. It pickles as paths."""

    paths: dict[str, Path]  # by name in a model folder
    speaker_model: Path | None = None  # replaces the ResNet34 and the PLDA

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str] | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
    ) -> "Models":
        """From `folder`, or else from the hub. `speaker_model` is an ONNX file or a hub id."""
        custom = None if speaker_model is None else locate.speaker_model(speaker_model)
        names = [SEGMENTATION] if custom else list(hub_files())
        if folder is not None:
            return cls(locate.in_folder(Path(folder), names), custom)
        return cls({name: locate.on_hub(name) for name in names}, custom)

    def __reduce__(self) -> tuple[type, tuple]:
        return Models, (self.paths, self.speaker_model)

    @property
    def all_paths(self) -> list[Path]:
        return [*self.paths.values(), *filter(None, [self.speaker_model])]

    def copy_to(self, folder: Path) -> list[Path]:
        """Fills a folder that `load` takes, and returns the copies."""
        names = [*self.paths, *(path.name for path in self.all_paths[len(self.paths) :])]
        try:
            for name, path in zip(names, self.all_paths, strict=True):
                write_atomically(folder / name, path.read_bytes())
        except OSError as error:
            raise OutputError(f"{folder}: cannot be filled ({error.strerror})") from error
        return [folder / name for name in names]

    @cached_property
    def segmentation(self) -> SegmentationWeights:
        return files.read_segmentation(self.paths[SEGMENTATION])

    @cached_property
    def resnet(self) -> ResnetWeights | None:
        return None if self.speaker_model else files.read_resnet(self.paths[RESNET])

    @cached_property
    def plda(self) -> dict[str, np.ndarray] | None:
        return None if self.speaker_model else files.read_plda(self.paths)

    @cached_property
    def segmentation_digest(self) -> str:
        return files.file_sha256(self.paths[SEGMENTATION])

    @cached_property
    def speaker_digest(self) -> str:
        """The SHA-256 of the embedding model's file."""
        return files.file_sha256(self.speaker_model or self.paths[RESNET])

    @cached_property
    def digest(self) -> str:
        """Changes whenever any weight does."""
        plda = [files.file_sha256(self.paths[n]) for n in files.PLDA_SHAPES if n in self.paths]
        return sha256(self.segmentation_digest, self.speaker_digest, *plda)

    @property
    def names(self) -> dict[str, str]:
        """Each network's file name and the start of its SHA-256, wherever the files lie."""
        embedding = self.speaker_model.name if self.speaker_model else RESNET
        return {
            "segmentation": f"{SEGMENTATION}@{self.segmentation_digest[:12]}",
            "embedding": f"{embedding}@{self.speaker_digest[:12]}",
        }
