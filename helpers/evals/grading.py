"""The end-to-end eval: was the scan's final result right?"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from helpers.evals.metrics import PASSING_IOU, Rate, iou, rate
from helpers.imaging.labels import Case
from helpers.imaging.masks import Masks
from helpers.imaging.measuring import measure
from helpers.imaging.pipeline import Inspection, Pipeline
from helpers.imaging.recipe import Recipe
from helpers.imaging.verdict import Status, decide


@dataclass(frozen=True)
class Grade:
    """One result against its label. `bad_part` means that the label is over a limit, or lifted."""

    image_id: str
    verdict: Status
    bad_part: bool
    chip_iou: float
    void_iou: float
    void_ratio: float
    true_void_ratio: float
    void_found: float  # the share of the true void area that was marked
    void_invented: float  # the share of the marked area that is not void
    uncertainty: float

    @property
    def escape(self) -> bool:
        return self.bad_part and self.verdict is Status.OK

    @property
    def false_call(self) -> bool:
        return not self.bad_part and self.verdict is Status.FLAGGED

    @property
    def failed(self) -> bool:
        return self.escape or self.false_call or min(self.chip_iou, self.void_iou) <= PASSING_IOU

    @property
    def failure_mode(self) -> str | None:
        """What the failure looks like. It says nothing yet about the cause."""
        if not self.failed:
            return None
        if self.chip_iou <= PASSING_IOU:
            return "chip_boundary_wrong"
        if self.void_iou > PASSING_IOU:
            return "void_ratio_too_high" if self.false_call else "void_ratio_too_low"
        if self.void_found < 0.2:
            return "void_missed_entirely"
        if self.void_invented > 0.5:
            return "false_positive_void"
        return "void_ratio_too_high" if self.void_ratio > self.true_void_ratio else "void_ratio_too_low"

    @property
    def evidence(self) -> str:
        wrong = " An escape." if self.escape else " A false call." if self.false_call else ""
        ratios = f"void ratio {self.void_ratio:.3f} against {self.true_void_ratio:.3f}"
        return f"Chip IoU {self.chip_iou:.2f}, void IoU {self.void_iou:.2f}, {ratios}, verdict {self.verdict}.{wrong}"


def grade(case: Case, result: Inspection, recipe: Recipe) -> Grade:
    wanted = recipe.wanted(case.truth.chip.shape)
    truth, masks = Masks.from_labels(case.truth.to_labels() * wanted), result.masks
    true_measurement, shared_px = measure(truth), np.count_nonzero(masks.void & truth.void)
    marked_px, true_px = np.count_nonzero(masks.void), np.count_nonzero(truth.void)
    return Grade(
        image_id=case.id,
        verdict=result.verdict.status,
        bad_part=decide(true_measurement, recipe).status is Status.FLAGGED or bool(truth.lifted.any()),
        chip_iou=iou(masks.chip, truth.chip),
        void_iou=iou(masks.void, truth.void),
        void_ratio=int(marked_px) / max(1, int(np.count_nonzero(masks.chip))),
        true_void_ratio=true_measurement.void_ratio or 0.0,
        void_found=float(shared_px / true_px) if true_px else 1.0,
        void_invented=float(1 - shared_px / marked_px) if marked_px else 0.0,
        uncertainty=result.confidence.uncertainty,
    )


def run_case(pipeline: Pipeline, case: Case) -> Grade:
    return grade(case, pipeline(case.scan), pipeline.recipe)


def end_to_end(grades: Iterable[Grade]) -> dict[str, Rate]:
    """A scan that goes to a person is neither an escape nor a false call, so the review load is shown too."""
    grades = list(grades)
    return {
        "failures": rate(g.failed for g in grades),
        "escapes, of bad parts": rate(g.escape for g in grades if g.bad_part),
        "false calls, of good parts": rate(g.false_call for g in grades if not g.bad_part),
        "sent to a person": rate(g.verdict in (Status.REVIEW, Status.UNMEASURABLE) for g in grades),
    }
