import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from aisuite.utils.tools import Tools
from PIL import Image

from helpers import check_void_ratio, inspect_xray, normalize_xray
from helpers.agents.tools import Toolbox
from helpers.agents.workspace import Workspace
from helpers.imaging.mask_files import PALETTE, read_masks, save_masks
from helpers.imaging.masks import Masks
from helpers.imaging.reading import read_scan

HALF = np.zeros((60, 60), np.uint8)
HALF[10:50, 10:50], HALF[14:46, 15:40] = 1, 2
SCAN = np.arange(3600, dtype=np.uint16).reshape(60, 60)


def with_palette(labels, colours):
    picture = Image.fromarray(labels)
    picture.putpalette(np.ravel(colours).tolist())
    return picture


@pytest.mark.parametrize("name", ["x.tif", "x.tiff", "x.TIF", "x.png", "lot.tif.d/x.tif"])
def test_normalizing_never_touches_the_input(lab, name):
    (lab / name).parent.mkdir(exist_ok=True)
    Image.fromarray(SCAN).save(name)
    before = (lab / name).read_bytes()
    made = normalize_xray(Path(name))
    assert made == (Path("xraylab_out") / name).with_name("x_normalized.png").as_posix()
    assert read_scan(made).pixels.dtype == np.uint8 and np.ptp(read_scan(made).pixels) == 255
    assert (lab / name).read_bytes() == before
    assert normalize_xray(made) != made


def test_a_foreign_file_at_the_output_path_is_left_alone(lab):
    before = (lab / "scan_0451_mask.png").read_bytes()
    with pytest.raises(FileExistsError):
        Toolbox(Workspace(lab, out=lab)).inspect_xray("scan_0451.tif")
    assert (lab / "scan_0451_mask.png").read_bytes() == before


def test_equal_stems_get_different_outputs(lab):
    (lab / "lot2").mkdir()
    names = ["a.png", "a.tif", "lot2/a.png", "../a.png"]
    for name in names:
        Image.fromarray(SCAN).save(name)
    assert len(set(map(normalize_xray, names))) == 4


def test_every_page_is_handled(lab):
    tifffile.imwrite("two.tif", np.stack([read_scan("scan_0452.tif").pixels, read_scan("scan_0453.tif").pixels]))
    assert normalize_xray("two.tif").split() == [f"xraylab_out/two_page{n}_normalized.png" for n in (1, 2)]
    assert "status=FLAGGED" in inspect_xray("two.tif") and "Page 2 is the worst of 2" in inspect_xray("two.tif")


def test_non_finite_pixels_are_reported(lab):
    tifffile.imwrite("nan.tif", np.where(SCAN == 7, np.nan, SCAN).astype(np.float32))
    with pytest.warns(UserWarning, match="1 non-finite"):
        assert read_scan(normalize_xray("nan.tif")).pixels.max() == 255


CLEAR_MASKS = {
    "grey": Image.fromarray(HALF),
    "16-bit": Image.fromarray(HALF.astype(np.uint16)),
    "grey as RGBA": Image.fromarray(HALF).convert("RGBA"),
    "ours as RGB": with_palette(HALF, PALETTE).convert("RGB"),
    "ours as RGBA": with_palette(HALF, PALETTE).convert("RGBA"),
    "ours, quantized again": with_palette(HALF, PALETTE).convert("RGB").quantize(3),
    "VOC palette": with_palette(HALF, [(0, 0, 0), (128, 0, 0), (0, 128, 0)]),
}
AMBIGUOUS_MASKS = {
    "0, 255": Image.fromarray(np.uint8([0, 0, 255])[HALF]),
    "0, 127, 255": Image.fromarray(np.uint8([0, 127, 255])[HALF]),
    "[0, 255, 0]": with_palette(HALF, [(0, 0, 0), (0, 255, 0), (255, 0, 0)]).convert("RGBA"),
    "[128, 0, 0]": with_palette(np.uint8([0, 2, 1])[HALF], [(0, 0, 0), (0, 128, 0), (128, 0, 0)]),
    "255": Image.fromarray(HALF == 2),
    "not a mask": Image.fromarray(SCAN),
}


@pytest.mark.parametrize("kind", CLEAR_MASKS)
def test_a_clear_mask_gives_its_ratio(lab, kind):
    CLEAR_MASKS[kind].save("m.png")
    assert check_void_ratio("m.png").startswith(
        "void_ratio=0.500 status=FLAGGED threshold=0.3 void_px=800 chip_px=1600"
    )


@pytest.mark.parametrize("named", AMBIGUOUS_MASKS)
def test_an_ambiguous_mask_is_unmeasurable_and_names_its_values(lab, named):
    AMBIGUOUS_MASKS[named].save("m.png")
    assert "status=UNMEASURABLE" in check_void_ratio("m.png") and named in check_void_ratio("m.png")


def test_jpeg_and_empty_masks_are_unmeasurable(lab):
    Image.fromarray(HALF).save("m.jpg")
    Image.fromarray(HALF * 0).save("empty.png")
    assert all("status=UNMEASURABLE" in check_void_ratio(name) for name in ("m.jpg", "empty.png", "scan_0451.tif"))


def test_masks_survive_a_round_trip_after_containment(lab):
    chip, stray = HALF > 0, np.eye(60, dtype=bool)
    save_masks(Masks(chip, (HALF == 2) | stray, np.tri(60, k=-9, dtype=bool)), "m.png")
    back = read_masks("m.png")
    assert (back.chip == chip).all() and (back.void == (HALF == 2) | (stray & chip)).all()
    assert back.lifted.any() and not (back.lifted & back.void).any()


@pytest.mark.parametrize("threshold", [30, -0.1, float("nan")])
def test_a_threshold_is_a_fraction(lab, threshold):
    for tool, name in ((check_void_ratio, "scan_0451_mask.png"), (inspect_xray, "scan_0451.tif")):
        with pytest.raises(ValueError, match="0 to 1"):
            tool(name, threshold)


def test_inspecting_agrees_with_the_true_mask_and_with_its_own(lab):
    found, truth = Toolbox().inspect_xray("scan_0451.tif"), Toolbox().check_void_ratio("scan_0451_mask.png")
    assert found.status == truth.status == "FLAGGED"
    assert found.void_ratio == pytest.approx(truth.void_ratio, abs=0.02)
    assert Toolbox().check_void_ratio(found.mask_path).void_px == found.void_px
    assert json.loads(found.model_dump_json())["joints"] == 1


def test_schemas_describe_every_parameter_under_a_one_line_summary():
    for tool in Tools([normalize_xray, check_void_ratio, inspect_xray]).tools(format="plain"):
        assert tool["description"] and "\n" not in tool["description"]
        assert all(field["description"] for field in tool["parameters"]["properties"].values())


def test_a_misspelt_name_gets_near_matches(lab):
    with pytest.raises(FileNotFoundError, match="Did you mean scan_0451.tif"):
        inspect_xray("scan_451.tif")


def link(path, target):
    try:
        path.symlink_to(target, target_is_directory=target.is_dir())
    except OSError:
        pytest.skip("this account may not make links")


def test_confined_tools_neither_read_nor_write_outside(lab):
    outside = lab.parent / "private"
    outside.mkdir()
    Image.fromarray(SCAN).save(outside / "secret.png")
    link(lab / "link.png", outside / "secret.png")
    link(lab / "door", outside)
    tools = Toolbox(Workspace(lab, confined=True))
    for name in ("../private/secret.png", str(outside / "secret.png"), "link.png", "door/secret.png", "../missing.png"):
        with pytest.raises(PermissionError):
            tools.normalize_xray(name)
    assert tools.list_scans().scans == [f"scan_045{n}.tif" for n in (1, 2, 3, 4)]
    link(lab / "xraylab_out", outside)
    with pytest.raises(PermissionError):
        tools.normalize_xray("scan_0451.tif")
    assert [path.name for path in outside.iterdir()] == ["secret.png"]


def test_with_out_the_root_is_not_written_and_outputs_can_be_read(lab):
    before, tools = sorted(lab.iterdir()), Toolbox(Workspace(lab, lab.parent / "out", confined=True))
    assert tools.check_void_ratio(tools.inspect_xray("scan_0451.tif").mask_path).status == "FLAGGED"
    assert sorted(lab.iterdir()) == before


def test_a_clipped_copy_is_measured_through_its_original(lab):
    assert inspect_xray(normalize_xray("scan_0451.tif", 60, 99)) == inspect_xray("scan_0451.tif")
    assert check_void_ratio("xraylab_out/scan_0451_normalized.png") == inspect_xray("scan_0451.tif")
    assert "UNMEASURABLE" in inspect_xray("xraylab_out/scan_0451_mask.png")


def test_checking_a_doubted_mask_cannot_clear_its_scan_until_a_person_edits_it(lab):
    tifffile.imwrite("negative.tif", 65_535 - read_scan("scan_0452.tif").pixels)
    assert "status=REVIEW" in inspect_xray("negative.tif")
    mask = "xraylab_out/negative_mask.png"
    assert "status=REVIEW" in check_void_ratio(mask) and "polarity" in check_void_ratio(mask)
    Image.fromarray(read_masks(mask).to_labels()).save(mask)
    assert "status=OK" in check_void_ratio(mask)


def test_a_mask_is_not_inspected_as_if_it_were_a_scan(lab):
    assert "status=UNMEASURABLE" in (text := inspect_xray("scan_0451_mask.png")) and "check_void_ratio" in text


def test_checking_the_mask_of_a_joint_cut_by_padding_cannot_clear_its_scan(lab):
    tifffile.imwrite("cut.tif", np.pad(read_scan("scan_0452.tif").pixels[:, :250], 60))
    for text in (inspect_xray("cut.tif"), check_void_ratio("xraylab_out/cut_mask.png")):
        assert "status=REVIEW" in text and text.count("cuts joint 1") == 1
