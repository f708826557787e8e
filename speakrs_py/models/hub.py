"""Model files from the Hugging Face hub, kept in its cache.

Each file that passes its checks is recorded with its checksum, so a warm start neither imports the
hub's client nor sends a request, and still notices damage.
"""

import contextlib
import json
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from speakrs_py._base.cache import recall, remember
from speakrs_py.errors import ModelError
from speakrs_py.models.manifest import HubFile
from speakrs_py.models.tensors import file_sha256, first_line

log = logging.getLogger(__name__)

_CACHE_SETTINGS = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME")
_NO_TELEMETRY = "HF_HUB_DISABLE_TELEMETRY"
_client_lock = threading.Lock()


def fetch(file: HubFile, check: Callable[[Path], object], way_out: str) -> Path:
    """A sound local copy. An empty `file.path` means the repository's only ONNX file.

    `check` raises ModelError for a file that is not the model; `way_out` ends any error's message.
    """
    key = repr(("hub file 1", *file, *map(os.environ.get, _CACHE_SETTINGS)))
    path, checksum = json.loads(recall(key) or "[null, null]")
    with contextlib.suppress(ModelError):
        if path and file_sha256(Path(path)) == checksum:
            return Path(path)

    name = f"{file.repository}/{file.path}".rstrip("/")
    try:
        with without_telemetry():
            file = file._replace(path=file.path or _only_onnx_file(file))
            copy = _sound_copy(file, check, checksum)
    except Exception as error:  # the client's versions raise the errors of different HTTP libraries
        raise ModelError(f"{name}: cannot be fetched ({root_cause(error)}). {way_out}") from error
    remember(key, json.dumps([str(copy.absolute()), file_sha256(copy)]).encode())
    return copy


def _sound_copy(file: HubFile, check: Callable[[Path], object], recorded: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(file.repository, file.path, revision=file.revision)
    if isinstance(cached, str):
        if _is_sound(Path(cached), check, recorded):
            return Path(cached)
        log.warning("%s is damaged; fetching it again", cached)
    path = hf_hub_download(
        file.repository, file.path, revision=file.revision, token=False, force_download=bool(cached)
    )
    if not _is_sound(Path(path), check, None):
        raise ModelError("what arrived is damaged or is not this model")
    return Path(path)


def _is_sound(path: Path, check: Callable[[Path], object], recorded: str | None) -> bool:
    # The hub's cache links to a large file by its SHA-256, where the system has links.
    blob = path.readlink().name if path.is_symlink() else ""
    expected = blob if re.fullmatch("[0-9a-f]{64}", blob) else recorded
    try:
        check(path)
        return expected in (None, file_sha256(path))
    except ModelError:
        return False


def _only_onnx_file(file: HubFile) -> str:
    from huggingface_hub import HfApi, constants, try_to_load_from_cache

    folder = Path(constants.HF_HUB_CACHE, f"models--{file.repository.replace('/', '--')}")
    cached = {"/".join(p.relative_to(folder).parts[2:]) for p in folder.glob("snapshots/**/*.onnx")}
    names = [
        n for n in cached if try_to_load_from_cache(file.repository, n, revision=file.revision)
    ]
    if len(names) != 1:
        listed = HfApi().list_repo_files(file.repository, revision=file.revision, token=False)
        names = [name for name in listed if name.endswith(".onnx")]
    if not names:
        raise ModelError("the repository has no ONNX file")
    if len(names) > 1:
        raise ModelError(f"name one of {', '.join(names)} as {file.repository}:FILE")
    return names[0]


def root_cause(error: BaseException) -> str:
    """The client wraps what happened in advice of its own."""
    while error.__cause__ and not isinstance(error, ModelError):
        error = error.__cause__
    return first_line(error).partition(". ")[0]


@contextlib.contextmanager
def without_telemetry() -> Iterator[None]:
    """Other users of the client keep their setting."""
    from huggingface_hub import constants

    with _client_lock, contextlib.ExitStack() as undo:
        undo.callback(setattr, constants, _NO_TELEMETRY, getattr(constants, _NO_TELEMETRY))
        setattr(constants, _NO_TELEMETRY, True)
        yield
