"""HTML reports. Each is one file with its pictures inside and no script, so it opens offline and can be sent on."""

import base64
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from helpers.imaging.verdict import Status
from helpers.imaging.writing import replacing
from xraylab.ledger import Ledger, Row

PICTURED_SCANS = 200
TEMPLATES = Environment(loader=PackageLoader("xraylab"), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
TEMPLATES.filters["percent"] = lambda share: "" if share is None else f"{share:.1%}"


def worst_first(row: Row) -> tuple[int, float]:
    return list(Status).index(row["verdict"]), -(row["worst_joint_void_ratio"] or 0)


def inline(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def render(template: str, path: Path, **values: Any) -> None:
    with replacing(path) as temporary:
        temporary.write_text(
            TEMPLATES.get_template(template).render(values), encoding="utf-8", errors="backslashreplace"
        )


def write_inspection_report(ledger: Ledger, rows: list[Row], skipped: dict[Path, str], record: Row) -> None:
    ratios = [row["worst_joint_void_ratio"] for row in rows if row["joints"]]
    thumbnails = {row["name"]: ledger.thumbnail(row["name"]) for row in rows[:PICTURED_SCANS]}
    counts = Counter(row["verdict"] for row in rows)
    render(
        "inspection.html",
        ledger.out / "report.html",
        counts={status: counts[status] for status in Status},
        histogram=np.histogram(ratios, bins=20, range=(0, 1))[0].tolist(),
        pictured=rows[:PICTURED_SCANS],
        pictures={name: inline(file.read_bytes()) for name, file in thumbnails.items() if file.exists()},
        listed=rows[PICTURED_SCANS:],
        skipped=[(path.name, reason) for path, reason in skipped.items()],
        record=record,
    )
