"""One scan file to its mask, overlay and table rows."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image

from helpers.imaging.mask_files import save_masks
from helpers.imaging.measuring import Joint
from helpers.imaging.overlay import draw_overlay, shrink
from helpers.imaging.pipeline import Inspection, Pipeline
from helpers.imaging.reading import UnreadableError, count_pages, read_scan
from helpers.imaging.verdict import Status
from helpers.imaging.writing import is_replaceable, save_png
from xraylab.ledger import Entry, Ledger, Row, digest, stamp

if TYPE_CHECKING:
    from xraylab.critic import Critic

SCAN_COLUMNS = [
    "name",
    "image",
    "page",
    "verdict",
    "reason",
    "joints",
    "void_ratio",
    "worst_joint_void_ratio",
    "uncertainty",
    "critic",
    "assumptions",
]
JOINT_COLUMNS = [
    *("name", "image", "page", "joint_id", "x_px", "y_px", "area_px", "void_px", "void_ratio", "largest_void_px"),
    *("largest_void_ratio", "void_count", "lifted_px", "cut_by_frame", "area_um2", "largest_void_um2"),
]
THUMBNAIL_PX = 360


def joint_row(joint: Joint, um_per_px: float | None) -> Row:
    def in_um2(area_px: int) -> float | None:
        return round(area_px * um_per_px**2, 1) if um_per_px else None

    ratios = {"void_ratio": round(joint.void_ratio, 4), "largest_void_ratio": round(joint.largest_void_ratio, 4)}
    return {
        **asdict(joint),
        **ratios,
        "joint_id": joint.id,
        "area_um2": in_um2(joint.area_px),
        "largest_void_um2": in_um2(joint.largest_void_px),
    }


def side_by_side(normalized: np.ndarray, *overlays: np.ndarray) -> Image.Image:
    """A small copy of the scan, with overlays of it to its right."""
    small = [shrink(overlay, THUMBNAIL_PX) for overlay in overlays]
    grey = cv2.convertScaleAbs(cv2.resize(normalized, small[0].shape[1::-1], interpolation=cv2.INTER_AREA), alpha=255)
    return Image.fromarray(np.hstack([cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), *small]))


@dataclass(frozen=True)
class Inspector:
    pipeline: Pipeline
    ledger: Ledger
    settings: str
    critic: "Critic | None" = None

    def save_pictures(self, found: Inspection, name: str) -> None:
        overlay = draw_overlay(found.normalized, found.masks)
        mask_path, overlay_path = self.ledger.pictures(name)
        save_masks(found.masks, mask_path, found.doubts)
        save_png(overlay, overlay_path)
        side_by_side(found.normalized, overlay).save(self.ledger.thumbnail(name), quality=70)

    def remove_pictures(self, name: str) -> None:
        """A mask of a file's earlier content must not outlive its row."""
        self.ledger.thumbnail(name).unlink(missing_ok=True)
        for picture in self.ledger.pictures(name):
            if is_replaceable(picture):
                with suppress(PermissionError):  # open in a viewer: writing the new one will say so
                    picture.unlink()

    def measure_page(self, path: Path, row: Row) -> list[Row]:
        """Fill in `row`, and return the rows of its joints."""
        found = self.pipeline(read_scan(path, row["page"]))
        self.save_pictures(found, row["name"])
        verdict, row["critic"] = self.critic.review(found) if self.critic else (found.verdict, None)
        measurement, place = found.measurement, {key: row[key] for key in ("name", "image", "page")}
        row |= {"verdict": verdict.status, "reason": verdict.reason, "joints": len(measurement.joints)}
        row |= {"uncertainty": found.confidence.uncertainty, "assumptions": "; ".join(found.scan.assumptions)}
        if measurement.worst:
            row["void_ratio"] = round(measurement.void_px / measurement.chip_px, 4)
            row["worst_joint_void_ratio"] = round(measurement.worst.void_ratio, 4)
        return [place | joint_row(joint, self.pipeline.recipe.um_per_px) for joint in measurement.joints]

    def inspect(self, path: Path, relative: Path) -> None:
        """Record a file in the ledger. A bad file is an UNMEASURABLE row, and stops nothing."""
        entry, pages, problem = Entry(str(path), "", [], self.settings), 1, None
        try:
            # Taken before reading, so that a file that is still being copied counts as changed next time.
            entry.stamp, entry.sha256 = stamp(path), digest(path)
            pages = count_pages(path)
        except UnreadableError as error:
            problem = str(error)
        except OSError as error:
            problem, entry.settings = f"{path.name} cannot be opened ({error.strerror}).", ""
        earlier = self.ledger.get(path)
        for row in earlier.pages if earlier else []:
            self.remove_pictures(row["name"])
        for page, name in enumerate(self.ledger.claim(path, relative, pages), 1):
            row = dict.fromkeys(SCAN_COLUMNS) | {"name": name, "image": str(path), "page": page, "joints": 0}
            row |= {"verdict": Status.UNMEASURABLE, "reason": problem}
            try:
                entry.joints += [] if problem else self.measure_page(path, row)
            except (UnreadableError, OSError, MemoryError, RuntimeError, cv2.error) as error:
                row["reason"] = " ".join(str(error).split()) or "There was not enough memory."
                entry.settings = ""  # the cause may pass, as when a share drops out
            entry.pages.append(row)
        if self.critic and self.critic.down:
            entry.settings = ""
        self.ledger.put(entry)
