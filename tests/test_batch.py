import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from helpers.imaging.labels import check_folder
from helpers.imaging.mask_files import read_masks
from helpers.imaging.overlay import to_grey
from helpers.imaging.reading import read_scan
from helpers.imaging.recipe import Recipe
from xraylab.batch import inspect_paths


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def by_name(out):
    return {row["name"]: row for row in rows(out / "scans.csv")}


@pytest.fixture
def out(lab):
    return lab.parent / "out"


def test_a_mixed_folder_loses_nothing_and_changes_nothing(lab, out, xraylab):
    (lab / "lot2").mkdir()
    picture = Image.fromarray(to_grey(read_scan("scan_0452.tif").pixels))
    for name in ("a.bmp", "a.png", "lot2/a.png", "é扫描.JPG", "=1+1 &amp.png", "two_page1.png"):
        picture.save(name)
    tifffile.imwrite("two.tif", np.stack([read_scan("scan_0452.tif").pixels, np.zeros((384, 384), np.uint16)]))
    (lab / "broken.tif").write_bytes((lab / "scan_0451.tif").read_bytes()[:5000])
    (lab / "notes.txt").write_text("lot 7")
    before = {path: path.read_bytes() for path in lab.rglob("*.*")}

    status, printed = xraylab("inspect", lab, "--out", out)
    found = by_name(out)
    assert status == 0 and "Inspecting" not in printed
    assert len(found) == 13 == len(rows(out / "scans.csv"))
    assert {found[name]["verdict"] for name in ("a", "a.png", "lot2/a", "é扫描", "'=1+1 &amp", "two_page1")} == {"OK"}
    assert (found["broken"]["verdict"], found["broken"]["void_ratio"]) == ("UNMEASURABLE", "")
    assert "damaged" in found["broken"]["reason"] and "blank" in found["two_page2"]["reason"]
    assert read_masks(out / "scan_0451_mask.png").chip.shape == (512, 512)
    assert len([row for row in rows(out / "joints.csv") if row["name"] == "scan_0453"]) == 16
    assert len(rows(out / "skipped.csv")) == 5
    assert len(json.loads((out / "run.json").read_text())["input_sha256"]) == 12
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "=1+1 &amp;amp" in report and report.index("scan_0451") < report.index("scan_0452")
    assert before == {path: path.read_bytes() for path in lab.rglob("*.*")}


def test_only_what_changed_is_redone(lab, out):
    def run(**settings):
        return inspect_paths([lab], out, Recipe(**settings)).inspected

    whole = (lab / "scan_0451.tif").read_bytes()
    (lab / "scan_0451.tif").write_bytes(whole[:9000])
    assert run() == 4 and by_name(out)["scan_0451"]["verdict"] == "UNMEASURABLE"
    (lab / "scan_0451.tif").write_bytes(whole)
    assert run() == 1 and by_name(out)["scan_0451"]["verdict"] == "FLAGGED"
    os.utime(lab / "scan_0452.tif")
    assert run() == 0
    (out / "scan_0452_mask.png").unlink()
    assert run() == 1
    assert run(void_limit=0.05, um_per_px=2) == 4
    assert all(float(row["area_um2"]) == 4 * int(row["area_px"]) for row in rows(out / "joints.csv"))


def test_a_name_stays_with_its_first_owner(lab, out):
    inspect_paths([lab], out, Recipe())
    Image.fromarray(to_grey(read_scan("scan_0452.tif").pixels)).save("scan_0451.bmp")
    inspect_paths([lab], out, Recipe())
    assert by_name(out)["scan_0451"]["image"].endswith(".tif") and by_name(out)["scan_0451.bmp"]["verdict"] == "OK"


def test_writing_into_the_scan_folder_spares_labels_and_is_not_read_back(lab):
    label = (lab / "scan_0451_mask.png").read_bytes()
    for _ in range(2):
        summary = inspect_paths([lab], lab, Recipe())
    assert (lab / "scan_0451_mask.png").read_bytes() == label
    assert len(summary.rows) == 4 and summary.counts["FLAGGED"] == 2 and summary.inspected == 0


def test_exit_statuses(lab, out, xraylab):
    assert xraylab("inspect", "scan_0452.tif", "--out", out, "--strict")[0] == 0
    assert xraylab("inspect", "scan_0451.tif", "--out", out, "--strict")[0] == 1
    (lab / "scans.csv").write_text("mine")
    for wrong in (
        ["nowhere", "--out", out],
        [lab, "--out", out, "--limit", 30],
        [lab, "--out", lab],
        [lab, "--out", out, "--weights", "scans.csv"],
    ):
        status, printed = xraylab("inspect", *wrong)
        assert status == 2 and printed.count("\n") == 1
    assert (lab / "scans.csv").read_text() == "mine"


def test_a_killed_run_resumes_and_overlapping_runs_agree(lab, out):
    for n in range(26):
        shutil.copy("scan_0452.tif", f"copy_{n}.tif")
    command = [sys.executable, "-m", "xraylab", "inspect", lab, "--out", out]
    with subprocess.Popen(command) as first:
        while len(list(out.glob(".xraylab/*.json"))) < 3 and first.poll() is None:
            time.sleep(0.01)
        first.kill()
    done = len(list(out.glob(".xraylab/*.json")))
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    inspected = [int(run.communicate()[0].split("Files: ")[1].split()[0]) for run in runs]
    assert sorted(inspected) == [0, 30 - done]
    assert len(rows(out / "scans.csv")) == len(by_name(out)) == 30


def test_a_time_limit_leaves_the_rest_for_the_next_run(lab, out):
    assert inspect_paths([lab], out, Recipe(), time_limit_s=1e-9).remaining == 4
    assert inspect_paths([lab], out, Recipe()).inspected == 4


@pytest.mark.parametrize(
    ("reply", "verdict", "recorded"),
    [
        ('{"verdict": "plausible", "reason": "Fine."}', "OK", "plausible: Fine."),
        ('{"verdict": "not plausible", "reason": "Shifted."}', "REVIEW", "not plausible: Shifted."),
        ("Looks implausible to me", "OK", "not reviewed: the reply did not parse"),
    ],
)
def test_the_critic_can_only_escalate(mock_model, lab, out, xraylab, reply, verdict, recorded):
    mock_model.says(reply)
    xraylab("inspect", lab, "--out", out, "--reflect-all")
    found = by_name(out)
    assert (found["scan_0452"]["verdict"], found["scan_0452"]["critic"]) == (verdict, recorded)
    assert found["scan_0451"]["verdict"] == "FLAGGED"


def test_reflect_picks_the_uncertain_scans(mock_model, lab, out, xraylab):
    mock_model.says('{"verdict": "plausible", "reason": "Fine."}')
    tifffile.imwrite(
        "noisy.tif", read_scan("scan_0452.tif").pixels + np.random.default_rng(0).normal(0, 9000, (384, 384))
    )
    xraylab("inspect", "noisy.tif", "scan_0451.tif", "--out", out, "--reflect")
    assert [row["critic"] for row in rows(out / "scans.csv")] == ["plausible: Fine.", "not reviewed: low uncertainty"]


def test_with_the_model_down_measurements_are_kept_and_review_is_retried(mock_model, lab, out, xraylab, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("XRAYLAB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        assert xraylab("inspect", lab, "--out", out, "--reflect-all")[0] == 0
    assert all(
        row["void_ratio"] and row["critic"].startswith("not reviewed: Nothing answers")
        for row in rows(out / "scans.csv")
    )
    mock_model.says('{"verdict": "plausible", "reason": "Fine."}')
    xraylab("inspect", lab, "--out", out, "--reflect-all")
    assert len(mock_model.requests) == 4


def test_a_corrected_mask_is_kept_and_a_prediction_is_no_label(lab, out):
    out.mkdir()
    shutil.copy("scan_0452.tif", out)
    inspect_paths([out], out, Recipe())
    assert len(check_folder(out)) == 0
    with Image.open(out / "scan_0452_mask.png") as mask:
        kept_text = PngImagePlugin.PngInfo()
        for key, text in mask.text.items():
            kept_text.add_text(key, text)
        mask.putpixel((0, 0), 1)
        mask.save(out / "scan_0452_mask.png", pnginfo=kept_text)
    inspect_paths([out], out, Recipe(void_limit=0.2))
    assert read_masks(out / "scan_0452_mask.png").chip[0, 0] and len(check_folder(out)) == 1


def test_an_empty_folder_leaves_the_last_tables(lab, out, xraylab):
    xraylab("inspect", "scan_0452.tif", "--out", out)
    (lab / "unmounted").mkdir()
    assert xraylab("inspect", "unmounted", "--out", out)[0] == 2 and len(by_name(out)) == 1
