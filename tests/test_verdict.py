import numpy as np
import pytest

from helpers.imaging.masks import Masks
from helpers.imaging.measuring import measure
from helpers.imaging.postprocessing import Prediction, postprocess
from helpers.imaging.recipe import TEMPLATE, Recipe, load_recipe
from helpers.imaging.verdict import Status, Verdict, decide


def joints(*void_rows):
    """A row of 100×100 joints, each with that many rows of void."""
    labels = np.zeros((120, 10 + 110 * len(void_rows)), np.uint8)
    for n, rows in enumerate(void_rows):
        labels[10:110, 10 + 110 * n : 110 + 110 * n] = 1
        labels[20 : 20 + rows, 10 + 110 * n : 110 + 110 * n] = 2
    return labels


def verdict(labels, **settings):
    return decide(measure(Masks.from_labels(labels)), Recipe(**settings))


@pytest.mark.parametrize(("rows", "status"), [(0, "OK"), (26, "OK"), (28, "REVIEW"), (30, "REVIEW"), (31, "FLAGGED")])
def test_limit_and_band(rows, status):
    assert verdict(joints(rows)).status == status


def test_the_worst_joint_decides_and_the_ratio_pools():
    assert measure(Masks.from_labels(joints(0, 40, 2))).void_ratio == pytest.approx(0.14)
    assert verdict(joints(0, 40, 2)) == Verdict(Status.FLAGGED, "Joint 2 is 40.0% void, over the limit of 30%.")


def test_joint_fields_and_reading_order():
    labels = np.vstack([joints(0, 10), joints(20, 30)])
    labels[9, 120:220] = 1  # a pixel higher than its neighbour, and still second
    labels[200:205, 20:30] = 2
    found = measure(Masks.from_labels(labels)).joints
    assert [(j.id, j.void_px, j.void_count, j.largest_void_px) for j in found] == [
        (1, 0, 0, 0),
        (2, 1000, 1, 1000),
        (3, 2050, 2, 2000),
        (4, 3000, 1, 3000),
    ]
    assert (found[3].x_px, found[3].y_px, found[3].area_px) == (170, 180, 10_000)


def test_a_cut_joint_is_never_ok():
    assert verdict(joints(5)[:, 30:]).status == "REVIEW"
    assert verdict(joints(50)[:, 30:]).status == "FLAGGED"


def test_a_region_of_only_void_is_a_stray_and_no_joint():
    labels = joints(5)
    labels[2:5, 2:5] = 2
    assert verdict(labels) == Verdict(Status.REVIEW, "9 void pixels lie outside every joint.")
    assert verdict(np.where(labels == 2, labels, 0)).status == "UNMEASURABLE"


def test_skipped_containment_can_exist_and_is_caught():
    chip = joints(0) > 0
    assert decide(measure(Masks(chip, ~chip, chip & False)), Recipe()).status == "REVIEW"
    assert not postprocess(Prediction.from_masks(Masks(chip, ~chip, chip & False))).void.any()


def test_lifted_counts_as_chip_and_is_never_ok():
    labels = joints(10)
    labels[80:110, 10:110] = 3
    assert measure(Masks.from_labels(labels)).void_ratio == 0.1
    assert verdict(labels) == Verdict(Status.REVIEW, "Joint 1 may be lifted.")


def test_recipe_rules():
    assert verdict(joints(15), largest_void_limit=0.1).status == "FLAGGED"
    assert verdict(joints(5), expected_joints=2).status == "REVIEW"
    assert verdict(joints(0), void_limit=0.02).status == "OK"


@pytest.mark.parametrize("status", Status)
def test_escalating_never_clears(status):
    assert Verdict(status, "").escalate("doubt").status == ("REVIEW" if status == "OK" else status)


def test_the_template_is_the_defaults_and_its_examples_load(tmp_path):
    assert load_recipe(TEMPLATE) == Recipe()
    lines = [
        line[2:] if line.startswith("# [[") or " = " in line and line[0] == "#" else line
        for line in TEMPLATE.read_text().splitlines()
    ]
    (tmp_path / "r.toml").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    recipe = load_recipe(tmp_path / "r.toml")
    assert recipe.model_fields_set == set(Recipe.model_fields) and recipe.keep[0].width == 800


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b"void_limit = 30", "void_limit = 30"),
        (b"", "holds no setting"),
        (b"voidlimit = 0.3", "voidlimit"),
        (b"void_limit = 0,3", "line 1"),
        (b"void_limit = nan", "void_limit"),
        (b"polarity = 'up'", "polarity"),
        (b"[[keep]]\nx=1\ny=1\nwidth=0\nheight=1", "keep.0.width"),
        ("void_limit = 0.3".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_recipe_names_the_cause(tmp_path, text, named):
    (tmp_path / "r.toml").write_bytes(text)
    with pytest.raises(ValueError, match=named):
        load_recipe(tmp_path / "r.toml")
