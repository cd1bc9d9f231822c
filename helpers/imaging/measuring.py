"""From masks to areas and ratios, joint by joint."""

from dataclasses import dataclass

import cv2
import numpy as np

from helpers.imaging.masks import Masks
from helpers.imaging.postprocessing import label_regions, region_areas

# A joint that only grazes the frame has lost no area to speak of.
CUT_CONTACT_SHARE = 0.25


@dataclass(frozen=True)
class Joint:
    """One connected region of the chip mask. Ids count from 1 in reading order."""

    id: int
    x_px: int
    y_px: int
    area_px: int
    void_px: int
    largest_void_px: int
    void_count: int
    lifted_px: int
    cut_by_frame: bool

    @property
    def void_ratio(self) -> float:
        return self.void_px / self.area_px

    @property
    def largest_void_ratio(self) -> float:
        return self.largest_void_px / self.area_px


@dataclass(frozen=True)
class Measurement:
    """The joints of a scan.

    Attributes:
        stray_void_px: Void that is in no joint: outside the chip, or in a region that is all void.
    """

    joints: tuple[Joint, ...] = ()
    stray_void_px: int = 0

    @property
    def chip_px(self) -> int:
        return sum(joint.area_px for joint in self.joints)

    @property
    def void_px(self) -> int:
        return sum(joint.void_px for joint in self.joints)

    @property
    def void_ratio(self) -> float | None:
        """Void area over chip area, pooled over the joints. None if there is no joint."""
        return self.void_px / self.chip_px if self.joints else None

    @property
    def worst(self) -> Joint | None:
        return max(self.joints, key=lambda joint: joint.void_ratio, default=None)


def reading_order(boxes: np.ndarray) -> list[int]:
    """Indices of (x, y, width, height) boxes, row by row. A pixel of jitter does not reorder a row."""
    middles = boxes[:, :2] + boxes[:, 2:4] / 2
    rows, row, row_ends = np.zeros(len(boxes), int), 0, -1.0
    for index in np.argsort(middles[:, 1], kind="stable"):
        if middles[index, 1] > row_ends:
            row, row_ends = row + 1, middles[index, 1] + boxes[index, 3] / 2
        rows[index] = row
    return list(np.lexsort((middles[:, 0], rows)))


def measure(masks: Masks, wanted: np.ndarray | None = None) -> Measurement:
    """`wanted` is the area that was looked at, if not the whole frame. Its edge cuts a joint as the frame does."""
    numbers, statistics = label_regions(masks.chip)
    rim = np.concatenate([numbers[0], numbers[-1], numbers[:, 0], numbers[:, -1]])
    if wanted is not None:
        rim = np.concatenate([rim, numbers[cv2.dilate((~wanted).view(np.uint8), np.ones((3, 3), np.uint8)) > 0]])
    contact_px = np.bincount(rim, minlength=len(statistics))
    joints: list[Joint] = []
    for index in reading_order(statistics[1:]):
        x, y, width, height, area_px = statistics[index + 1].tolist()
        window = np.s_[y : y + height, x : x + width]
        own = numbers[window] == index + 1
        voids_px = region_areas(masks.void[window] & own)
        if voids_px.sum() < area_px:
            joint = Joint(
                id=len(joints) + 1,
                x_px=x + width // 2,
                y_px=y + height // 2,
                area_px=area_px,
                void_px=int(voids_px.sum()),
                largest_void_px=int(voids_px.max(initial=0)),
                void_count=len(voids_px),
                lifted_px=int(np.count_nonzero(masks.lifted[window] & own)),
                cut_by_frame=bool(contact_px[index + 1] > CUT_CONTACT_SHARE * np.sqrt(area_px)),
            )
            joints.append(joint)
    return Measurement(tuple(joints), int(np.count_nonzero(masks.void)) - sum(joint.void_px for joint in joints))
