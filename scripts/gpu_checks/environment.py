"""A virtual environment with the working tree and the packed wheels, over this Python's packages.

usage: python -m gpu_checks.environment FOLDER WHEELS
"""

import site
import subprocess
import sys
import venv
from pathlib import Path

from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

from gpu_checks import ROOT


def create(folder: Path, wheels: list[Path]) -> None:
    venv.create(folder, clear=True, symlinks=True)
    # Not system_site_packages, which skips an environment that this Python is in. Files are read
    # in the order of their names, and the working tree's must come first.
    lines = [f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()]
    (next(folder.glob("lib/python*/site-packages")) / "zz_machine.pth").write_text("".join(lines))
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    pip += ["--ignore-installed", "--disable-pip-version-check", "--root-user-action=ignore"]
    # A rehearsal's Python need not be the one that was packed for, and has its own copies.
    foreign = [w for w in wheels if parse_wheel_filename(w.name)[3].isdisjoint(sys_tags())]
    for wheel in foreign:
        print(f"{wheel.name} is for another Python, and is left out.")
    subprocess.run([*pip, *(w for w in wheels if w not in foreign)], check=True)
    subprocess.run([*pip, "--no-build-isolation", "--editable", ROOT], check=True)


if __name__ == "__main__":
    create(Path(sys.argv[1]), sorted(Path(sys.argv[2]).glob("*.whl")))
