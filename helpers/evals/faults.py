"""Stages with a realistic mistake in them. Seed one with `seeded("tight_clip")`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from helpers.imaging.confidence import GATE, Confidence, entropy, estimate_confidence
from helpers.imaging.masks import Masks
from helpers.imaging.normalization import clip_percentiles, stretch
from helpers.imaging.pipeline import Pipeline, segment
from helpers.imaging.postprocessing import Prediction, contain, drop_small, filter_components, postprocess, threshold


def tight_clip(image: np.ndarray) -> np.ndarray:
    """Percentiles 25 and 75: a punchy picture, in which dark solder and its voids are all black."""
    return clip_percentiles(image, 25, 75).astype(np.float32) / 255


def wrapped_to_8_bits(image: np.ndarray) -> np.ndarray:
    """Written for a 14-bit detector, so brighter counts wrap round."""
    return (image.astype(np.int64) // 64 % 256).astype(np.float32) / 255


def heavy_denoising(image: np.ndarray) -> np.ndarray:
    """A blur that removes small voids along with the noise."""
    return stretch(cv2.GaussianBlur(stretch(image), (0, 0), max(image.shape) / 60))


def brightness_threshold(normalized: np.ndarray) -> Prediction:
    """The classic method: dark is solder, and anything brighter than solder is void, the background too."""
    grey = cv2.convertScaleAbs(normalized, alpha=255)
    chip_level, _ = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)
    chip = binary_fill_holes(grey <= chip_level)
    void_level, _ = cv2.threshold(grey[chip], 0, 1, cv2.THRESH_OTSU)
    return Prediction.from_masks(Masks(chip, grey > void_level, np.zeros_like(chip)))


@cache
def pruned_network() -> Callable[[np.ndarray], Prediction]:
    from helpers.imaging.segmentation import Segmenter  # loads torch

    segmenter = Segmenter()
    for weights in segmenter.model.parameters():
        if weights.ndim == 4:
            weights.data *= weights.data.abs() > weights.data.abs().float().quantile(0.55)
    return segmenter


def weak_weights(normalized: np.ndarray) -> Prediction:
    """The U-Net with over half of its weights pruned, and no retraining."""
    return pruned_network()(normalized)


def thumbnail_model(normalized: np.ndarray) -> Prediction:
    """The U-Net run on a 48-pixel copy, to save time."""
    small = cv2.resize(normalized, (48, 48), interpolation=cv2.INTER_AREA)
    return segment(cv2.resize(small, normalized.shape[::-1]))


def skipped_containment(prediction: Prediction) -> Masks:
    return filter_components(threshold(prediction))


def strict_threshold(prediction: Prediction) -> Masks:
    """Only pixels that are 99% certain count."""
    return filter_components(contain(threshold(prediction, 0.99)))


def greedy_filter(prediction: Prediction) -> Masks:
    """Voids under 2% of the chip area are thrown out as noise."""
    masks = postprocess(prediction)
    return replace(masks, void=drop_small(masks.void, 0.02 * masks.chip.sum()))


def backwards_filter(prediction: Prediction) -> Masks:
    """A < that should be a >: the specks stay, and the real voids go."""
    masks = postprocess(prediction)
    return replace(masks, void=masks.void & ~drop_small(masks.void, 0.002 * masks.chip.sum()))


def merged_voids(prediction: Prediction) -> Masks:
    """A dilation that was meant to close pinholes, with no erosion after it."""
    masks, width = postprocess(prediction), 1 + 2 * max(1, max(prediction.chip.shape) // 90)
    return contain(replace(masks, void=cv2.dilate(masks.void.astype(np.uint8), np.ones((width, width), np.uint8)) > 0))


def loose_gate(prediction: Prediction) -> Confidence:
    return estimate_confidence(prediction, gate=0.95)


def whole_frame_entropy(prediction: Prediction) -> Confidence:
    """Averaged over the frame, where the empty background drowns every doubt."""
    uncertainty = float(entropy(prediction.void).mean())
    return Confidence(uncertainty, uncertainty <= GATE)


def chip_only_entropy(prediction: Prediction) -> Confidence:
    """Looks at the chip's outline, and never at the voids."""
    return estimate_confidence(replace(prediction, void=np.zeros_like(prediction.void)))


FAULTS: dict[str, tuple[Callable[[Any], Any], ...]] = {
    "normalization": (tight_clip, wrapped_to_8_bits, heavy_denoising),
    "segmentation_model": (weak_weights, brightness_threshold, thumbnail_model),
    "postprocessing": (skipped_containment, strict_threshold, greedy_filter, backwards_filter, merged_voids),
    "confidence_estimation": (loose_gate, whole_frame_entropy, chip_only_entropy),
}
COMPONENT_OF = {fault.__name__: component for component, faults in FAULTS.items() for fault in faults}


def seeded(*names: str) -> Pipeline:
    """The shipped pipeline with the named faults, at most one per component."""
    stages = {component: fault for component, faults in FAULTS.items() for fault in faults if fault.__name__ in names}
    if len(stages) != len(names):
        raise ValueError(f"Name at most one fault per component, from: {', '.join(COMPONENT_OF)}.")
    return Pipeline().swap(**stages)
