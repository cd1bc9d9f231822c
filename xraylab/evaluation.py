"""`xraylab evaluate` and `xraylab train`: the commands that work on a labelled folder."""

import io
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import pandas as pd
from tqdm import tqdm

from helpers.evals.components import component_evals
from helpers.evals.grading import Grade, end_to_end, grade, run_case
from helpers.evals.tag_sheet import save_error_log
from helpers.evals.tagging import COLUMNS, log_row, tag_failure
from helpers.imaging.labels import LabelledFolder, check_folder
from helpers.imaging.normalization import stretch
from helpers.imaging.overlay import draw_overlay
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.segmentation import Segmenter
from helpers.imaging.tuning import fine_tune, hold_back
from xraylab.inspector import side_by_side
from xraylab.reports import inline, render

FEWEST_TO_TRAIN = 4


def open_labelled(data: Path, fewest: int) -> LabelledFolder:
    labelled = check_folder(data)
    print(labelled.summary())
    if len(labelled) < fewest:
        raise ValueError(
            f"This needs at least {fewest} labelled scan(s): scans in images/, and masks of the same names in masks/."
        )
    return labelled


def mean_scores(grades: Iterable[Grade]) -> dict[str, float]:
    grades = list(grades)
    return {
        "mean chip IoU": round(fmean(g.chip_iou for g in grades), 3),
        "mean void IoU": round(fmean(g.void_iou for g in grades), 3),
        "mean void-ratio error, points": round(100 * fmean(abs(g.void_ratio - g.true_void_ratio) for g in grades), 2),
    }


def evaluate(data: Path, out: Path, pipeline: Pipeline) -> None:
    labelled, grades, rows, pictures = open_labelled(data, fewest=1), [], [], {}
    for case in tqdm(labelled, "Grading", disable=None):
        result = pipeline(case.scan)
        grades.append(grade(case, result, pipeline.recipe))
        if grades[-1].failed:
            rows.append(log_row(grades[-1], tag_failure(pipeline, case, result)))
            image, jpeg = stretch(case.scan.pixels), io.BytesIO()
            side_by_side(image, draw_overlay(image, result.masks), draw_overlay(image, case.truth)).save(jpeg, "JPEG")
            pictures[case.id] = inline(jpeg.getvalue())
    log = save_error_log(pd.DataFrame(rows, columns=COLUMNS), out / "error_log.csv")
    log = log[log["image_id"].isin(pictures)]  # the sheet also keeps edited rows of failures that are now cured
    tally = log["root_cause_component"].value_counts().to_dict()
    scores = {
        "End to end": {**mean_scores(grades), **end_to_end(grades)},
        "Each component alone": component_evals(pipeline, tqdm(labelled, "Components", disable=None)),
    }
    problems = [*labelled.problems, *(f"{path.name}: no label" for path in labelled.unlabelled)]
    render(
        "evaluation.html",
        out / "error_report.html",
        tally=tally,
        scores=scores,
        log=log.to_dict("records"),
        pictures=pictures,
        problems=problems,
    )
    for title, table in {**scores, "Failures by root cause": tally}.items():
        print(title, *(f"  {name}: {value}" for name, value in table.items()), sep="\n")
    print(f"Wrote error_log.csv and error_report.html to {out}")


def train(data: Path, out: Path, weights: Path, steps: int) -> None:
    if out.exists():
        raise FileExistsError(f"{out} exists, and is left alone. Choose another --out, or delete it first.")
    before = Segmenter(weights)
    labelled = open_labelled(data, FEWEST_TO_TRAIN)
    held = hold_back(labelled)
    print(
        f"Training on {len(labelled) - len(held)} scans. "
        f"Held back: {', '.join(sorted(held)[:10])}{' ...' * (len(held) > 10)}"
    )
    fine_tune((case for case in labelled if case.id not in held), out, weights, steps)
    old, new = (
        mean_scores(run_case(Pipeline(segmentation_model=model), case) for case in labelled if case.id in held)
        for model in (before, Segmenter(out))
    )
    print(
        f"On the {len(held)} held-back scans:",
        *(f"  {name}: {old[name]} before, {new[name]} after" for name in old),
        sep="\n",
    )
    if worse := [name for name in ("mean chip IoU", "mean void IoU") if new[name] < old[name]]:
        print(f"Tuning made the {' and '.join(worse)} WORSE. Keep the weights that you had, or label more scans.")
    print(f"Wrote {out}. Use it with --weights.")
