"""Where each model file is: in the user's folder, or in the hub's cache."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from speakrs_py.errors import ModelError
from speakrs_py.models import hub
from speakrs_py.models.manifest import RESNET, SEGMENTATION, HubFile, hub_files
from speakrs_py.models.plda import read_plda_part
from speakrs_py.models.resnet import read_resnet
from speakrs_py.models.segmentation import Segmentation
from speakrs_py.models.tensors import file_sha256

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?(?::(.+\.onnx))?")


def files(folder: str | os.PathLike[str] | None, names: Iterable[str]) -> dict[str, Path]:
    return {n: on_hub(n) for n in names} if folder is None else in_folder(Path(folder), names)


def on_hub(name: str) -> Path:
    """One of the default models' files."""
    readers: dict[str, Callable[[Path], object]] = {
        SEGMENTATION: lambda path: Segmentation(path).weights,
        RESNET: read_resnet,
    }
    way_out = "Try again, or pass --models DIR, a folder that `speakrs-py models DIR` filled"
    if name != SEGMENTATION:
        way_out += ", or another embedding model as --speaker-model"
    way_out += ". See docs/guide/models.md"
    return hub.fetch(hub_files()[name], readers.get(name, read_plda_part), way_out)


def in_folder(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    paths = {name: folder.expanduser().absolute() / name for name in names}
    missing = [name for name, path in paths.items() if not os.path.isfile(path)]  # noqa: PTH113
    if missing:
        cause = (
            f"has no {', '.join(missing)}" if folder.expanduser().is_dir() else "is not a folder"
        )
        raise ModelError(f"--models {folder} {cause}. `speakrs-py models DIR` fills one")
    return paths


def speaker_model(source: str | os.PathLike[str]) -> Path:
    """An ONNX file, or `owner/name[@revision][:file.onnx]` on the hub."""
    path = Path(source).expanduser()
    if path.is_file():
        return path.absolute()
    match = _HUB_ID.fullmatch(source) if isinstance(source, str) else None
    # A mistyped path is not sent to the hub.
    if not match or match[1].lower().endswith(".onnx") or path.exists():
        raise ModelError(f"{source}: no such file. --speaker-model takes an ONNX file or a hub id")
    way_out = "Try again, or download the ONNX file and pass it as --speaker-model"
    file = HubFile(match[1], match[2] or "main", match[3] or "")
    return hub.fetch(file, file_sha256, way_out)
