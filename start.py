"""Set up the course, then open it.

    python start.py          open lesson 00
    python start.py test     run every test, notebooks included (further arguments go to pytest)
    python start.py bundle   fill offline/ with the packages and the model, for laptops with no network

This file runs before anything is installed, so it uses only the standard library and syntax that old Pythons parse.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OFFLINE = ROOT / "offline"
LOG = ROOT / "xraylab_out" / "setup.log"
STAMP = VENV / "installed.txt"
FETCH_MODEL = "from helpers.agents.builtin.files import base_model_folder; print(base_model_folder())"


def step(command: list[str | Path], remedy: str) -> None:
    """Run a command with its output in the log. If it fails, stop with one line."""
    LOG.parent.mkdir(exist_ok=True)
    with LOG.open("ab") as log:
        if subprocess.call([str(part) for part in command], stdout=log, stderr=log, cwd=ROOT):
            sys.exit(f"{remedy} Details are in {LOG}")


def install() -> None:
    # A virtual environment stops working when its folder moves, so the path is part of what must match.
    listed = b"".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    wanted = hashlib.sha256(os.fsencode(ROOT) + listed).hexdigest()
    if PYTHON.exists() and STAMP.exists() and STAMP.read_text() == wanted:
        return
    print("Installing the packages into .venv. The first time takes a few minutes.", flush=True)
    step(
        [sys.executable, "-m", "venv", VENV],
        "Could not make .venv. Delete that folder if it exists; on Debian or Ubuntu, install python3-venv.",
    )
    source: list[str | Path] = []
    remedy = "Could not install the packages. Check the network and the free disk space, then run this again."
    if (OFFLINE / "packages").is_dir():
        source = ["--no-index", "--find-links", OFFLINE / "packages"]
        remedy = "offline/ does not fit this system or Python. Get a bundle that does, or delete it and go online."
    step([PYTHON, "-m", "pip", "install", *source, "-r", "requirements.txt"], remedy)
    STAMP.write_text(wanted)


def fetch_model() -> None:
    if (OFFLINE / "model").is_dir() and not (VENV / "smolvlm").is_dir():
        shutil.copytree(OFFLINE / "model", VENV / "smolvlm.partial", dirs_exist_ok=True)
        (VENV / "smolvlm.partial").rename(VENV / "smolvlm")
    print("Checking the built-in model. The first time downloads 0.5 GB.", flush=True)
    step(
        [PYTHON, "-c", FETCH_MODEL],
        "Could not download the built-in model. Check that huggingface.co is reachable, then run this again.",
    )


def bundle() -> None:
    print("Collecting the packages and the model in offline/.", flush=True)
    partial = OFFLINE / "packages.partial"
    pins = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if "==" in line]
    step(
        [PYTHON, "-m", "pip", "wheel", "--wheel-dir", partial, "setuptools>=77", *pins],
        "Could not download the packages. Check the network.",
    )
    model = subprocess.check_output([str(PYTHON), "-X", "utf8", "-c", FETCH_MODEL], encoding="utf-8").strip()
    shutil.copytree(model, OFFLINE / "model", dirs_exist_ok=True)
    shutil.rmtree(OFFLINE / "packages", ignore_errors=True)
    partial.rename(OFFLINE / "packages")
    print("Done. Copy this course folder, without .venv and .env, to laptops with the same system and Python version.")


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(
            f"This course needs Python 3.11 or later, and this is {sys.version.split()[0]}. Get it from python.org."
        )
    if arguments[:1] not in ([], ["test"], ["bundle"]):
        sys.exit("Use: python start.py, python start.py test or python start.py bundle")
    install()
    fetch_model()
    if arguments[:1] == ["bundle"]:
        bundle()
        return 0
    # The root is the whole course, so that a lesson's links to docs/ open.
    task = (
        ["pytest", *arguments[1:]]
        if arguments
        else ["jupyterlab", f"--ServerApp.root_dir={ROOT}", "notebooks/00_start_here.ipynb"]
    )
    path = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", "")])
    return subprocess.call([str(PYTHON), "-m", *task], cwd=ROOT, env={**os.environ, "PATH": path})


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to go on.")
