"""The networks. Each has a file, which owns its weights, sizes, features and reference graphs."""

import os
from dataclasses import dataclass
from pathlib import Path

from speakrs_py._base.storage import write_atomically
from speakrs_py.errors import OutputError
from speakrs_py.models import campplus, locate, resnet
from speakrs_py.models.manifest import RESNET, SEGMENTATION
from speakrs_py.models.network import Network
from speakrs_py.models.other import OnnxModel
from speakrs_py.models.plda import PLDA_SHAPES
from speakrs_py.models.resnet import Resnet34
from speakrs_py.models.segmentation import Segmentation
from speakrs_py.models.speaker import SpeakerModel


@dataclass(frozen=True, eq=False)
class Models:
    """The networks of one pipeline. It pickles as paths."""

    segmentation: Segmentation
    speaker: SpeakerModel

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str] | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
    ) -> "Models":
        """From `folder`, or else from the hub. `speaker_model` is an ONNX file or a hub id."""
        if speaker_model is None:
            paths = locate.files(folder, [SEGMENTATION, RESNET, *PLDA_SHAPES])
            return cls(Segmentation(paths[SEGMENTATION]), Resnet34(paths))
        path = locate.speaker_model(speaker_model)
        speaker = campplus.recognize(path) or OnnxModel(path)
        return cls(Segmentation(locate.files(folder, [SEGMENTATION])[SEGMENTATION]), speaker)

    @property
    def boundaries(self) -> dict[str, Network]:
        """In order, each with the network that it is a part of."""
        networks: list[Network] = [self.speaker.features, self.segmentation, self.speaker]
        return {boundary: network for network in networks for boundary in network.graphs}

    @property
    def names(self) -> dict[str, str]:
        return {"segmentation": self.segmentation.name, "embedding": self.speaker.name}

    @property
    def files(self) -> dict[str, Path]:
        """By name in a model folder."""
        return self.segmentation.files | self.speaker.files

    def copy_to(self, folder: Path) -> list[Path]:
        """Fills a folder that `load` takes, and returns the copies."""
        try:
            for name, path in self.files.items():
                write_atomically(folder / name, path.read_bytes())
        except OSError as error:
            raise OutputError(f"{folder}: cannot be filled ({error.strerror})") from error
        return [folder / name for name in self.files]


def voice_threshold(name: str, digest: str) -> float | None:
    """The measured cosine from which a speaker is an enrolled voice, for a model that was stored.

    Clustering already takes a file of the ResNet34's name for community-1's, whatever it holds.
    """
    is_resnet = name.startswith(f"{RESNET}@")
    return resnet.VOICE_THRESHOLD if is_resnet else campplus.voice_threshold(name, digest)
