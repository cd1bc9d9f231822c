"""Where tools may read, and where they write."""

import difflib
import hashlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from helpers.imaging.finding import OUTPUT_FOLDER, walk
from helpers.imaging.reading import SCAN_SUFFIXES

SEARCHED_FILES = 20_000


@dataclass(frozen=True)
class Workspace:
    """Paths are taken from `root`. Outputs go to `out`, by default xraylab_out under it.

    Attributes:
        confined: Refuse any path that leads out of `root` and `out`, as one that a model chose might.
    """

    root: Path = Path()
    out: Path | None = None
    confined: bool = False

    @property
    def out_folder(self) -> Path:
        return self.out.resolve() if self.out else self.root.resolve() / OUTPUT_FOLDER

    def allows(self, path: Path) -> bool:
        real = path.resolve()
        return not self.confined or real.is_relative_to(self.root.resolve()) or real.is_relative_to(self.out_folder)

    def check(self, path: Path) -> Path:
        if not self.allows(path):
            raise PermissionError(f"{path.name} is outside the data folder. Use a path inside it.")
        return path

    def find(self, name: str | Path, folder: bool = False) -> Path:
        """The existing file, or folder, that `name` means."""
        path = self.check(self.root / name)
        if not path.exists():
            raise FileNotFoundError(f"No {'folder' if folder else 'file'} {name}.{self.suggest(path)}")
        if not (path.is_dir() if folder else path.is_file()):
            raise ValueError(f"{name} is not a {'folder' if folder else 'file'}.")
        return path

    def suggest(self, path: Path) -> str:
        near = self.root if self.confined or not path.parent.is_dir() else path.parent
        files = [p for p in islice(walk(near), SEARCHED_FILES) if p.suffix.lower() in SCAN_SUFFIXES]
        by_name = {p.name.lower(): p for p in reversed(files)}
        matches = [by_name[name] for name in difflib.get_close_matches(path.name.lower(), by_name, cutoff=0.7)]
        shown = [self.show(match) for match in matches if self.allows(match)]
        return f" Did you mean {' or '.join(shown)}?" if shown else ""

    def show(self, path: Path) -> str:
        """A path as a tool reports it, and as `find` takes it back."""
        real, root = path.resolve(), self.root.resolve()
        return (real.relative_to(root) if real.is_relative_to(root) else real).as_posix()

    def output_stem(self, source: Path) -> Path:
        """Where `source`'s outputs go, less their ending. Different scans never share it."""
        parent, out = source.resolve().parent, self.out_folder
        if parent.is_relative_to(self.root.resolve()):
            folder = out / parent.relative_to(self.root.resolve())
        else:
            folder = out / f"{parent.name}_{hashlib.sha256(bytes(parent)).hexdigest()[:6]}"
        source = source.resolve()
        twins = [
            p
            for p in parent.iterdir()
            if p.stem.casefold() == source.stem.casefold() and p.suffix.lower() in SCAN_SUFFIXES
        ]
        return self.check(folder / (source.name if len(twins) > 1 else source.stem))
