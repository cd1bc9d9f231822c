"""Where voids sit in a flat solder layer, and what shapes they take."""

import numpy as np

from helpers.imaging.simulator.canvas import CIRCLE, Canvas, blur, box, log_uniform, smooth_noise, turn

ANGLES = np.arctan2(CIRCLE[:, 1], CIRCLE[:, 0])
WAVES = np.arange(2, 6)[:, None]


def bubble(rng: np.random.Generator, radius: float, roughness: float) -> np.ndarray:
    """An outline about the origin. Surface tension keeps small bubbles round."""
    strength = roughness * min(1.0, radius / 0.15)
    amplitudes = strength * rng.standard_normal(WAVES.shape) / (WAVES - 1) ** 1.2
    reach = np.exp((amplitudes * np.cos(WAVES * ANGLES + rng.uniform(0, 7, WAVES.shape))).sum(axis=0))
    return CIRCLE * (radius * reach / max(1.0, reach.max() / 1.15))[:, None]


def scatter_bubbles(
    rng: np.random.Generator, half_size: np.ndarray, share: float, taken: np.ndarray | None = None
) -> list[np.ndarray]:
    """Outlines that fill up to `share` of a pad centred on the origin, largest first."""
    short = float(half_size.min())
    largest = short * min(0.6, log_uniform(rng, 0.25, 1.1) * np.sqrt(share) + 0.02)
    roughness, crowding = rng.uniform(0.02, 0.2), rng.uniform(0.9, 1.15)
    radii = largest * (1 + np.arange(rng.integers(8, 170))) ** -rng.uniform(0.3, 0.9)
    radii = radii[: 1 + np.searchsorted(np.cumsum(np.pi * radii**2), share * 4 * half_size.prod())]
    specks = short * rng.uniform(0.005, 0.018, rng.choice([0, 15, 70]))
    placed = np.empty((0, 3)) if taken is None else taken
    outlines = []
    for radius in [*radii * rng.uniform(0.8, 1.1, len(radii)), *specks]:
        tries = rng.uniform(-1, 1, (24, 2)) * (half_size - radius * rng.uniform(0.95, 1.3) - 0.01 * short)
        gaps = np.linalg.norm(tries[:, None] - placed[:, :2], axis=2) - crowding * (placed[:, 2] + radius)
        free = tries[(gaps > 0.008).all(axis=1)]
        if len(free):
            placed = np.vstack([placed, [*free[0], radius]])
            outlines.append(bubble(rng, radius, roughness) + free[0])
    return outlines


def via_bubbles(rng: np.random.Generator, half_size: np.ndarray) -> list[np.ndarray]:
    """Gas trapped over a grid of thermal vias, or between windows of printed paste."""
    count = rng.integers(3, 8)
    pitch = 2 * half_size / count
    outlines, taken = [], []
    for cell in np.ndindex(count, count):
        centre = (np.array(cell) + 0.5 + rng.normal(0, 0.04, 2)) * pitch - half_size
        radius = float(pitch.min()) * (rng.uniform(0.5, 0.8) if rng.random() < 0.08 else log_uniform(rng, 0.08, 0.42))
        if rng.random() < 0.85 and (np.abs(centre) + radius < half_size).all():
            squared = turn(box((0, 0), (radius, radius * rng.uniform(0.8, 1)), rng.uniform(0.3, 1)), rng.normal(0, 0.1))
            outlines.append(centre + (squared if radius > 0.1 else bubble(rng, radius, 0.05)))
            taken.append([*centre, radius])
    return outlines + scatter_bubbles(rng, half_size, 0.005, np.reshape(taken, (-1, 3)))


def lakes(rng: np.random.Generator, canvas: Canvas, pad: np.ndarray, share: float, half_short: float) -> np.ndarray:
    """Coverage of large merged voids with thin walls between them, filling about `share` of the pad."""
    x, y = canvas.coordinates()
    x = x + half_short * rng.uniform(0.03, 0.14) * smooth_noise(rng, canvas.size, int(rng.integers(4, 9)))
    y = y + half_short * rng.uniform(0.03, 0.14) * smooth_noise(rng, canvas.size, int(rng.integers(4, 9)))
    inside = np.flatnonzero(pad > 0.5)
    seeds = rng.choice(inside, rng.integers(2, 9))
    nearest, second = np.full_like(x, 9), np.full_like(x, 9)
    for seed in seeds:
        distance = np.hypot(x - x.flat[seed], y - y.flat[seed])
        second = np.minimum(second, np.maximum(nearest, distance))
        nearest = np.minimum(nearest, distance)
    scale_px = half_short * canvas.px_per_unit
    cells = (second - nearest > half_short * rng.uniform(0.03, 0.2)) * (
        blur(pad, 0.04 * scale_px) > rng.uniform(0.7, 0.98)
    )
    cells &= nearest < np.quantile(nearest.flat[inside], min(1.0, 1.5 * share))
    rounded = blur(cells.astype(np.float32), rng.uniform(0.03, 0.08) * scale_px)
    walls = blur(cells.astype(np.float32), 0.012 * scale_px)
    return np.clip((rounded - 0.62) * 0.15 * scale_px + 0.5, 0, 1) * (walls > 0.5)


def void_layer(
    rng: np.random.Generator, canvas: Canvas, pads: list[tuple[np.ndarray, np.ndarray]], pad: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the voids' coverage, and the share of the solder's thickness that they take away.

    Args:
        pads: Each pad's centre and half size.
        pad: The pads' coverage.
        share: The void ratio to aim for.
    """
    half_short = float(min(size.min() for _, size in pads))
    merged = canvas.blank()
    if share == 0:
        return merged, merged
    if rng.random() < (0.75 if share > 0.33 else 0.2) and share > 0.06 and (pad > 0.5).any():
        merged, share = lakes(rng, canvas, pad, share, half_short), rng.uniform(0.01, 0.2)
    on_vias = share > 0.05 and not merged.any() and rng.random() < 0.15
    near_lake = blur(merged, 0.8) > 0.05
    outlines = []
    for centre, half_size in pads:
        for outline in via_bubbles(rng, half_size) if on_vias else scatter_bubbles(rng, half_size, share):
            column, row = np.clip(canvas.to_pixels(outline + centre), 0, canvas.size - 1).astype(int).T
            if not near_lake[row, column].any():
                outlines.append(outline + centre)
    # A bubble narrower than the layer is a sphere that leaves solder above and below it.
    gap = half_short * log_uniform(rng, 0.01, 0.07)
    depths = [min(1.0, (np.ptp(o, axis=0).mean() / 2 / gap) ** 0.7) * rng.uniform(0.85, 1) for o in outlines]
    coverage = np.maximum(canvas.fill(outlines), merged) * pad
    depth = np.maximum(canvas.fill(outlines, depths), merged) * pad
    meniscus = np.clip(2 * blur(coverage, 0.4 * gap * canvas.px_per_unit) - 0.2, 0, 1)
    return coverage, depth * (1 - rng.uniform(0, 0.6) * (1 - meniscus))
