"""The whole job: four stages, each of which any plain function can replace, then the verdict."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from helpers.imaging.confidence import Confidence, estimate_confidence
from helpers.imaging.masks import Masks
from helpers.imaging.measuring import Measurement, measure
from helpers.imaging.normalization import BlankImageError, inside_padding, stretch
from helpers.imaging.postprocessing import Prediction, postprocess
from helpers.imaging.reading import Scan, read_scan
from helpers.imaging.recipe import Recipe
from helpers.imaging.verdict import Status, Verdict, cut_joints, decide

COMPONENTS = ("normalization", "segmentation_model", "postprocessing", "confidence_estimation")
MOST_COLOUR = 0.02
SMALLEST_MEASURED_PX = 200  # a ball 16 pixels across


def segment(normalized: np.ndarray) -> Prediction:
    """The shipped U-Net."""
    from helpers.imaging.segmentation import shipped_segmenter  # torch takes seconds to load, so only on first use

    return shipped_segmenter()(normalized)


@dataclass(frozen=True)
class Inspection:
    """A scan's verdict, with each stage's output and time. `doubts` are objections that the masks do not show."""

    verdict: Verdict
    measurement: Measurement
    scan: Scan = field(repr=False)
    normalized: np.ndarray = field(repr=False)
    prediction: Prediction = field(repr=False)
    masks: Masks = field(repr=False)
    confidence: Confidence
    seconds: dict[str, float] = field(repr=False)
    doubts: list[str] = field(repr=False)


def darker_than_surroundings(normalized: np.ndarray, masks: Masks) -> bool:
    """Solder absorbs X-rays. A "joint" that is no darker than the pixels around it is something else."""
    step = max(1, round(np.sqrt(np.count_nonzero(masks.chip)) / 200))
    grey, chip, void = (layer[::step, ::step] for layer in (normalized, masks.chip, masks.void))
    around = (cv2.dilate(chip.astype(np.uint8), np.ones((9, 9), np.uint8)) > 0) & ~chip
    solder = chip & ~void
    return not (around.any() and solder.any()) or bool(grey[solder].mean() < np.percentile(grey[around], 75) - 0.03)


@dataclass(frozen=True)
class Pipeline:
    """Call it with a path, a `Scan` or an array.

    Attributes:
        normalization: Pixels of any type to float32 from 0 to 1.
        segmentation_model: Normalized pixels to a `Prediction`.
        postprocessing: A `Prediction` to `Masks`.
        confidence_estimation: A `Prediction` to a `Confidence`.
    """

    normalization: Callable[[np.ndarray], np.ndarray] = stretch
    segmentation_model: Callable[[np.ndarray], Prediction] = segment
    postprocessing: Callable[[Prediction], Masks] = postprocess
    confidence_estimation: Callable[[Prediction], Confidence] = estimate_confidence
    recipe: Recipe = field(default_factory=Recipe)

    def swap(self, **stages: Any) -> "Pipeline":
        """A copy with some stages, or the recipe, replaced."""
        return replace(self, **stages)

    def __call__(self, source: str | Path | Scan | np.ndarray) -> Inspection:
        scan = (
            Scan(source)
            if isinstance(source, np.ndarray)
            else source
            if isinstance(source, Scan)
            else read_scan(source)
        )
        seconds: dict[str, float] = {}

        def timed(stage: str, given: Any) -> Any:
            started = time.perf_counter()
            result = getattr(self, stage)(given)
            seconds[stage] = time.perf_counter() - started
            return result

        try:
            normalized = timed("normalization", scan.pixels)
        except BlankImageError:
            normalized = np.zeros(scan.pixels.shape, np.float32)
        if self.recipe.polarity == "metal_bright":
            normalized = 1 - normalized
        blank = normalized.min() == normalized.max()
        prediction = (
            Prediction(*np.zeros((3, *normalized.shape), np.float32))
            if blank
            else timed("segmentation_model", normalized)
        )
        if not isinstance(prediction, Prediction) or prediction.chip.shape != scan.pixels.shape:
            raise ValueError(f"A segmentation model must return a Prediction of the scan's shape, {scan.pixels.shape}.")
        picture = np.zeros(normalized.shape, bool)
        picture[inside_padding(normalized)] = True
        if not picture.all():
            scan = replace(scan, assumptions=(*scan.assumptions, "black padding left out"))
        wanted = picture & self.recipe.wanted(normalized.shape)
        if not wanted.all():
            prediction = prediction.within(wanted)
        masks, confidence = timed("postprocessing", prediction), timed("confidence_estimation", prediction)
        measurement = measure(masks, None if wanted.all() else wanted)
        checks = {
            "The scan looks like a negative: check the recipe's polarity.": prediction.inverted,
            "The picture is in colour, so it may be no X-ray or have marks drawn on it.": scan.colour_share
            > MOST_COLOUR,
            "The joints are no darker than their surroundings: check the polarity.": not (
                prediction.inverted or darker_than_surroundings(normalized, masks)
            ),
            "A joint is too small to measure: use more magnification.": any(
                joint.area_px < SMALLEST_MEASURED_PX for joint in measurement.joints
            ),
            f"The network is unsure of this mask (uncertainty {confidence.uncertainty:.2f}).": not confidence.trusted,
        }
        doubts = [doubt for doubt, holds in checks.items() if holds]
        if not wanted.all():  # a saved mask does not show where padding or a recipe's region ends
            doubts += cut_joints(measurement)
        verdict = decide(measurement, self.recipe, doubts)
        if blank:
            verdict = Verdict(Status.UNMEASURABLE, "The image is blank.")
        return Inspection(verdict, measurement, scan, normalized, prediction, masks, confidence, seconds, doubts)
