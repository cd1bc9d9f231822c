import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from helpers.imaging.normalization import BlankImageError, clip_percentiles, stretch


@given(arrays(st.sampled_from(["u1", "u2", "i2"]), (12, 17), fill=st.nothing()), st.floats(0, 40), st.floats(60, 100))
def test_clipping_agrees_with_numpy_within_one_level(image, low, high):
    black, white = np.percentile(image.astype(float), [low, high])
    assume(white - black >= 1)
    expected = np.clip((image - black) / (white - black), 0, 1) * 255
    assert np.abs(clip_percentiles(image, low, high) - expected).max() <= 1


@pytest.mark.parametrize(("low", "high"), [(98, 2), (0.02, 0.98), (-1, 50), (2, 101), (float("nan"), 98)])
def test_wrong_percentiles_name_the_unit(low, high):
    with pytest.raises(ValueError, match="0 to 100"):
        clip_percentiles(np.arange(100, dtype=np.uint8).reshape(10, 10), low, high)


@pytest.mark.parametrize("feature_rows", [0, 1])
def test_a_flat_image_is_an_error(feature_rows):
    image = np.full((100, 100), 4660, np.uint16)
    image[:feature_rows] = 100
    with pytest.raises(BlankImageError):
        clip_percentiles(image)


def test_stretch_keeps_a_small_joints_void_and_ignores_hot_pixels():
    image = np.random.default_rng(0).normal(40_000, 200, (200, 200)).astype(np.uint16)
    image[90:110, 90:110], image[97:103, 97:103], image[5, 5], image[9, 9] = 10_000, 13_000, 65_535, 0
    stretched = stretch(image)
    assert stretched[92, 92] == 0
    assert stretched[100, 100] == pytest.approx(0.1, abs=0.005)


def test_stretch_keeps_a_void_in_solder_that_is_saturated_to_black():
    image = np.random.default_rng(0).normal(40_000, 200, (200, 200)).astype(np.uint16)
    image[50:150, 50:150], image[97:103, 97:103] = 0, 9_000
    assert stretch(image)[100, 100] > 0.08


def test_stretch_fills_a_nan_from_its_neighbours():
    image = np.tile(np.float32([0, 0, 0, 4, 4, 4]), (6, 1))
    image[2, 4] = np.nan
    assert stretch(image)[2].tolist() == pytest.approx([0, 0, 0, 1, 1, 1])
