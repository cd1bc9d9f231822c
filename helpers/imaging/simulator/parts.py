"""Solder joints as attenuation maps with their true masks.

At 100 kV, 50 µm of solder attenuates by about 0.3, a 0.2 mm lead frame by 0.4 and a 0.4 mm ball by 2.
The ranges below are wider than that on purpose, to cover other parts and tubes.
"""

from dataclasses import dataclass

import numpy as np

from helpers.imaging.masks import Masks
from helpers.imaging.simulator import board
from helpers.imaging.simulator.canvas import Canvas, blur, box, disc, log_uniform, smooth_noise, turn
from helpers.imaging.simulator.voids import bubble, scatter_bubbles, void_layer

Pads = list[tuple[np.ndarray, np.ndarray]]  # each pad's centre and half size


@dataclass(frozen=True)
class Part:
    attenuation: np.ndarray
    masks: Masks


def split_pads(rng: np.random.Generator, half_size: np.ndarray, columns: int, rows: int) -> Pads:
    pitch = 2 * half_size / (columns, rows)
    half_gap = rng.uniform(0.025, 0.1) * (np.array([columns, rows]) > 1)
    return [((np.array(cell) + 0.5) * pitch - half_size, pitch / 2 - half_gap) for cell in np.ndindex(columns, rows)]


def pad_coverage(rng: np.random.Generator, canvas: Canvas, pads: Pads) -> np.ndarray:
    """Rounded rectangles, some with notches or a pin-1 chamfer."""
    rounding = 1.0 if rng.random() < 0.04 else rng.uniform(0.01, 0.25)
    cuts = []
    for centre, half in pads:
        if rng.random() < 0.3:
            cuts.append(turn(box((0, 0), np.full(2, half.min() * rng.uniform(0.05, 0.18))), np.pi / 4) + centre + half)
        if rng.random() < 0.25:
            x, radius = rng.uniform(-0.7, 0.7) * half[0], half.min() * rng.uniform(0.06, 0.2)
            cuts += [box((x, side * half[1]), (radius, radius), rng.uniform(0.4, 1)) + centre for side in (-1, 1)]
    return canvas.fill(box(centre, half, rounding) for centre, half in pads) * (1 - canvas.fill(cuts))


def lift(rng: np.random.Generator, canvas: Canvas, pad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A tilted chip: return where its solder has drawn back, and the wedge that the rest forms."""
    x, y = canvas.coordinates()
    angle = rng.uniform(0, 2 * np.pi)
    height = x * float(np.cos(angle)) + y * float(np.sin(angle))
    front = height + 0.05 * smooth_noise(rng, canvas.size, 7) + 0.025 * smooth_noise(rng, canvas.size, 20)
    edge = float(np.quantile(front[pad > 0.5], rng.uniform(0.6, 0.9)))
    lifted = np.clip((front - edge) * canvas.px_per_unit / 2 + 0.5, 0, 1) * pad
    return lifted, np.clip(1.3 + rng.uniform(0.3, 0.6) * (height - edge), 0.5, 1.4)


def flat_joints(rng: np.random.Generator, canvas: Canvas, pads: Pads, share: float, lifted: bool) -> tuple[Part, float]:
    """Thin, even solder under metal pads. Also returns the solder's attenuation."""
    solder, metal = log_uniform(rng, 0.16, 1.0), log_uniform(rng, 0.12, 0.9)
    pad = pad_coverage(rng, canvas, pads)
    void, depth = void_layer(rng, canvas, pads, pad, share)
    thickness = 1 + rng.uniform(0, 0.12) * smooth_noise(rng, canvas.size, int(rng.integers(2, 6)))
    dry = canvas.blank()
    if lifted and (pad > 0.5).any():
        dry, thickness = lift(rng, canvas, pad)
        void, depth = void * (1 - dry), depth * (1 - dry)
    total = solder * thickness * (pad - depth - dry) + metal * pad
    if rng.random() < 0.5:  # the board's land reaches past the solder
        margin = rng.uniform(0.01, 0.06)
        total += rng.uniform(0.03, 0.25) * canvas.fill(box(centre, half + margin, 0.1) for centre, half in pads)
    if rng.random() < 0.4:  # glare, flux or underfill: a shadow that fades away from the pad
        reach_px = log_uniform(rng, 0.02, 0.16) * canvas.px_per_unit
        uneven = np.clip(1 + 0.6 * smooth_noise(rng, canvas.size, 3), 0, None)
        total += (solder + metal) * rng.uniform(0.15, 0.9) * blur(pad, reach_px) * (1 - pad) * np.minimum(uneven, 1.2)
    if rng.random() < 0.4:  # solder squeezed into a fillet, or thinning out, at the rim
        rim = 2 * pad * (1 - blur(pad, rng.uniform(0.01, 0.05) * canvas.px_per_unit)) * (1 - depth - dry)
        total += solder * rng.uniform(-0.6, 1.0) * rim * (1 + 0.4 * smooth_noise(rng, canvas.size, 5))
    return Part(total, Masks(pad > 0.5, (void > 0.5) & (pad > 0.5), (dry > 0.5) & (void <= 0.5))), solder


def qfn(rng: np.random.Generator, canvas: Canvas, share: float, lifted: bool) -> Part:
    half_size = rng.uniform(0.55, 0.75) * np.array([1, rng.choice([1, rng.uniform(0.7, 1)])])
    part, solder = flat_joints(rng, canvas, [(np.zeros(2), half_size)], share, lifted)
    total = part.attenuation + board.leads(rng, canvas, half_size, solder + rng.uniform(0, 0.4))
    if rng.random() < 0.75:
        total += board.die_and_wires(rng, canvas, half_size) * min(1.0, solder / 0.4)
    if rng.random() < 0.25:
        count = int(rng.integers(2, 6))
        centres = board.grid(np.zeros(2), count, count, 1.8 * half_size.min() / count)
        total += solder * board.vias(rng, canvas, centres, rng.uniform(0.02, 0.05))
    if rng.random() < 0.15:
        total += board.package_insides(rng, canvas, half_size, 0.7 * solder)
    return Part(total, part.masks)


def die_attach(rng: np.random.Generator, canvas: Canvas, share: float, lifted: bool) -> Part:
    """One plain solder layer, or the several pads of an LED or a power package."""
    half_size = rng.uniform(0.6, 0.9) * np.array([1, rng.choice([1, rng.uniform(0.45, 1)])])
    columns, rows = [(1, 1), (2, 1), (1, 2), (2, 2), (3, 2)][rng.choice(5, p=[0.58, 0.15, 0.1, 0.13, 0.04])]
    part, solder = flat_joints(rng, canvas, split_pads(rng, half_size, columns, rows), share, lifted)
    total = part.attenuation
    if rng.random() < 0.55:
        total += board.package_insides(rng, canvas, half_size, solder)
    if columns * rows > 1 and rng.random() < 0.5:  # a clip or a die that bridges the gap between pads
        span = np.array([rng.uniform(0.25, 0.7), rng.uniform(0.06, 0.25)])[:: 1 if columns > 1 else -1]
        centre = np.where(span == span.min(), rng.uniform(-0.6, 0.6) * half_size, 0)
        total += (
            rng.uniform(0.3, 1.2)
            * canvas.fill([box(centre, span, 0.2)])
            * np.where(part.masks.chip, 0.4, 1).astype(np.float32)
        )
    if rng.random() < 0.3:  # the package's body or substrate, larger than its pads and off centre
        body = box(rng.normal(0, 0.08, 2), half_size + rng.uniform(0.03, 0.3, 2), rng.uniform(0, 0.2))
        total += solder * rng.uniform(0.1, 0.6) * canvas.fill([body])
    if rng.random() < 0.25:
        total += board.die_and_wires(rng, canvas, half_size * 0.7) * min(1.0, solder / 0.4)
    if rng.random() < 0.25:
        total += board.legs(rng, canvas, half_size, rng.uniform(0.2, 0.4) + 0.4 * solder)
    return Part(total, part.masks)


def dome(rng: np.random.Generator, canvas: Canvas, share: float, lifted: bool) -> Part:
    """Solder reflowed on a bare pad: thick in the middle, and fading to nothing at the pad's edge."""
    half_size = rng.uniform(0.55, 0.88) * np.array([1, rng.uniform(0.45, 1)])
    pads = split_pads(rng, half_size, int(rng.integers(1, 3)), 1)
    pad = pad_coverage(rng, canvas, pads)
    x, y = canvas.coordinates()
    height, power, pointed, outlines = canvas.blank(), rng.uniform(2, 3), rng.uniform(0.8, 2.2), []
    for centre, half in pads:
        middle, reach = centre + half * rng.normal(0, 0.05, 2), half * rng.uniform(0.88, 1.1, 2)
        across = [
            np.clip(1 - np.abs((v - m) / r) ** power, 0, 1) for v, m, r in zip((x, y), middle, reach, strict=True)
        ]
        height += (across[0] * across[1]) ** pointed
        outlines += [o + middle for o in scatter_bubbles(rng, half * 0.65, share * rng.uniform(0.02, 0.3))]
    void = canvas.fill(outlines) * pad
    solder = log_uniform(rng, 0.7, 3.5) * height * pad * (1 - rng.uniform(0.35, 0.95) * void)
    land = rng.uniform(0.04, 0.18) * pad
    for centre, half in pads:  # the copper that the pad is opened on
        shift = np.sign(centre) * 0.5
        land += rng.uniform(0, 0.15) * canvas.fill(
            [box(centre + shift, half + np.abs(shift) + (0, rng.uniform(0, 0.6)))]
        )
    return Part((solder + land).astype(np.float32), Masks(pad > 0.5, void > 0.5, np.zeros_like(pad, bool)))


def add_sphere(layer: np.ndarray, centre_px: np.ndarray, radius_px: float, to_round: np.ndarray) -> None:
    """Add the path length through a sphere, in pixels, to `layer`. `to_round` undoes the view's tilt."""
    low = np.clip(centre_px - 1.7 * radius_px, 0, len(layer)).astype(int)
    high = np.clip(centre_px + 1.7 * radius_px + 2, 0, len(layer)).astype(int)
    offsets = np.stack(np.meshgrid(np.arange(low[0], high[0]), np.arange(low[1], high[1])), axis=-1) - centre_px
    squared = ((offsets @ to_round) ** 2).sum(axis=-1)
    layer[low[1] : high[1], low[0] : high[0]] += 2 * np.sqrt(np.maximum(radius_px**2 - squared, 0))


def bga(rng: np.random.Generator, canvas: Canvas, share: float, lifted: bool) -> Part:
    """A grid of balls. Voids are spheres too, so their edges fade. A voided ball swells."""
    count = int(rng.choice([1, 2, 3, 4, 5, 6, 8, 12, 20], p=[0.06, 0.11, 0.18, 0.17, 0.15, 0.11, 0.09, 0.07, 0.06]))
    count = min(count, max(1, int(0.8 * canvas.px_per_unit / canvas.smallest_ball_px)))
    pitch = 1.8 / count
    radius = pitch * (rng.uniform(0.45, 0.5) if rng.random() < 0.1 else rng.uniform(0.22, 0.4))
    centres = board.grid(np.zeros(2), count, max(1, count - rng.choice(3, p=[0.7, 0.2, 0.1])), pitch)
    if count >= 6 and rng.random() < 0.4:  # an empty middle, or empty lanes
        reach = np.abs(centres).max(axis=1) if rng.random() < 0.4 else 3 * np.abs(centres).min(axis=1)
        centres = centres[reach > rng.uniform(0.2, 0.55)]
    scale, voided, faint = canvas.px_per_unit, rng.uniform(0.3, 1), rng.uniform(0.8, 2.4)
    to_round = np.linalg.inv(canvas.view) * scale
    balls, gas, cores, lands = canvas.blank(), canvas.blank(), canvas.blank(), []
    for centre in centres + rng.normal(0, 0.012 * pitch, centres.shape):
        ratio = min(0.6, share * log_uniform(rng, 0.1, 1.3)) * (rng.random() < voided)
        own = min(radius * rng.normal(1, 0.02) * (1 + 0.3 * ratio), 0.51 * pitch)
        add_sphere(balls, canvas.to_pixels(centre), own * scale, to_round)
        # A gap one pixel wide keeps touching balls apart in the mask.
        add_sphere(
            cores,
            canvas.to_pixels(centre),
            min(own * scale, max(0.5 * pitch * scale - 1.3, 0.35 * pitch * scale)),
            to_round,
        )
        for part in rng.dirichlet(np.full(rng.choice([1, 2, 4], p=[0.55, 0.25, 0.2]), 0.8)) if ratio else ():
            void_radius = own * np.sqrt(ratio * part)
            offset = turn(np.array([0.92 * (own - void_radius) * np.sqrt(rng.random()), 0]), rng.uniform(0, 7))
            add_sphere(gas, canvas.to_pixels(centre + offset), void_radius * scale, to_round)
        lands.append(centre)
    path = np.maximum(balls - faint * gas, 0.03 * balls) / (2 * radius * scale)
    total = log_uniform(rng, 0.7, 2.6) * np.minimum(path, rng.uniform(0.7, 1.2))  # a collapsed ball is flat on top
    shift = rng.normal(0, 0.08 * radius, 2)
    total += rng.uniform(0, 0.15) * canvas.fill(disc(c + shift, radius * 0.8) for c in lands)
    if rng.random() < 0.45:
        between = (centres + pitch / 2)[rng.random(len(centres)) < rng.uniform(0.3, 1)]
        total += 0.7 * board.vias(rng, canvas, between, radius * rng.uniform(0.2, 0.42))
    if rng.random() < 0.25:  # spatter
        total += 0.5 * canvas.fill(
            bubble(rng, radius * rng.uniform(0.1, 0.25), 0.1) + rng.uniform(-1, 1, 2) for _ in range(4)
        )
    if rng.random() < 0.25:  # capacitors on the other side of the board
        ends = [
            box(c + (side * 0.5 * pitch, 0), (0.2 * pitch, 0.35 * pitch), 0.3)
            for c in rng.uniform(-1, 1, (2, 2))
            for side in (-1, 1)
        ]
        total += rng.uniform(0.15, 0.7) * canvas.fill(ends)
    return Part(total, Masks(cores > 0, (gas > 0) & (cores > 0), np.zeros_like(total, bool)))


def nothing(rng: np.random.Generator, canvas: Canvas, share: float, lifted: bool) -> Part:
    empty = np.zeros((canvas.size, canvas.size), bool)
    return Part(board.no_part(rng, canvas).astype(np.float32), Masks(empty, empty, empty))
