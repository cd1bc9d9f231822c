"""Drawing in part coordinates, where the frame spans about -1 to 1 whatever its size in pixels."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

SUBPIXEL_BITS = 4


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def turn(points: np.ndarray, radians: float) -> np.ndarray:
    cos, sin = np.cos(radians), np.sin(radians)
    return points @ np.array([[cos, sin], [-sin, cos]])


def ring(count: int = 32) -> np.ndarray:
    """Points on the unit circle, shape (count, 2)."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


Pair = tuple[float, float] | np.ndarray
CIRCLE = ring()


def disc(centre: Pair, radius: float) -> np.ndarray:
    return CIRCLE * radius + centre


def box(centre: Pair, half_size: Pair, rounding: float = 0.0) -> np.ndarray:
    """A rectangle. `rounding` runs from 0 (sharp corners) to 1 (a stadium)."""
    radius = rounding * min(half_size)
    corners = np.repeat([(1, 1), (-1, 1), (-1, -1), (1, -1)], len(CIRCLE) // 4, axis=0)
    return corners * np.subtract(half_size, radius) + CIRCLE * radius + centre


def blur(image: np.ndarray, sigma_px: float) -> np.ndarray:
    """Gaussian blur. A wide one runs on a shrunken copy, so that its cost does not grow with sigma."""
    if sigma_px <= 4:
        return cv2.GaussianBlur(image, (0, 0), max(sigma_px, 0.01))
    height, width = image.shape
    size = (max(2, round(width * 3 / sigma_px)), max(2, round(height * 3 / sigma_px)))
    small = cv2.GaussianBlur(cv2.resize(image, size, interpolation=cv2.INTER_AREA), (0, 0), 3)
    return cv2.resize(small, (width, height))


def smooth_noise(rng: np.random.Generator, size: int, cells: int) -> np.ndarray:
    """A (size, size) field of about unit spread, with `cells` bumps across."""
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


@dataclass(frozen=True)
class Canvas:
    """A square frame and the view of the part in it: `pixel = point @ view + centre`."""

    size: int
    view: np.ndarray
    centre: np.ndarray
    smallest_ball_px: float = 20

    @property
    def px_per_unit(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.view))))

    def blank(self) -> np.ndarray:
        return np.zeros((self.size, self.size), np.float32)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return points @ self.view + self.centre

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """The part's x and y at every pixel."""
        inverse = np.linalg.inv(self.view).astype(np.float32)
        steps = np.arange(self.size, dtype=np.float32)
        dx, dy = (steps - float(self.centre[0]))[None, :], (steps - float(self.centre[1]))[:, None]
        return dx * inverse[0, 0] + dy * inverse[1, 0], dx * inverse[0, 1] + dy * inverse[1, 1]

    def fill(self, shapes: Iterable[np.ndarray], levels: Iterable[float] | None = None) -> np.ndarray:
        """How much of each pixel the polygons cover, from 0 to 1, times each polygon's level."""
        shapes = list(shapes)
        # OpenCV's own anti-aliasing widens shapes by most of a pixel, which would bias small voids.
        layer = np.zeros((2 * self.size, 2 * self.size), np.uint8)
        for shape, level in zip(shapes, [1.0] * len(shapes) if levels is None else levels, strict=True):
            cv2.fillPoly(layer, [self._fixed_point(shape)], (255 * level,), cv2.LINE_8, SUBPIXEL_BITS)
        return self._halve(layer)

    def stroke(self, paths: Iterable[np.ndarray], width: float, closed: bool = False) -> np.ndarray:
        """How much of each pixel the lines cover, from 0 to 1."""
        layer = np.zeros((2 * self.size, 2 * self.size), np.uint8)
        thickness = max(1, round(2 * width * self.px_per_unit))
        cv2.polylines(layer, [self._fixed_point(p) for p in paths], closed, (255,), thickness, shift=SUBPIXEL_BITS)
        return self._halve(layer)

    def _fixed_point(self, points: np.ndarray) -> np.ndarray:
        return np.rint((2 * self.to_pixels(points) + 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)

    def _halve(self, layer: np.ndarray) -> np.ndarray:
        return cv2.resize(layer, (self.size, self.size), interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def random_canvas(rng: np.random.Generator, size: int, zoom: float, drift: float, smallest_ball_px: float) -> Canvas:
    """A view that is mostly square to the frame, and sometimes turned or tilted."""
    angle = rng.choice([0, rng.normal(0, 0.03), rng.uniform(0, np.pi)], p=[0.4, 0.45, 0.15])
    view = turn(np.eye(2), angle)
    view /= np.abs(view).sum(axis=0).max()  # a turned part still fits
    if rng.random() < 0.2:
        direction = rng.choice([0, rng.uniform(0, np.pi)])
        view = turn(turn(view, direction) * (rng.uniform(0.6, 1), 1), -direction)
    view = turn(view, rng.integers(4) * np.pi / 2)
    return Canvas(size, view * zoom * size / 2, size / 2 * (1 + rng.uniform(-drift, drift, 2)), smallest_ball_px)
