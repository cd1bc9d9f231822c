"""Void masks that are wrong in a known way, for training and measuring a critic."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from helpers.evals.metrics import iou
from helpers.imaging.masks import Masks
from helpers.imaging.simulator import simulate_scan

FLAWS = ("good", "missed", "false", "misplaced")
BAD_IOU = 0.5


def miss_voids(masks: Masks, rng: np.random.Generator, share: float) -> np.ndarray:
    """Drop whole voids, in random order, until `share` of the void area is gone."""
    _, regions = cv2.connectedComponents(masks.void.astype(np.uint8))
    areas = np.bincount(regions.ravel())
    order = 1 + rng.permutation(len(areas) - 1)
    dropped = order[: 1 + np.searchsorted(np.cumsum(areas[order]), share * areas[1:].sum())]
    return masks.void & ~np.isin(regions, dropped)


def invent_voids(masks: Masks, rng: np.random.Generator, share: float) -> np.ndarray:
    """Mark blobs of sound solder, or of bare board, until `share` of the marked area is false."""
    allowed = masks.chip if rng.random() < 0.6 else ~masks.chip
    rows, columns = np.nonzero(allowed & ~masks.void)
    marked, wanted_px = masks.void.astype(np.uint8), masks.void.sum() / (1 - share)
    radius_px = np.sqrt(masks.chip.sum()) * rng.uniform(0.05, 0.2)
    for spot in rng.integers(len(rows), size=60) if len(rows) else ():
        axes = [max(1, round(radius_px * rng.uniform(0.6, 1.3))) for _ in range(2)]
        cv2.ellipse(marked, (int(columns[spot]), int(rows[spot])), axes, rng.uniform(0, 180), 0, 360, (1,), -1)
        marked &= allowed | masks.void
        if marked.sum() >= wanted_px:
            break
    return marked > 0


def displace_voids(masks: Masks, rng: np.random.Generator, share: float) -> np.ndarray:
    """Slide all voids one way until they have lost `share` of their overlap with the truth."""
    angle, void = rng.uniform(0, 2 * np.pi), masks.void
    for distance_px in np.geomspace(0.004, 0.4, 25) * len(void):
        moved = np.roll(void, (round(distance_px * np.sin(angle)), round(distance_px * np.cos(angle))), (0, 1))
        if iou(moved, void) <= 1 - share:
            break
    return moved


def spoil(masks: Masks, flaw: str, rng: np.random.Generator, share: float | None = None) -> Masks:
    """Return `masks` with one of `FLAWS`. `share` is roughly one minus the void IoU left; by default 0.55 to 0.95."""
    if flaw == "good":
        return masks
    change = {"missed": miss_voids, "false": invent_voids, "misplaced": displace_voids}[flaw]
    return replace(masks, void=change(masks, rng, rng.uniform(0.55, 0.95) if share is None else share))


@dataclass(frozen=True)
class MaskCase:
    """A scan with a proposed mask whose quality is known."""

    image: np.ndarray
    masks: Masks
    flaw: str
    void_iou: float


def mask_case(seed: int, number: int, flaw: str, slight: bool = False, exported: bool = False) -> MaskCase:
    """A simulated scan, at least 6% void, with a mask that has `flaw`.

    A flawed mask has a void IoU of at most `BAD_IOU`, or from 0.55 to 0.8 if `slight`.
    """
    rng = np.random.default_rng([seed, number])
    while True:
        voiding = rng.uniform(0.1, 0.55)
        scan = simulate_scan(
            rng.integers(2**31, size=4).tolist(), 320, voiding=voiding, lifted=False, exported=exported
        )
        if scan.masks.void.sum() < 0.06 * scan.masks.chip.sum():
            continue
        masks = spoil(scan.masks, flaw, rng, rng.uniform(0.2, 0.4) if slight else None)
        overlap = iou(masks.void, scan.masks.void)
        if flaw == "good" or (0.55 <= overlap <= 0.8 if slight else overlap <= BAD_IOU):
            return MaskCase(scan.image, masks, flaw, overlap)
