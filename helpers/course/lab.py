"""A lesson's working folder, and the one setting that points every lesson at your own scans."""

import os
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from helpers.imaging.finding import OUTPUT_FOLDER, find_scans
from helpers.imaging.labels import Case, check_folder
from helpers.imaging.reading import UnreadableError, read_scan

COURSE = Path(__file__).resolve().parents[2]
DATA = COURSE / "data"
FOLDER_SETTING = COURSE / OUTPUT_FOLDER / "my_folder.txt"


def start_lesson(name: str) -> None:
    """Work in xraylab_out/NAME, which git ignores, beside copies of the sample scans."""
    folder = COURSE / OUTPUT_FOLDER / name
    folder.mkdir(parents=True, exist_ok=True)
    for sample in DATA.glob("scan_*"):
        if not (folder / sample.name).exists():
            shutil.copyfile(sample, folder / sample.name)
    os.chdir(folder)
    print(f"Working in {OUTPUT_FOLDER}/{name}")


def use_folder(folder: str | Path) -> Path:
    """Remember `folder` for every lesson's "On your data" cell. A relative path starts at the course's top folder."""
    if any(character < " " for character in str(folder)):
        raise ValueError('A backslash in that path was read as an escape. Put r before the quotes: r"C:\\scans".')
    path = (COURSE / Path(folder).expanduser()).resolve()
    if not path.is_dir():
        raise FileNotFoundError(f"There is no folder {path}.")
    if not find_scans(path):
        raise ValueError(f"{path} holds no TIFF, PNG, BMP or JPEG scan.")
    FOLDER_SETTING.parent.mkdir(exist_ok=True)
    FOLDER_SETTING.write_text(str(folder), encoding="utf-8")
    return path


def my_folder() -> Path:
    """The folder set in lesson 10, or else the bundled samples."""
    saved = FOLDER_SETTING.read_text(encoding="utf-8") if FOLDER_SETTING.exists() else "data/samples"
    folder = (COURSE / Path(saved).expanduser()).resolve()
    if not folder.is_dir():
        raise FileNotFoundError(f"Your folder {saved} is not there now. Set it again at the top of lesson 10.")
    return folder


def readable_scans(folder: Path) -> Iterator[Path]:
    for path in find_scans(folder):
        try:
            read_scan(path)
        except UnreadableError as error:
            print(f"Passing over a file: {error}")
        else:
            yield path


def my_scans(count: int = 3) -> list[Path]:
    """The first readable single-page scans in your folder."""
    return list(islice(readable_scans(my_folder()), count))


def my_cases(count: int = 20) -> list[Case]:
    """The first labelled scans in your folder."""
    cases = list(islice(check_folder(my_folder()), count))
    if not cases:
        print("Your folder has no labels, so there is nothing to score against. Lesson 10 shows how to add some.")
    return cases
