"""Component-level evals: each stage alone, on an input that is known to be good."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from helpers.evals.metrics import PASSING_IOU, Rate, iou, rate
from helpers.imaging.labels import Case
from helpers.imaging.masks import Masks
from helpers.imaging.normalization import BlankImageError, stretch
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.postprocessing import Prediction, postprocess, threshold


def normalization_is_sane(pipeline: Pipeline, case: Case) -> bool:
    """From 0 to 1, of the scan's shape, and with grey levels inside the chip that still follow the scan's."""
    try:
        image = pipeline.normalization(case.scan.pixels)
    except BlankImageError:
        return False
    if image.shape != case.scan.pixels.shape or not 0 <= image.min() < image.max() <= 1:
        return False
    inside = case.truth.chip if case.truth.chip.any() else ~case.truth.chip
    after, before = image[inside], stretch(case.scan.pixels)[inside]
    return bool(before.min() == before.max() or (after.min() < after.max() and np.corrcoef(after, before)[0, 1] > 0.95))


def postprocessing_checks(pipeline: Pipeline, case: Case) -> dict[str, bool]:
    """Feed it the truth at 90% certainty, plus a false void over all of the background."""
    truth = case.truth
    chip, void, lifted = (
        np.where(mask, 0.9, 0.1).astype(np.float32) for mask in (truth.chip, truth.void | ~truth.chip, truth.lifted)
    )
    masks = pipeline.postprocessing(Prediction(chip, void, lifted))
    return {
        "postprocessing: voids stay inside the chip": not (masks.void & ~masks.chip).any(),
        "postprocessing: real voids are kept": iou(masks.void & truth.chip, truth.void) > PASSING_IOU,
    }


def component_evals(pipeline: Pipeline, cases: Iterable[Case]) -> dict[str, Rate]:
    """The share of cases that pass each check. The gate is scored only on the scans whose mask is wrong."""
    passes = defaultdict(list)
    for case in cases:
        passes["normalization: a sane image"].append(normalization_is_sane(pipeline, case))
        image = stretch(case.scan.pixels)
        prediction = pipeline.segmentation_model(1 - image if pipeline.recipe.polarity == "metal_bright" else image)
        wanted = pipeline.recipe.wanted(image.shape)
        prediction, truth = prediction.within(wanted), Masks.from_labels(case.truth.to_labels() * wanted)
        raw, final = threshold(prediction), postprocess(prediction)
        for name in ("chip", "void", "lifted"):
            passes[f"segmentation_model: {name} IoU above {PASSING_IOU}"].append(
                iou(getattr(raw, name), getattr(truth, name)) > PASSING_IOU
            )
        for check, passed in postprocessing_checks(pipeline, case).items():
            passes[check].append(passed)
        held_back = passes["confidence_estimation: wrong masks go to review"]
        if min(iou(final.chip, truth.chip), iou(final.void, truth.void)) <= PASSING_IOU:
            held_back.append(not pipeline.confidence_estimation(prediction).trusted)
    return {check: rate(outcomes) for check, outcomes in passes.items()}
