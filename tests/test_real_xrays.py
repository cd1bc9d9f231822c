import shutil
import subprocess
import sys

import pandas as pd
import pytest

from helpers.evals.metrics import iou
from helpers.imaging.labels import check_folder
from helpers.imaging.measuring import measure
from helpers.imaging.pipeline import Pipeline


def test_accuracy_by_the_independent_scorer(shared, xraylab, tmp_path):
    folder = shared / "real-xrays"
    assert xraylab("inspect", folder / "images", "--out", tmp_path)[0] == 0
    printed = subprocess.check_output([sys.executable, folder / "score.py", tmp_path], text=True)
    score = {name: float(value) for name, value in (item.split("=") for item in printed.splitlines()[-1].split())}
    assert score["mean_void_iou"] >= 0.78 and score["mean_chip_iou"] >= 0.92 and score["mean_ratio_error_points"] <= 1.5

    verdicts = pd.read_csv(tmp_path / "scans.csv", dtype=str).set_index("name")["verdict"]
    labelled = pd.Series(
        {
            case.id[7:-4]: measure(case.truth).void_ratio
            for case in check_folder(folder)
            if case.id.startswith("images/")
        }
    )
    assert not (verdicts[labelled > 0.3] == "OK").any()
    assert (verdicts[labelled < 0.25] == "OK").sum() >= 12

    printed = xraylab("evaluate", folder, "--out", tmp_path / "evaluation")[1]
    for name in ("chip", "void"):
        assert float(printed.split(f"mean {name} IoU: ")[1].split()[0]) == pytest.approx(
            score[f"mean_{name}_iou"], abs=0.01
        )


def test_two_hundred_balls_and_a_weld(shared):
    balls, weld = (
        Pipeline()(shared / "real-xrays/unlabelled" / name) for name in ("bga_200_balls.jpg", "weld_16bit.tif")
    )
    assert abs(len(balls.measurement.joints) - 200) <= 2
    assert weld.verdict.status != "OK"


def test_yolo_labels_match_the_png_ones(shared, tmp_path):
    shutil.copytree(
        shared / "real-xrays", tmp_path / "yolo", ignore=shutil.ignore_patterns("masks"), copy_function=shutil.copyfile
    )
    pairs = list(zip(check_folder(tmp_path / "yolo"), check_folder(shared / "real-xrays"), strict=True))
    assert len(pairs) == 20
    for drawn, png in pairs:
        assert min(iou(drawn.truth.chip, png.truth.chip), iou(drawn.truth.void, png.truth.void)) >= 0.95, png.id
