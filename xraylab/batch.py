"""A folder run: find the scans, inspect the new and changed ones, then write the tables and the report."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from helpers.evals.sheets import write_sheet
from helpers.imaging import SHIPPED_WEIGHTS
from helpers.imaging.finding import walk, why_not_a_scan
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.recipe import Recipe
from helpers.imaging.segmentation import Segmenter, shipped_segmenter
from helpers.imaging.writing import replacing
from xraylab.inspector import JOINT_COLUMNS, SCAN_COLUMNS, Inspector
from xraylab.ledger import STATE_FOLDER, Ledger, Row, digest
from xraylab.reports import worst_first, write_inspection_report

if TYPE_CHECKING:
    from xraylab.critic import Critic

TABLES = ("scans.csv", "joints.csv", "skipped.csv", "run.json", "report.html")
PACKAGES = ("xray-agent-labs", "torch", "numpy", "opencv-python-headless", "tifffile", "pillow")
GPU_WORKERS = 8


@dataclass(frozen=True)
class Summary:
    """`rows` has one entry per page, worst first. `remaining` files were left for lack of time."""

    rows: list[Row]
    inspected: int
    unchanged: int
    remaining: int
    skipped: dict[Path, str]

    @property
    def counts(self) -> Counter[str]:
        return Counter(row["verdict"] for row in self.rows)


def gather(
    paths: Sequence[Path], out: Path, allows: Callable[[Path], bool]
) -> tuple[dict[Path, Path], dict[Path, str]]:
    """The scans, each with its path below the folder given, and the other files, each with why it is skipped."""
    scans: dict[Path, Path] = {}
    skipped = {}
    for given in paths:
        if not given.exists():
            raise FileNotFoundError(f"There is no file or folder {given}.")
        base = given.resolve() if given.is_dir() else given.parent.resolve()
        for path in walk(base, out) if given.is_dir() else [base / given.name]:
            if path.parent == out and path.name in TABLES:
                continue
            if reason := (why_not_a_scan(path) if allows(path) else "a link that leads out of the data folder"):
                skipped[path] = reason
            else:
                scans.setdefault(path, path.relative_to(base))
    return scans, skipped


def write_tables(ledger: Ledger, paths: list[Path], summary: Summary, record: Row) -> None:
    out = ledger.out
    write_sheet(
        out / "scans.csv",
        SCAN_COLUMNS,
        ([row[c] for c in SCAN_COLUMNS] for e in ledger.entries(paths) for row in e.pages),
    )
    write_sheet(
        out / "joints.csv",
        JOINT_COLUMNS,
        ([row[c] for c in JOINT_COLUMNS] for e in ledger.entries(paths) for row in e.joints),
    )
    write_sheet(out / "skipped.csv", ["file", "reason"], ([str(path), why] for path, why in summary.skipped.items()))
    hashes = {entry.path: entry.sha256 for entry in ledger.entries(paths)}
    with replacing(out / "run.json") as temporary:
        temporary.write_text(json.dumps({**record, "input_sha256": hashes}, indent=1), encoding="ascii")
    write_inspection_report(ledger, summary.rows, summary.skipped, record)


def inspect_paths(
    paths: Sequence[Path],
    out: Path,
    recipe: Recipe,
    weights: Path = SHIPPED_WEIGHTS,
    *,
    critic: "Critic | None" = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    allows: Callable[[Path], bool] = lambda path: True,
    time_limit_s: float | None = None,
) -> Summary:
    """Inspect files and folders into `out`. Killed at any point, it goes on from there when run again."""
    deadline, out = time.monotonic() + (time_limit_s or float("inf")), out.resolve()
    scans, skipped = gather(paths, out, allows)
    if not scans:  # perhaps a share that is not mounted: the last run's tables must not be emptied
        raise FileNotFoundError(f"No TIFF, PNG, BMP or JPEG scan was found in {', '.join(map(str, paths))}.")
    if not (out / STATE_FOLDER).is_dir() and (theirs := [name for name in TABLES if (out / name).exists()]):
        raise FileExistsError(f"{out} holds a {theirs[0]} that is not from xraylab inspect. Choose another --out.")
    segmenter = shipped_segmenter() if weights == SHIPPED_WEIGHTS else Segmenter(weights)
    settings = {
        "recipe": recipe.model_dump(mode="json"),
        "weights_sha256": digest(weights),
        "critic": str(critic) if critic else None,
        "versions": {package: version(package) for package in PACKAGES},
    }
    (out / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / STATE_FOLDER / "lock").acquire(timeout=5 if time_limit_s else 600)
    except Timeout:
        raise TimeoutError(f"Another run is still writing to {out}. Try again when it has finished.") from None
    with lock:
        ledger, key = Ledger(out), json.dumps(settings)
        inspector = Inspector(Pipeline(segmentation_model=segmenter, recipe=recipe), ledger, key, critic)
        to_do = [path for path in scans if not ledger.is_current(path, key)]

        def inspect_in_time(path: Path) -> bool:
            if in_time := time.monotonic() < deadline:
                inspector.inspect(path, scans[path])
            return in_time

        # On a GPU, several threads read and write while the segmenter batches their views.
        pool, left = ThreadPoolExecutor(1 if segmenter.device.type == "cpu" else GPU_WORKERS), set(to_do)
        try:
            for path, done in zip(to_do, pool.map(inspect_in_time, to_do), strict=True):
                if done:
                    left.remove(path)
                    on_progress(len(to_do) - len(left), len(to_do))
        finally:
            pool.shutdown(cancel_futures=True)
        finished = [path for path in scans if path not in left]
        rows = sorted((row for entry in ledger.entries(finished) for row in entry.pages), key=worst_first)
        skipped |= dict.fromkeys(left, "not inspected yet: run again")
        summary = Summary(rows, len(to_do) - len(left), len(scans) - len(to_do), len(left), skipped)
        when = datetime.now(UTC).isoformat(timespec="seconds")
        write_tables(
            ledger,
            finished,
            summary,
            {"format_version": 1, "finished": when, "device": segmenter.device.type, **settings},
        )
    return summary
