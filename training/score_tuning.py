"""What fine-tuning with the default settings gains: python -m training.score_tuning [--real-xrays DIR]"""

import tempfile
import time
from pathlib import Path

import typer

from helpers.evals.cases import pad_cases
from helpers.evals.grading import run_case
from helpers.imaging.labels import Case, check_folder
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.segmentation import Segmenter
from helpers.imaging.tuning import fine_tune
from xraylab.evaluation import mean_scores

# Whole groups of near-duplicates in the public set that the model card names.
REAL_HELD_BACK = ("06", "07", "09", "18", "30", "24", "25", "32")


def compare(title: str, training: list[Case], held_back: list[Case]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        weights, started = Path(folder, "tuned.safetensors"), time.perf_counter()
        fine_tune(training, weights)
        print(f"{title}: {len(training)} scans in {time.perf_counter() - started:.0f} s, {len(held_back)} held back")
        for name, pipeline in (("before", Pipeline()), ("after", Pipeline(segmentation_model=Segmenter(weights)))):
            print(f"  {name}: {mean_scores(run_case(pipeline, case) for case in held_back)}")


def main(real_xrays: Path | None = None) -> None:
    hard = pad_cases(60, seed=700, carrier=0.1)
    compare("A simulated machine with a perforated carrier", hard[:20], hard[20:])
    if real_xrays:
        cases = list(check_folder(real_xrays))
        held = [Path(case.id).stem in REAL_HELD_BACK for case in cases]
        compare("Real scans", *([c for c, h in zip(cases, held, strict=True) if h == side] for side in (False, True)))


if __name__ == "__main__":
    typer.run(main)
