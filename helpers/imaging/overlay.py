"""Masks painted on their scan."""

import cv2
import numpy as np

from helpers.imaging.masks import Masks
from helpers.imaging.normalization import stretch

RED = (230, 30, 30)
# Blue and yellow stay distinct from the red for colour-blind readers.
BLUE = (60, 160, 255)
YELLOW = (255, 220, 0)


def shrink(image: np.ndarray, longest_px: int) -> np.ndarray:
    """Scale down, never up, so that the longer side is at most `longest_px`."""
    scale = longest_px / max(image.shape[:2])
    if scale >= 1:
        return image
    size = (max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def to_grey(image: np.ndarray, longest_px: int = 1024) -> np.ndarray:
    """A uint8 view of a scan of any depth."""
    return cv2.convertScaleAbs(shrink(stretch(image), longest_px), alpha=255)


def draw_overlay(
    image: np.ndarray, masks: Masks, opacity: float = 0.45, red: tuple[int, int, int] = RED, longest_px: int = 1024
) -> np.ndarray:
    """An RGB uint8 picture: voids in red, lifted areas in yellow, the chip's outline in blue."""
    if image.shape != masks.chip.shape:
        raise ValueError(f"The scan has shape {image.shape} but the masks have {masks.chip.shape}.")
    picture = cv2.cvtColor(to_grey(image, longest_px), cv2.COLOR_GRAY2RGB)

    def small(mask: np.ndarray) -> np.ndarray:
        return (shrink(mask.astype(np.uint8) * 255, longest_px) > 127).astype(np.uint8)

    for mask, colour in ((masks.lifted, YELLOW), (masks.void, red)):
        tinted = cv2.transform(picture, np.column_stack([np.eye(3) * (1 - opacity), np.multiply(colour, opacity)]))
        cv2.copyTo(tinted, small(mask), picture)
    outlines, _ = cv2.findContours(small(masks.chip), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, outlines, -1, BLUE, max(1, round(max(picture.shape) / 400)))
    return picture
