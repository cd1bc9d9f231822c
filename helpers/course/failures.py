"""Lesson 07's five failures. Each is a real run of a pipeline on a simulated scan."""

from dataclasses import dataclass

import cv2
import numpy as np

from helpers.course.plots import show
from helpers.evals.cases import with_artefact
from helpers.evals.faults import seeded
from helpers.evals.grading import grade
from helpers.imaging.confidence import GATE
from helpers.imaging.labels import Case
from helpers.imaging.masks import Masks
from helpers.imaging.overlay import draw_overlay
from helpers.imaging.pipeline import Inspection, Pipeline
from helpers.imaging.postprocessing import threshold
from helpers.imaging.reading import Scan
from helpers.imaging.simulator import machine, simulate_scan
from helpers.imaging.simulator.canvas import Canvas, box, disc

SIZE = 384


@dataclass(frozen=True)
class Failure:
    name: str
    pipeline: Pipeline
    case: Case
    result: Inspection


def plain_case(seed: int, kind: str, voiding: float) -> Case:
    scan = simulate_scan([70, seed], SIZE, kind, voiding=voiding, lifted=False)
    return Case(str(seed), Scan(scan.image), scan.masks)


def drawn_case(pad: np.ndarray, void: np.ndarray, void_depth: float) -> Case:
    rng = np.random.default_rng(5)
    image = machine.digitize(rng, machine.expose(rng, 0.9 * pad - void_depth * void))
    return Case("drawn", Scan(image), Masks(pad > 0.5, void > 0.5, np.zeros_like(pad, bool)))


def faded(case: Case) -> Case:
    """The same scan with its voids at a fraction of their contrast, and their edges gone soft."""
    pixels = case.scan.pixels.astype(np.float32)
    solder, void = case.truth.chip & ~case.truth.void, case.truth.void.astype(np.float32)
    contrast = np.median(pixels[case.truth.void]) - np.median(pixels[solder])
    rng = np.random.default_rng(0)
    level = np.median(pixels[solder]) + 0.25 * contrast * cv2.GaussianBlur(void, (0, 0), 6)
    pixels = np.where(case.truth.chip, level + rng.normal(0, 0.08 * contrast, void.shape), pixels)
    return Case(case.id, Scan(pixels.astype(np.uint16)), case.truth)


def five_failures() -> dict[str, Failure]:
    canvas = Canvas(SIZE, np.eye(2) * SIZE / 2, np.full(2, SIZE / 2))
    pad = canvas.fill([box((0, 0), (0.75, 0.75), 0.1)])
    faint = canvas.fill([disc((-0.3, -0.3), 0.25), disc((0.35, 0.1), 0.2), disc((-0.2, 0.4), 0.17)])
    frame = pad - canvas.fill([box((0, 0), (0.55, 0.55), 0.3)])  # the seal of a lid
    in_frame = canvas.fill([disc((-0.65, -0.2), 0.06), disc((0.1, 0.65), 0.07), disc((0.65, 0.3), 0.05)])
    runs = {
        "A": (seeded("brightness_threshold", "skipped_containment"), drawn_case(pad, faint, 0.3)),
        "B": (Pipeline(), faded(plain_case(3, "qfn", 0.25))),
        "C": (Pipeline(), drawn_case(frame, in_frame, 0.4)),
        "D": (seeded("tight_clip"), plain_case(11, "bga", 0.5)),
        "E": (seeded("loose_gate"), with_artefact(plain_case(4, "qfn", 0.2), "motion_blur")),
    }
    return {name: Failure(name, pipeline, case, pipeline(case.scan)) for name, (pipeline, case) in runs.items()}


def show_failure(failure: Failure) -> None:
    """The scan at each stage, then the truth."""
    result, image = failure.result, failure.case.scan.pixels
    stages = {
        f"{failure.name}: scan": image,
        "Normalized": result.normalized,
        "Segmentation, raw": draw_overlay(image, threshold(result.prediction)),
        "Postprocessed": draw_overlay(image, result.masks),
        "Truth": draw_overlay(image, failure.case.truth),
    }
    show(stages, columns=5)
    print(grade(failure.case, result, failure.pipeline.recipe).evidence)
    print(f"Uncertainty {result.confidence.uncertainty:.2f}. The shipped gate is {GATE}.")


def inherited_pipeline() -> Pipeline:
    return seeded("greedy_filter")
