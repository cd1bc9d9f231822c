import base64
import json
from pathlib import Path

import imagecodecs
import numpy as np
import pycocotools.mask
import pytest
import torch
from PIL import Image

from helpers.evals.cases import simulated_cases
from helpers.imaging import SHIPPED_WEIGHTS
from helpers.imaging.fitting import mask_loss
from helpers.imaging.labels import Case, check_folder
from helpers.imaging.reading import Scan
from helpers.imaging.tuning import fine_tune, hold_back
from helpers.imaging.unet import load_unet

TRUTH = np.zeros((40, 50), np.uint8)
TRUTH[5:31, 10:41], TRUTH[10:16, 20:31] = 1, 2
CHIP, VOID = [[10, 5], [41, 5], [41, 31], [10, 31]], [[20, 10], [31, 10], [31, 16], [20, 16]]


@pytest.fixture
def folder(tmp_path):
    for name in ("images", "labels", "masks"):
        (tmp_path / name).mkdir()
    Image.fromarray(200 - 60 * TRUTH).save(tmp_path / "images/A.tif")
    return tmp_path


def save_as_windows_does(path, text):
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def labelme(folder, *shapes, width=50):
    save_as_windows_does(
        folder / "images/A.json", json.dumps({"shapes": shapes, "imageHeight": 40, "imageWidth": width}, indent=1)
    )


def labels_of(folder):
    (case,) = check_folder(folder)
    return case.truth.to_labels()


@pytest.mark.parametrize("name", ["masks/A.png", "masks/a_mask.png", "images/A_mask.png", "labels/A.png"])
def test_png_masks(folder, name):
    Image.fromarray(TRUTH).save(folder / name)
    np.testing.assert_array_equal(labels_of(folder), TRUTH)


@pytest.mark.parametrize("chip_name", ["component", "Solder", "pads"])
def test_labelme_with_the_chip_drawn_last_and_backwards(folder, chip_name):
    patch = base64.b64encode(imagecodecs.png_encode(np.ones((6, 11), np.uint8))).decode()
    for void in ({"points": VOID}, {"shape_type": "mask", "points": [VOID[0], VOID[2]], "mask": patch}):
        labelme(
            folder,
            {"label": "void", **void},
            {"label": chip_name, "shape_type": "rectangle", "points": [CHIP[2], CHIP[0]]},
        )
        np.testing.assert_array_equal(labels_of(folder), TRUTH)


def test_a_labelme_circle_is_a_centre_and_a_rim_point(folder):
    labelme(folder, {"label": "chip", "shape_type": "circle", "points": [[25, 20], [31, 28]]})
    assert labels_of(folder).sum() == pytest.approx(np.pi * 10**2, rel=0.02)


@pytest.mark.parametrize("names", ["names: [void, pad]", "names:\n  0: void\n  1: pad"])
def test_yolo(folder, names):
    save_as_windows_does(folder / "data.yaml", names)
    lines = [f"{n} " + " ".join(map(str, (np.array(shape) / (50, 40)).ravel())) for n, shape in enumerate((VOID, CHIP))]
    save_as_windows_does(folder / "labels/A.txt", "\n".join(lines) + "\n\n")
    np.testing.assert_array_equal(labels_of(folder), TRUTH)


def test_coco_polygons_and_both_kinds_of_run_length(folder):
    Image.fromarray(TRUTH).save(folder / "images/bare.tif")
    compressed = pycocotools.mask.encode(np.asfortranarray((TRUTH == 2).astype(np.uint8)))["counts"].decode()
    for void in (
        [np.ravel(VOID).tolist()],
        {"size": [40, 50], "counts": compressed},
        {"size": [40, 50], "counts": [810, *[6, 34] * 10, 6, 784]},
    ):
        document = {
            "images": [
                {"id": n, "file_name": f"images\\{name}.tif", "width": 50, "height": 40}
                for n, name in ((9, "A"), (8, "bare"))
            ],
            "categories": [{"id": 0, "name": "unused parent"}, {"id": 7, "name": "void"}, {"id": 3, "name": "solder"}],
            "annotations": [
                {"image_id": 9, "category_id": c, "segmentation": s}
                for c, s in ((7, void), (3, [np.ravel(CHIP).tolist()]))
            ],
        }
        save_as_windows_does(folder / "instances.json", json.dumps(document))
        np.testing.assert_array_equal(labels_of(folder), TRUTH)


FAULTS = {
    "unknown class 'crack'": lambda f: labelme(f, {"label": "crack", "points": VOID}),
    "unknown class None": lambda f: labelme(f, {"label": None, "points": VOID}),
    "60×40": lambda f: labelme(f, {"label": "chip", "points": CHIP}, width=60),
    "no chip": lambda f: labelme(f, {"label": "void", "points": VOID}),
    "40×50": lambda f: Image.fromarray(TRUTH.T).save(f / "masks/A.png"),
    "no scan named b": lambda f: Image.fromarray(TRUTH).save(f / "masks/B.png"),
    "data.yaml": lambda f: (f / "labels/A.txt").write_text("0 0.1 0.1 0.2 0.2 0.3 0.1"),
    "UTF-8": lambda f: (f / "images/A.json").write_text("{}", encoding="utf-16"),
}


@pytest.mark.parametrize("named", FAULTS)
def test_problems_are_reported_first(folder, xraylab, named):
    FAULTS[named](folder)
    status, printed = xraylab("evaluate", folder, "--out", folder / "out")
    assert status == 2 and named in printed


def test_labels_without_a_lifted_class_teach_nothing_about_lifting():
    logits, labels = torch.ones(1, 3, 4, 4, requires_grad=True), torch.ones(1, 4, 4)
    for labelled in (False, True):
        (gradient,) = torch.autograd.grad(mask_loss(logits, labels, torch.tensor([labelled])), logits)
        assert gradient[:, 1].any() and bool(gradient[:, 2].any()) == labelled


def test_look_alikes_are_held_back_together():
    cases = simulated_cases(6, seed=1, size=96)
    cases += [Case(f"{case.id} turned", Scan(np.rot90(case.scan.pixels) // 2), case.truth) for case in cases]
    held = hold_back(cases)
    assert len(held) == 4 and len({name.split()[0] for name in held}) == 2


def test_simulate_then_train(tmp_path, xraylab):
    data, weights = tmp_path / "data", tmp_path / "mine.safetensors"
    assert xraylab("simulate", "--count", 5, "--seed", 3, "--size", 128, "--out", data)[0] == 0
    assert xraylab("simulate", "--count", 5, "--seed", 3, "--size", 160, "--out", data)[0] == 2
    status, printed = xraylab("train", data, "--out", weights, "--steps", 3)
    assert status == 0 and "2 held-back scans" in printed and "before" in printed
    assert not torch.equal(load_unet(weights).head.weight, load_unet().head.weight)
    assert xraylab("train", data, "--out", weights)[0] == 2
    assert xraylab("inspect", data, "--out", tmp_path / "out", "--weights", weights)[0] == 0


def test_train_says_when_tuning_made_things_worse(tmp_path, xraylab, monkeypatch):
    monkeypatch.setattr("helpers.imaging.tuning.LEARNING_RATE", 0.3)
    xraylab("simulate", "--count", 6, "--size", 256, "--out", tmp_path)
    assert "WORSE" in xraylab("train", tmp_path, "--out", tmp_path / "w.safetensors", "--steps", 2)[1]


def test_the_starting_weights_are_never_overwritten():
    with pytest.raises(ValueError, match="another file"):
        fine_tune([], Path(SHIPPED_WEIGHTS))
