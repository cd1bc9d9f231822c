"""Everything in the beam that is not a joint. Each function returns attenuation (mu times thickness)."""

import numpy as np

from helpers.imaging.simulator.canvas import Canvas, blur, box, disc, log_uniform, smooth_noise, turn


def copper(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """Planes, cut-outs and traces."""
    total = canvas.blank()
    for _ in range(rng.integers(0, 5)):
        plane = box(
            rng.uniform(-1.2, 1.2, 2), (log_uniform(rng, 0.04, 1.3), rng.uniform(0.1, 1.3)), rng.uniform(0, 0.3)
        )
        total += rng.uniform(-0.1, 0.14) * canvas.fill([turn(plane, rng.integers(2) * np.pi / 2)])
    if rng.random() < 0.4:
        headings = np.cumsum(rng.integers(-1, 2, (rng.integers(2, 16), 4)), axis=1) + 2 * rng.integers(4)
        steps = np.stack([np.cos(headings * np.pi / 4), np.sin(headings * np.pi / 4)], axis=-1)
        traces = [rng.uniform(-1.3, 1.3, 2) + np.cumsum(s * rng.uniform(0.1, 0.7, (4, 1)), axis=0) for s in steps]
        total += rng.uniform(0.03, 0.12) * canvas.stroke(traces, log_uniform(rng, 0.01, 0.07))
    return total


def vias(rng: np.random.Generator, canvas: Canvas, centres: np.ndarray, radius: float) -> np.ndarray:
    """Plated holes: a dark ring when open, a dark disc when filled."""
    circles = [disc(centre, radius) for centre in centres]
    if rng.random() < 0.4:
        return rng.uniform(0.08, 0.9) * canvas.fill(circles)
    barrel = canvas.stroke(circles, radius * rng.uniform(0.15, 0.5), closed=True)
    return rng.uniform(0.1, 0.6) * barrel - rng.uniform(0, 0.08) * canvas.fill(circles)


def grid(centre: np.ndarray, columns: int, rows: int, pitch: float) -> np.ndarray:
    cells = np.array(list(np.ndindex(columns, rows)), float)
    return (cells - cells.mean(axis=0)) * pitch + centre


def package_insides(rng: np.random.Generator, canvas: Canvas, half_size: np.ndarray, contrast: float) -> np.ndarray:
    """Clips, stacked dies, slots and bumps over the joint. Their straight edges are what tells them from voids."""
    total = canvas.blank()
    for _ in range(rng.integers(1, 7)):
        centre = rng.uniform(-0.7, 0.7, 2) * half_size
        half_width, half_height = log_uniform(rng, 0.04, 0.9), log_uniform(rng, 0.04, 0.9)
        slab = canvas.fill([box(centre, (half_width, half_height), rng.uniform(0, 0.2))])
        if rng.random() < 0.3:  # sintered or filled material has a grain
            grain = rng.standard_normal(slab.shape, dtype=np.float32)
            slab = slab * (1 + rng.uniform(0.2, 0.9) * blur(grain, rng.uniform(0.4, 1.0) * canvas.size / 256))
            total += contrast * rng.uniform(0.3, 1.2) * slab
        else:
            total += contrast * rng.uniform(-0.55, 0.9) * slab
    for _ in range(rng.choice(3, p=[0.5, 0.3, 0.2])):
        radius = log_uniform(rng, 0.02, 0.14)
        middle, (columns, rows) = rng.uniform(-0.6, 0.6, 2) * half_size, rng.integers(1, 6, 2)
        centres = grid(middle, columns, rows, radius * rng.uniform(2.4, 4))
        centres = centres[(np.abs(centres) < half_size).all(axis=1)]
        total += contrast * log_uniform(rng, 0.2, 2.5) * canvas.fill(disc(centre, radius) for centre in centres)
    return total


def die_and_wires(rng: np.random.Generator, canvas: Canvas, half_size: np.ndarray) -> np.ndarray:
    """Silicon is almost invisible. What shows is the glue fillet around it, and gold bond wires."""
    half_die = half_size * rng.uniform(0.3, 0.92)
    outline = box((0, 0), half_die)
    die = canvas.fill([outline])
    fillet = blur(canvas.stroke([outline], rng.uniform(0.01, 0.08), closed=True), 0.012 * canvas.px_per_unit)
    total = rng.uniform(0, 0.06) * die + rng.uniform(0, 0.25) * fillet * (1 - die * rng.integers(2))
    if rng.random() < 0.7:
        along = np.linspace(-0.85, 0.85, rng.integers(2, 15))
        edge = np.concatenate([turn(np.stack([along, np.ones_like(along)], 1), k * np.pi / 2) for k in range(4)])
        edge = edge[rng.random(len(edge)) < rng.uniform(0.3, 1)]
        wires = [np.stack([p * half_die * 0.9, p * (half_size + 0.12) + rng.normal(0, 0.01, 2)]) for p in edge]
        bonds = canvas.fill(disc(wire[0], 0.008) for wire in wires)
        total += rng.uniform(0.08, 0.45) * (canvas.stroke(wires, rng.uniform(0.003, 0.012)) + bonds)
    return total


def leads(rng: np.random.Generator, canvas: Canvas, half_size: np.ndarray, solder: float) -> np.ndarray:
    """Rows of small joints around a thermal pad. They are not part of the chip mask."""
    pitch = 2 * half_size.mean() / rng.integers(4, 17)
    width, length = pitch * rng.uniform(0.2, 0.36), rng.uniform(0.07, 0.17)
    clearance, rounding, fan = rng.uniform(0.04, 0.2), rng.uniform(0.3, 1), rng.uniform(0.75, 1)
    lands, heels, fingers, pores = [], [], [], []
    for side in range(4) if rng.random() < 0.8 else (0, 2):
        span, reach = half_size[side % 2], half_size[1 - side % 2]
        count = int(2 * span / pitch)
        for x in (np.arange(count) - (count - 1) / 2) * pitch:
            y, angle = reach + clearance + length, side * np.pi / 2
            lands.append(turn(box((x, y), (width, length), rounding), angle))
            heels.append(turn(box((x, y + 0.4 * length), (width, 0.55 * length), 1), angle))
            fingers.append(turn(np.array([(x, y), (x, y - length), (x * fan, reach + 0.45 * clearance)]), angle))
            pores.append(turn(disc((x, y + rng.uniform(-0.7, 0.7) * length), width * rng.uniform(0, 0.55)), angle))
    tie_bars = [np.array([half_size, half_size + 0.4]) * corner for corner in ((1, 1), (1, -1), (-1, 1), (-1, -1))]
    frame = canvas.stroke(fingers, 1.5 * width) + canvas.stroke(tie_bars, rng.uniform(0.02, 0.07))
    joints = rng.uniform(0.6, 1.5) * canvas.fill(lands) + rng.uniform(0, 1) * blur(canvas.fill(heels), 1)
    return solder * (joints - rng.uniform(0, 0.7) * canvas.fill(pores)) + rng.uniform(0, 0.35) * np.minimum(frame, 1)


def legs(rng: np.random.Generator, canvas: Canvas, half_size: np.ndarray, metal: float) -> np.ndarray:
    """The wide legs and moulded body of a power package."""
    count, start = rng.integers(2, 5), half_size[1] + rng.uniform(0.04, 0.15)
    width = half_size[0] / count
    shapes = []
    for x in (np.arange(count) - (count - 1) / 2) * 2 * width:
        shapes += [
            box((x, start + 0.12), (width * rng.uniform(0.5, 0.85), 0.12), 0.2),
            box((x, start + 0.6), (0.35 * width, 0.5)),
        ]
    if rng.random() < 0.5:
        shapes.append(box((0, half_size[1] + 0.3), (0.3 * width, 0.3)))
    body = box((0, 0.15), (half_size[0] * 1.15, half_size[1] + 0.1), 0.1)
    return metal * rng.uniform(0.7, 1.4) * canvas.fill(shapes) + rng.uniform(0, 0.12) * canvas.fill([body])


def no_part(rng: np.random.Generator, canvas: Canvas) -> np.ndarray:
    """A scene with no solder joint: a bare board, a cloudy casting, a seam, or overlapping shapes."""
    size, choice = canvas.size, rng.integers(5)
    clouds = sum(smooth_noise(rng, size, 2**k) / rng.uniform(1.3, 2.4) ** k for k in range(1, 7))
    if choice == 0:
        return copper(rng, canvas) + vias(rng, canvas, rng.uniform(-1, 1, (rng.integers(1, 9), 2)), 0.02) * 0.3
    if choice == 1:
        return np.asarray(clouds * log_uniform(rng, 0.002, 0.6))
    if choice == 2:
        _, y = canvas.coordinates()
        seam = np.exp(-(np.abs((y + 0.04 * clouds) / rng.uniform(0.05, 0.5)) ** rng.uniform(2, 6)))
        x, _ = canvas.coordinates()
        pipe = np.sqrt(np.clip(1 - (x / rng.uniform(0.3, 0.9)) ** 2, 0, 1)) * rng.choice([0, 1.5])
        return pipe + rng.uniform(-1, 1) * seam * (1 + 0.3 * clouds) * (pipe > 0 if pipe.any() else 1) + 0.03 * clouds
    if choice == 3:
        x, y = canvas.coordinates()
        return rng.normal(0, 0.5) * x + rng.normal(0, 0.3) * y * y
    shapes = [rng.uniform(-1.2, 1.2, 2) + log_uniform(rng, 0.03, 0.7) * rng.normal(size=(4, 2)) for _ in range(60)]
    return 2 * canvas.fill(shapes, rng.random(len(shapes))) + rng.uniform(0.05, 0.5) * clouds
