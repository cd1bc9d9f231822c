"""The pipeline's figures on simulated scans: python -m training.score_pipeline [--real-xrays DIR]"""

from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
import typer
from scipy.stats import mannwhitneyu

from helpers.evals.cases import simulated_cases
from helpers.evals.grading import end_to_end, run_case
from helpers.evals.metrics import iou, rate
from helpers.imaging.confidence import GATE
from helpers.imaging.labels import Case, check_folder
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.simulator import simulate_scan
from xraylab.evaluation import mean_scores

CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "turned 90 degrees": np.rot90,
    "mirrored": np.fliplr,
    "doubled in size": lambda image: cv2.resize(image, None, fx=2, fy=2),
    "half the exposure": lambda image: image // 2,
}


def print_invariance(pipeline: Pipeline, title: str, cases: Iterable[Case]) -> None:
    images = [case.scan.pixels for case in cases]
    plain = np.array([pipeline(image).measurement.void_ratio or 0 for image in images])
    for name, change in CHANGES.items():
        changed = [pipeline(change(image)).measurement.void_ratio or 0 for image in images]
        print(f"{title}, {name}: the void ratio moves {100 * np.abs(changed - plain).mean():.2f} points")
    negatives = [pipeline(image.max() - image).verdict for image in images]
    print(f"{title}, inverted: OK {rate(v.status == 'OK' for v in negatives)}")
    print(f"{title}, inverted: the reason names polarity {rate('polarity' in v.reason for v in negatives)}")


def main(seed: int = 300, real_xrays: Path | None = None) -> None:
    """The default seed is for reporting. Use another to choose a setting."""
    pipeline, cases = Pipeline(), simulated_cases(300, seed, artefact="mixed")
    grades = [run_case(pipeline, case) for case in cases]
    for title, half in (("150 plain scans", grades[::2]), ("150 with unseen artefacts", grades[1::2])):
        print(title, *(f"  {k}: {v}" for k, v in {**mean_scores(half), **end_to_end(half)}.items()), sep="\n")
    failed, good = ([g.uncertainty for g in grades if g.failed == wanted] for wanted in (True, False))
    print(f"Uncertainty AUROC: {mannwhitneyu(failed, good).statistic / (len(failed) * len(good)):.3f}")
    print(f"Held back by the gate: failed {rate(u > GATE for u in failed)}, good {rate(u > GATE for u in good)}")

    tilted = [simulate_scan([seed + 1, n], 384, ("qfn", "die_attach")[n % 2], lifted=True) for n in range(50)]
    found = [(pipeline(scan.image), scan.masks.lifted) for scan in tilted]
    print(f"Lifted IoU: {fmean(iou(result.masks.lifted, truth) for result, truth in found):.3f}")
    print(f"Lifted and OK: {rate(result.verdict.status == 'OK' for result, _ in found)}")
    print_invariance(pipeline, "30 simulated scans", cases[:60:2])
    if real_xrays:
        print_invariance(pipeline, "Real scans", check_folder(real_xrays))


if __name__ == "__main__":
    typer.run(main)
