"""The default models' files, as `models/manifest.toml` lists them."""

import tomllib
from functools import cache
from typing import NamedTuple

from speakrs_py._base.storage import shipped

SEGMENTATION = "segmentation-3.0.onnx"
RESNET = "wespeaker-multimask-tail.safetensors"


class HubFile(NamedTuple):
    repository: str
    revision: str
    path: str


@cache
def hub_files() -> dict[str, HubFile]:
    """By name in a model folder."""
    parts = tomllib.loads(shipped("models/manifest.toml").read_text(encoding="utf-8"))
    return {
        name: HubFile(part["repository"], part["revision"], path)
        for part in parts.values()
        for name, path in part["files"].items()
    }
