"""From the network's probabilities to clean masks, in three steps."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from helpers.imaging.masks import Masks

MIN_JOINT_PX = 30
MIN_JOINT_SHARE = 0.06  # of a typical joint in the same scan: smaller regions are spatter or leads
MIN_VOID_PX = 3
MIN_VOID_SHARE = 0.0001
MIN_LIFTED_SHARE = 0.03


@dataclass(frozen=True)
class Prediction:
    """What a segmentation model returns.

    Attributes:
        chip, void, lifted: Probabilities from 0 to 1, each of the scan's shape.
        inverted: Whether the model took the scan for a negative, and measured it the other way round.
    """

    chip: np.ndarray
    void: np.ndarray
    lifted: np.ndarray
    inverted: bool = False

    def within(self, wanted: np.ndarray) -> "Prediction":
        return Prediction(self.chip * wanted, self.void * wanted, self.lifted * wanted, self.inverted)

    @classmethod
    def from_masks(cls, masks: Masks) -> Self:
        """A prediction that is certain of every pixel."""
        return cls(masks.chip.astype(np.float32), masks.void.astype(np.float32), masks.lifted.astype(np.float32))


def threshold(prediction: Prediction, level: float = 0.5) -> Masks:
    return Masks(prediction.chip > level, prediction.void > level, prediction.lifted > level)


def contain(masks: Masks) -> Masks:
    """A void or a lifted area can only exist inside the chip."""
    return Masks(masks.chip, masks.void & masks.chip, masks.lifted & masks.chip)


def label_regions(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the regions of pixels that share an edge. Returns the numbers, and OpenCV's statistics for each."""
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(
        np.ascontiguousarray(mask).view(np.uint8), connectivity=4
    )
    return numbers, statistics


def region_areas(mask: np.ndarray) -> np.ndarray:
    return label_regions(mask)[1][1:, cv2.CC_STAT_AREA]


def typical_area(areas_px: np.ndarray) -> float:
    """The area of the region that the median pixel is in, which any number of specks cannot move."""
    ordered = np.sort(areas_px)
    return float(ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]) if len(ordered) else 0.0


def drop_small(mask: np.ndarray, min_area_px: float) -> np.ndarray:
    """Remove the regions smaller than `min_area_px`."""
    if not mask.any():
        return mask
    numbers, statistics = label_regions(mask)
    kept = mask.copy()
    for number, (x, y, width, height, area_px) in enumerate(statistics[1:], 1):
        if area_px < min_area_px:
            window = np.s_[y : y + height, x : x + width]
            kept[window] &= numbers[window] != number
    return kept


def filter_components(masks: Masks) -> Masks:
    """Drop specks from each mask. Sizes are relative to the joint, so magnification does not matter."""
    joint_px = typical_area(region_areas(masks.chip))
    chip = drop_small(masks.chip, max(MIN_JOINT_PX, MIN_JOINT_SHARE * joint_px))
    still_there = chip | ~masks.chip  # what lay in a dropped speck of chip goes with it
    void = drop_small(masks.void & still_there, max(MIN_VOID_PX, MIN_VOID_SHARE * joint_px))
    return Masks(chip, void, drop_small(masks.lifted & still_there, MIN_LIFTED_SHARE * joint_px))


def postprocess(prediction: Prediction) -> Masks:
    return filter_components(contain(threshold(prediction)))
