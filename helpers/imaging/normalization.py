"""Grey levels to a common range: one way for measuring, another for viewing."""

import cv2
import numpy as np

TEXT_SHARE = 0.1  # more pure white than this is a saturated background
HEADROOM = 0.1


class BlankImageError(ValueError):
    """The image has no contrast to stretch."""


def exposed_range(smooth: np.ndarray) -> tuple[float, float]:
    """The darkest and brightest levels, leaving out black padding and burnt-in white text.

    In a 16-bit file those can lie far outside what the detector saw, and would squeeze it into a few greys.
    They keep some headroom, so that a void can never be clipped to the level of saturated solder.
    """
    low, high, _, _ = cv2.minMaxLoc(smooth)
    white = (smooth == high).view(np.uint8)
    has_text = 30 <= cv2.countNonZero(white) <= TEXT_SHARE * smooth.size
    if low != 0 and not has_text:
        return low, high
    exposed = (smooth != 0).view(np.uint8)
    if has_text:
        exposed &= 1 - cv2.dilate(white, np.ones((5, 5), np.uint8))  # with its smoothed edges
    darkest, brightest, _, _ = cv2.minMaxLoc(smooth, exposed)
    room = HEADROOM * (brightest - darkest)
    return (max(low, darkest - room), min(high, brightest + room)) if room else (low, high)


def inside_padding(normalized: np.ndarray) -> tuple[slice, slice]:
    """The window that is left without the wholly black rows and columns around the edge."""
    rows, columns = (np.flatnonzero(normalized.any(axis=axis)) for axis in (1, 0))
    return np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) else np.s_[:, :]


def stretch(image: np.ndarray) -> np.ndarray:
    """Map darkest to brightest onto float32 0 to 1, for measuring. A flat image becomes all zero.

    The range is taken after a 3×3 median, so a hot or dead pixel cannot set it, while a joint a few
    pixels across still does. Percentiles would clip away a joint that is small in the frame.
    """
    pixels = image if image.dtype in (np.uint8, np.uint16) else fill_gaps(image)
    low, high = exposed_range(cv2.medianBlur(np.ascontiguousarray(pixels), 3))
    scaled = np.subtract(pixels, low, dtype=np.float32)
    scaled *= 1 / (high - low) if high > low else 0
    return np.clip(scaled, 0, 1, out=scaled)


def fill_gaps(image: np.ndarray) -> np.ndarray:
    """A float32 copy in which NaN and infinite pixels take the mean of their finite neighbours."""
    pixels = image.astype(np.float32)
    gaps = ~np.isfinite(pixels)
    if gaps.all():
        raise BlankImageError("The image holds no finite pixel.")
    if gaps.any():
        pixels[gaps] = 0
        neighbours = cv2.blur((~gaps).astype(np.float32), (3, 3))[gaps]
        local = cv2.blur(pixels, (3, 3))[gaps] / np.maximum(neighbours, 0.01)
        pixels[gaps] = np.where(neighbours > 0.01, local, np.median(pixels[~gaps]))
    return pixels


def percentiles(image: np.ndarray, low: float, high: float) -> np.ndarray:
    """The same values as `np.percentile` over the finite pixels. For 8 and 16 bits a histogram saves the sort."""
    if image.dtype not in (np.uint8, np.uint16):
        finite = image[np.isfinite(image)]
        if not finite.size:
            raise BlankImageError("The image holds no finite pixel.")
        return np.percentile(finite.astype(np.float64), [low, high])
    levels = np.iinfo(image.dtype).max + 1
    below = np.cumsum(cv2.calcHist([image], [0], None, [levels], [0, levels]), dtype=np.float64)
    ranks = np.array([low, high]) / 100 * (below[-1] - 1)
    under, over = (np.searchsorted(below, rank, side="right") for rank in (np.floor(ranks), np.ceil(ranks)))
    return under + (over - under) * (ranks % 1)


def clip_percentiles(image: np.ndarray, low: float = 2.0, high: float = 98.0) -> np.ndarray:
    """Map the range between two percentiles onto uint8 0 to 255, for viewing.

    Raises:
        ValueError: The percentiles are out of order, or look like fractions.
        BlankImageError: Both percentiles fall on one grey level.
    """
    if not 0 <= low < high <= 100 or high <= 1:
        raise ValueError(
            f"Percentiles run from 0 to 100 with the low one first, such as 2 and 98. Got {low} and {high}."
        )
    black, white = percentiles(image, low, high)
    if white <= black:
        raise BlankImageError(f"The image is flat: percentiles {low:g} and {high:g} are both grey level {black:g}.")
    pixels = image if image.dtype in (np.uint8, np.uint16) else fill_gaps(image)
    gain = 255 / (white - black)
    return cv2.addWeighted(pixels, gain, pixels, 0, -black * gain, dtype=cv2.CV_8U)
