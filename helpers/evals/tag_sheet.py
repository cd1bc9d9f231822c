"""error_log.csv: written by the program, corrected by a person, and never overwritten where it was."""

from pathlib import Path

import pandas as pd

from helpers.evals.sheets import read_sheet, write_sheet
from helpers.imaging.pipeline import COMPONENTS

REQUIRED = ("image_id", "failure_mode", "root_cause_component", "notes")
UNTICKED = ("", "0", "0.0", "0,0", "false", "no", "n")


def read_rows(path: Path) -> list[dict[str, str]]:
    rows = read_sheet(path, REQUIRED)
    for row in rows:
        row.pop("number", None)
        # "Segmentation model" is our segmentation_model. Any other name is the person's own, and stays.
        typed = row["root_cause_component"].lower().replace(" ", "_").replace("post-", "post").replace("post_", "post")
        row["root_cause_component"] = typed if typed in COMPONENTS else row["root_cause_component"]
        row |= {component: str(int(row.get(component, "").lower() not in UNTICKED)) for component in COMPONENTS}
    return rows


def load_error_log(path: str | Path) -> pd.DataFrame:
    """Read a log, also one that a spreadsheet has saved. Columns and component names of your own are kept."""
    rows = read_rows(Path(path))
    log = pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*REQUIRED, *COMPONENTS])
    return log.astype(dict.fromkeys(COMPONENTS, int))


def save_error_log(log: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """Write `log`, keeping each row of the old file that a person changed or added. Returns what was written.

    A hidden copy of the automatic tags is what tells their rows from ours.
    """
    path = Path(path)
    automatic = path.with_name(f".{path.stem}.automatic.csv")
    ours = read_rows(automatic) if automatic.exists() else []
    untouched = {frozenset(item for item in row.items() if item[1]) for row in ours}
    old = read_rows(path) if path.exists() else []
    edited = [row for row in old if frozenset(item for item in row.items() if item[1]) not in untouched]
    kept_ids = {row["image_id"] for row in edited}
    rows = [*edited, *(row for row in log.to_dict("records") if row["image_id"] not in kept_ids)]
    columns = list(dict.fromkeys([*log.columns, *(old[0] if old else [])]))
    numbered = ([number, *(row.get(column, "") for column in columns)] for number, row in enumerate(rows, 1))
    write_sheet(path, ["number", *columns], numbered)
    write_sheet(automatic, list(log.columns), log.itertuples(index=False))
    return load_error_log(path)
