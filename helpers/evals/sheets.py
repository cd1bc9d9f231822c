"""CSV files that people open, edit and save in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from helpers.imaging.recipe import read_text
from helpers.imaging.writing import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: object) -> object:
    """A spreadsheet would run a file name such as =cmd|... as a formula. An apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" '").startswith(FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell.lstrip(" '").startswith(FORMULA_STARTS) else cell


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Without the byte-order mark, Excel garbles names that are not ASCII.
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(as_text, columns))
        writer.writerows(map(as_text, row) for row in rows)


def read_sheet(path: Path, required: Sequence[str]) -> list[dict[str, str]]:
    """Rows by column name. Many locales save with semicolons, so the header says which separator is in use."""
    text = read_text(path)
    separator = max(",;\t", key=text.partition("\n")[0].count)
    header, *rows = list(csv.reader(io.StringIO(text), delimiter=separator)) or [[]]
    header = [name.strip().lower() if name.strip().lower() in required else from_text(name).strip() for name in header]
    if missing := [name for name in required if name not in header]:
        raise ValueError(f"{path.name} has no column {', '.join(missing)} in its first row. Put it back.")
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise ValueError(f"{path.name} has two columns of the same name. Rename one.")
    for number, row in enumerate(rows, 2):
        if any(cell.strip() for column, cell in enumerate(row) if not any(header[column : column + 1])):
            raise ValueError(f"{path.name}, row {number}, has text in a column with no name. Give that column one.")
    filled = (row + [""] * len(header) for row in rows if any(cell.strip() for cell in row))
    return [{name: from_text(cell).strip() for name, cell in zip(header, row, strict=False) if name} for row in filled]
