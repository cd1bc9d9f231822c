from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import cv2
import numpy as np
import pytest
import torch
from matplotlib import cbook

from helpers.evals.metrics import iou
from helpers.imaging.batching import Batcher
from helpers.imaging.measuring import measure
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.reading import read_scan
from helpers.imaging.recipe import Recipe, Region
from helpers.imaging.segmentation import Segmenter
from helpers.imaging.simulator import PARTS, simulate_scan
from helpers.imaging.unet import load_unet

DATA = Path(__file__).parents[1] / "data"
GOOD, BAD, BALLS = (read_scan(DATA / f"scan_045{n}.tif").pixels for n in (2, 1, 3))
inspect = Pipeline()


@pytest.mark.parametrize("kind", PARTS)
def test_the_simulator_is_seeded_and_its_masks_are_possible(kind):
    first, again, other = (simulate_scan(seed, 96, kind, exported=True) for seed in (1, 1, 2))
    assert first.image.dtype == np.uint16 and (first.image == again.image).all() and (first.image != other.image).any()
    assert not ((first.masks.void | first.masks.lifted) & ~first.masks.chip).any()


def test_simulated_voids_are_brighter_than_solder():
    scan = simulate_scan(478, 128, "qfn", voiding=0.4, lifted=False)
    assert scan.image[scan.masks.void].mean() > 1.1 * scan.image[scan.masks.chip & ~scan.masks.void].mean()


def test_a_file_always_gets_the_same_result():
    first, second = inspect(GOOD), inspect.swap(segmentation_model=Segmenter())(GOOD)
    assert first.verdict == second.verdict and first.confidence == second.confidence
    assert first.verdict.status == "OK"


def test_dropout_samples_differ_by_seed():
    model, image = load_unet(), torch.rand(1, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        assert not torch.equal(model.sample(image, 1, seed=0), model.sample(image, 1, seed=1))


def with_hot_pixels(image):
    image = image.copy()
    image[::37, ::41] = 65535
    return image


def with_caption(image, level=None):
    ink = cv2.putText(np.zeros(image.shape, np.uint8), "130 kV 2026", (8, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    return np.where(ink > 127, level or image.max(), image)


CHANGES = {
    "turned": np.rot90,
    "mirrored": np.fliplr,
    "doubled": lambda image: cv2.resize(image, None, fx=2, fy=2),
    "1,500-pixel joint": lambda image: cv2.resize(image, (2400, 2400)),
    "half exposure": lambda image: image // 2,
    "8 bits": lambda image: (image >> 8).astype(np.uint8),
    "12 bits": lambda image: image >> 4,
    "32 bits": lambda image: image.astype(np.uint32) << 16,
    "float": lambda image: image / 65535,
    "hot pixels": with_hot_pixels,
    "black padding": lambda image: np.pad(image, ((0, 200), (150, 40))),
    "caption": with_caption,
    "padding far below the exposure": lambda image: np.pad(image // 8 + 30_000, ((0, 200), (150, 40))),
    "a caption far above the exposure": lambda image: with_caption(image // 16, 65_535),
    "small in the frame": lambda image: np.pad(image, 900, constant_values=np.percentile(image, 90)),
}


def test_padding_does_not_hide_that_the_frame_cuts_a_joint():
    result = inspect(np.pad(GOOD[:, :250], 60))
    assert result.verdict.status == "REVIEW" and "cuts joint 1" in result.verdict.reason
    assert "black padding left out" in result.scan.assumptions


@pytest.mark.parametrize("change", CHANGES)
def test_the_same_part_gives_the_same_result(change):
    for image in (GOOD, BAD):
        plain, changed = inspect(image), inspect(CHANGES[change](image))
        assert changed.verdict.status == plain.verdict.status
        assert changed.measurement.void_ratio == pytest.approx(plain.measurement.void_ratio, abs=0.01)


def test_twenty_pixel_balls_are_counted_on_a_large_board():
    ball_px = 2 * np.sqrt(np.median([joint.area_px for joint in inspect(BALLS).measurement.joints]) / np.pi)
    small = cv2.resize(BALLS, None, fx=20 / ball_px, fy=20 / ball_px, interpolation=cv2.INTER_AREA)
    assert len(inspect(np.tile(small, (5, 6))).measurement.joints) == 30 * 16


@pytest.mark.parametrize("image", [GOOD, BAD, BALLS])
def test_a_negative_is_not_ok_until_the_recipe_says_so(image):
    verdict = inspect(65535 - image).verdict
    assert verdict.status != "OK" and "polarity" in verdict.reason
    assert (
        inspect.swap(recipe=Recipe(polarity="metal_bright"))(65535 - image).verdict.status
        == inspect(image).verdict.status
    )


def test_what_is_no_joint_is_never_ok():
    rng, ramp = np.random.default_rng(0), np.tile(np.linspace(0, 60_000, 400), (300, 1))
    photograph = read_scan(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    images = [
        np.full((300, 300), 500),
        np.full((9, 9), np.nan),
        np.ones((1, 1)),
        ramp,
        ramp.T,
        photograph,
        photograph.pixels,
    ]
    images += [cv2.GaussianBlur(rng.normal(size=(300, 300)), (0, 0), sigma) for sigma in (0.1, 2, 8, 25)]
    assert [inspect(image).verdict.status == "OK" for image in images] == [False] * len(images)


def test_lifted_chips_are_found_and_never_ok():
    scans = [simulate_scan([40, n], 320, ("qfn", "die_attach")[n % 2], voiding=0.1, lifted=True) for n in range(16)]
    results = [inspect(scan.image) for scan in scans]
    assert np.mean([iou(r.masks.lifted, s.masks.lifted) for r, s in zip(results, scans, strict=True)]) >= 0.7
    assert "OK" not in [result.verdict.status for result in results]


def test_joints_with_no_voids_can_pass():
    scans = [simulate_scan([42, n], 320, ("qfn", "die_attach")[n % 2], voiding=0, lifted=False) for n in range(10)]
    assert [inspect(scan.image).verdict.status for scan in scans].count("OK") >= 7


def test_regions_choose_what_is_measured():
    both, left = np.hstack([GOOD, cv2.resize(BAD, GOOD.shape)]), Region(x=0, y=0, width=len(GOOD), height=len(GOOD))
    assert inspect.swap(recipe=Recipe(keep=(left,)))(both).verdict.status == "OK"
    assert inspect.swap(recipe=Recipe(exclude=(left,)))(both).verdict.status == "FLAGGED"


def test_a_region_that_cuts_a_joint_is_never_ok():
    half = Region(x=0, y=0, width=len(GOOD) // 2, height=len(GOOD))
    assert inspect.swap(recipe=Recipe(exclude=(half,)))(GOOD).verdict.status == "REVIEW"


def test_only_safetensors_load(tmp_path):
    torch.save(load_unet().state_dict(), tmp_path / "pickled.pt")
    with pytest.raises(ValueError, match="xraylab train"):
        load_unet(tmp_path / "pickled.pt")


def test_views_that_arrive_together_share_a_batch():
    sizes, release = [], Event()

    def slow_network(views):
        sizes.append(len(views))
        release.wait(10)
        return views + 1

    batcher = Batcher(slow_network, batch_size=8)
    with ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(batcher, [np.full((2, 2), n)]) for n in range(5)]
        while sum(sizes) + len(batcher.waiting) < 5:
            release.wait(0.01)
        release.set()
    assert [job.result()[0][0, 0] for job in jobs] == [1, 2, 3, 4, 5] and len(sizes) <= 2


DEVICES = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS device")),
    "cpu",
]


@pytest.mark.parametrize("device", DEVICES)
def test_each_device_agrees_with_the_cpu_in_float32(device):
    reference = Pipeline(segmentation_model=Segmenter(device="cpu", dtype=torch.float32))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(Pipeline(segmentation_model=Segmenter(device=device)), (GOOD, BAD, BALLS)))
    for image, found in zip((GOOD, BAD, BALLS), results, strict=True):
        expected = reference(image).masks
        assert iou(found.masks.chip, expected.chip) > 0.98 and iou(found.masks.void, expected.void) > 0.95
        assert len(found.measurement.joints) == len(measure(expected).joints)
