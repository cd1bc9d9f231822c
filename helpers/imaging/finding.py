"""Which files in a folder are scans, and what to call their outputs."""

import os
from collections.abc import Iterator
from pathlib import Path

from helpers.imaging.reading import SCAN_SUFFIXES
from helpers.imaging.writing import our_marks

OUTPUT_FOLDER = "xraylab_out"


def walk(folder: Path, leave_out: Path | None = None) -> Iterator[Path]:
    """Every file under `folder` in name order, and each subfolder that cannot be entered or is a link."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        path = folder / entry.name
        if not entry.is_dir(follow_symlinks=False):
            yield path
        elif not (entry.name.startswith(".") or entry.name == OUTPUT_FOLDER or path.resolve() == leave_out):
            yield from walk(path, leave_out)


def named_as_mask(path: Path) -> bool:
    beside_images = path.parent.name == "masks" and path.parent.with_name("images").is_dir()
    return path.suffix.lower() == ".png" and (beside_images or path.stem.lower().endswith("_mask"))


def why_not_a_scan(path: Path) -> str | None:
    if path.is_dir():
        return "a linked or locked folder: give it as a path of its own"
    if path.name.startswith("._"):
        return "macOS metadata"
    if path.suffix.lower() not in SCAN_SUFFIXES:
        return "not a TIFF, PNG, BMP or JPEG file"
    if path.exists() and not path.is_file():
        return "not a regular file"
    if path.suffix.lower() != ".png":
        return None
    if our_marks(path):
        return "an output of xraylab"
    return "a mask" if named_as_mask(path) else None


def find_scans(folder: Path) -> list[Path]:
    return [path for path in walk(folder) if not why_not_a_scan(path)]


def page_name(name: str, page: int, pages: int) -> str:
    return name if pages == 1 else f"{name}_page{page}"
