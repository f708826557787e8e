"""Gathering what a GPU machine with no network needs beside the working tree."""

import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpu_checks import ROOT, SPEAKER_MODEL
from speakrs_py.models.locate import on_hub
from speakrs_py.models.manifest import SEGMENTATION
from speakrs_py.models.plda import PLDA_SHAPES

MIB = 1 << 20
# What the GPU machine is taken to have, as a PyTorch image for research does.
INSTALLED = {
    *("cuda-bindings", "filelock", "huggingface-hub", "hypothesis", "numpy", "onnx", "onnxruntime"),
    *(
        "packaging",
        "pandas",
        "pathspec",
        "pip",
        "pluggy",
        "pytest",
        "pyyaml",
        "rich",
        "safetensors",
    ),
    *("scikit-learn", "scipy", "sortedcontainers", "typer", "typing-extensions"),
}
# Its wheel alone is 28 MiB, and it only decodes what libsndfile cannot.
TOO_LARGE = {"av"}
# The peer, and what pip needs for an editable install.
ALSO_NEEDED = ("speakrs==0.7.0", "editables")


def needs() -> list[str]:
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, build = pyproject["project"], pyproject["build-system"]["requires"]
    scoring = project["optional-dependencies"]["score"]
    return [*project["dependencies"], *scoring, *build, *ALSO_NEEDED]


def download_wheels(requirements: list[str], folder: Path, python: str) -> None:
    """For x86-64 Linux, with all that they need in turn and the machine lacks."""
    machine = {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    machine |= {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    pip += ["--no-deps", "--only-binary=:all:", f"--python-version={python}", f"--dest={folder}"]
    pip += [f"--platform=manylinux_2_{glibc}_x86_64" for glibc in range(17, 29)]
    pip += ["--platform=manylinux2014_x86_64"]
    settled = INSTALLED | TOO_LARGE
    while True:
        lacking = {
            name: f"{name}{need.specifier}"
            for need in map(Requirement, requirements)
            if (name := canonicalize_name(need.name)) not in settled
            and (not need.marker or need.marker.evaluate(machine))
        }
        if not lacking:
            return
        if subprocess.run([*pip, *lacking.values()]).returncode:
            sys.exit(f"gpu_check: pip could not download {', '.join(lacking.values())}")
        settled |= lacking.keys()
        wheels = distributions(path=list(map(str, folder.glob("*.whl"))))
        requirements = [need for wheel in wheels for need in wheel.requires or []]


def working_tree() -> list[Path]:
    """The files that git tracks or would offer to."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return [ROOT / name for name in names.split("\0") if name]


def _size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


def fit(parts: dict[str, list[Path]], limit_bytes: int) -> None:
    """Only the comparison with speakrs can be done without."""
    everything = [path for paths in parts.values() for path in paths]
    for wheel in everything:
        if wheel.match("wheels/speakrs-*.whl") and _size(everything) > limit_bytes:
            wheel.unlink(missing_ok=True)
            print("Left out to fit: speakrs")
    sizes = {name: _size(paths) for name, paths in parts.items()}
    for name, size in sizes.items():
        print(f"{size / MIB:6.1f} MiB  {name}")
    total = sum(sizes.values())
    print(f"{total / MIB:6.1f} MiB  in all, of {limit_bytes // MIB}")
    if total > limit_bytes:
        sys.exit(f"gpu_check: the pack and the tree are {total - limit_bytes:,} bytes too large")


def pack(
    folder: Path, shared: Path, python: str, speaker_model: Path | None, limit_mib: int
) -> None:
    if speaker_model and not speaker_model.is_file():
        sys.exit(f"gpu_check: there is no speaker model at {speaker_model}")
    if not (shared / "speech" / "voices").is_dir():
        sys.exit(f"gpu_check: {shared} has no speech/voices: name the folder with --shared")
    parts = wheels, models, data = [folder / name for name in ("wheels", "models", "shared")]
    for part in parts:
        shutil.rmtree(part, ignore_errors=True)
        part.mkdir(parents=True)
    # Contents only: a read-only copy could not be replaced by the next pack.
    copies = {models / SEGMENTATION: on_hub(SEGMENTATION)}
    copies |= {models / name: shared / "models" / name for name in PLDA_SHAPES}
    copies |= {folder / SPEAKER_MODEL: speaker_model} if speaker_model else {}
    for source in (*shared.glob("golden/*"), *shared.glob("speech/**/*.*")):
        copies[data / source.relative_to(shared)] = source
    for target, source in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    download_wheels(needs(), wheels, python)
    print(f"Wheels for Python {python}:", *sorted(w.name.split("-")[0] for w in wheels.iterdir()))
    print("Left out for its size:", *sorted(TOO_LARGE))
    packed = {str(part): list(part.rglob("*")) for part in parts}
    fit({"working tree": working_tree(), **packed}, limit_mib * MIB)
