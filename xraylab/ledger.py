"""What an output folder already holds: one small JSON file per scan, written after that scan's pictures."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain, count
from pathlib import Path
from threading import Lock
from typing import Any

from helpers.imaging.finding import page_name
from helpers.imaging.writing import is_replaceable, replacing

STATE_FOLDER = ".xraylab"
LONGEST_NAME_BYTES = 200  # leaves room for the endings within the usual limit of 255
Row = dict[str, Any]


@dataclass
class Entry:
    """One file's results. `settings` is empty if they are to be redone, as after a critic was down."""

    path: str
    sha256: str
    stamp: list[int]
    settings: str
    pages: list[Row] = field(default_factory=list)
    joints: list[Row] = field(default_factory=list)
    format_version: int = 1


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class Ledger:
    def __init__(self, out: Path) -> None:
        self.out, self.folder, self.naming = out, out / STATE_FOLDER, Lock()
        entries = filter(None, map(self.load, self.folder.glob("*.json")))
        self.owners = {page["name"].casefold(): entry.path for entry in entries for page in entry.pages}

    def file_for(self, key: str | Path, ending: str) -> Path:
        return self.folder / (hashlib.sha256(os.fsencode(key)).hexdigest()[:24] + ending)

    def thumbnail(self, name: str) -> Path:
        return self.file_for(name, ".jpg")

    def load(self, file: Path) -> Entry | None:
        try:
            return Entry(**json.loads(file.read_bytes()))
        except (FileNotFoundError, ValueError):  # a power cut can leave an empty file; that scan is redone
            return None

    def get(self, path: Path) -> Entry | None:
        return self.load(self.file_for(path, ".json"))

    def put(self, entry: Entry) -> None:
        with replacing(self.file_for(entry.path, ".json")) as temporary:
            temporary.write_text(json.dumps(asdict(entry)), encoding="ascii")

    def entries(self, paths: list[Path]) -> Iterator[Entry]:
        return filter(None, map(self.get, paths))

    def is_current(self, path: Path, settings: str) -> bool:
        """Whether the file, the settings and the outputs are as they were. A touched file is hashed to tell."""
        entry = self.get(path)
        if entry is None or entry.settings != settings:
            return False
        pictures = [
            file for page in entry.pages if page["uncertainty"] is not None for file in self.pictures(page["name"])
        ]
        try:
            return all(map(Path.exists, pictures)) and (entry.stamp == stamp(path) or entry.sha256 == digest(path))
        except OSError:
            return False

    def pictures(self, name: str) -> tuple[Path, Path]:
        return self.out / f"{name}_mask.png", self.out / f"{name}_overlay.png"

    def is_free(self, name: str, path: Path) -> bool:
        """No other scan has the name, and no file of the user's, such as a label, is in the way."""
        in_the_way = any(file.exists() and not is_replaceable(file) for file in self.pictures(name))
        owner = Path(self.owners.get(name.casefold(), path))
        return (owner == path or not owner.exists()) and not in_the_way

    def claim(self, path: Path, relative: Path, pages: int) -> list[str]:
        """Output names for a file's pages. The first file to ask keeps the plain name, in later runs too."""
        if len(os.fsencode(relative.name)) > LONGEST_NAME_BYTES:
            relative = relative.with_stem(relative.stem[: LONGEST_NAME_BYTES // 4])
        full = relative.as_posix()
        with self.naming:
            for stem in chain([relative.with_suffix("").as_posix(), full], (f"{full}_{n}" for n in count(2))):
                names = [page_name(stem, page, pages) for page in range(1, pages + 1)]
                if all(self.is_free(name, path) for name in names):
                    break
            self.owners |= dict.fromkeys(map(str.casefold, names), str(path))
        return names
