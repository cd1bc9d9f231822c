"""Finding the guilty component by experiment: swap one stage, rerun, and see whether the failure goes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from helpers.evals.grading import Grade, grade, run_case
from helpers.imaging.labels import Case
from helpers.imaging.pipeline import COMPONENTS, Inspection, Pipeline
from helpers.imaging.postprocessing import Prediction
from helpers.imaging.verdict import Status

NORMALIZATION, SEGMENTATION, POSTPROCESSING, CONFIDENCE = COMPONENTS
COLUMNS = ["image_id", "failure_mode", "root_cause_component", *COMPONENTS, "notes"]
SHIPPED = Pipeline()


@dataclass(frozen=True)
class Tag:
    """`root_cause` is a component, "several" or "unexplained". `guilty` lists every column to tick."""

    root_cause: str
    guilty: tuple[str, ...]
    evidence: str


def blame_mask(pipeline: Pipeline, case: Case, result: Inspection) -> Tag:
    """The label comes last, because as a network's output it would also hide a fault before the network."""
    # The stages before a swapped one would only repeat themselves, so their saved output stands in.
    replay = pipeline.swap(segmentation_model=lambda _: result.prediction)

    def cured(start: Pipeline, **stages: Any) -> bool:
        return not run_case(start.swap(**stages), case).failed

    if cured(pipeline):
        return Tag("unexplained", (), "It passes when run again, so some stage is not repeatable.")
    own_normalization = pipeline.normalization is not SHIPPED.normalization
    own_postprocessing = pipeline.postprocessing is not SHIPPED.postprocessing
    if own_normalization and cured(pipeline, normalization=SHIPPED.normalization):
        return Tag(NORMALIZATION, (NORMALIZATION,), "The shipped normalization cures it.")
    if own_postprocessing and cured(replay, postprocessing=SHIPPED.postprocessing):
        return Tag(POSTPROCESSING, (POSTPROCESSING,), "The shipped postprocessing cures it.")
    label = Prediction.from_masks(case.truth)
    perfect = pipeline.swap(normalization=SHIPPED.normalization, segmentation_model=lambda _: label)
    both = own_normalization and own_postprocessing
    if both and cured(pipeline, normalization=SHIPPED.normalization, postprocessing=SHIPPED.postprocessing):
        return Tag(
            "several",
            (NORMALIZATION, POSTPROCESSING),
            "Only the shipped normalization and postprocessing together cure it.",
        )
    if cured(perfect):
        return Tag(SEGMENTATION, (SEGMENTATION,), "The label in place of the network's output cures it.")
    if cured(perfect, postprocessing=lambda _: case.truth):
        return Tag(POSTPROCESSING, (POSTPROCESSING,), "Even the label fails after postprocessing.")
    return Tag("unexplained", (), "No swap cures it.")


def tag_failure(pipeline: Pipeline, case: Case, result: Inspection) -> Tag:
    """Blame a failed `result`. It knows nothing of seeded faults, so it works on your own stages too."""
    tag = blame_mask(pipeline, case, result)
    if result.verdict.status is Status.OK and not SHIPPED.confidence_estimation(result.prediction).trusted:
        return Tag(CONFIDENCE, (*tag.guilty, CONFIDENCE), f"The shipped gate would have held it back. {tag.evidence}")
    return tag


def log_row(failure: Grade, tag: Tag) -> list[object]:
    ticks = [int(component in tag.guilty) for component in COMPONENTS]
    return [failure.image_id, failure.failure_mode, tag.root_cause, *ticks, f"{failure.evidence} {tag.evidence}"]


def error_log(pipeline: Pipeline, cases: Iterable[Case]) -> pd.DataFrame:
    """A row per failure, and a column per component."""
    rows = []
    for case in cases:
        result = pipeline(case.scan)
        graded = grade(case, result, pipeline.recipe)
        if graded.failed:
            rows.append(log_row(graded, tag_failure(pipeline, case, result)))
    return pd.DataFrame(rows, columns=COLUMNS)
