"""Seeded X-rays of solder joints, with their true masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from helpers.imaging.masks import Masks
from helpers.imaging.simulator import board, machine, parts
from helpers.imaging.simulator.canvas import random_canvas

PARTS = {"qfn": parts.qfn, "die_attach": parts.die_attach, "bga": parts.bga, "dome": parts.dome, "none": parts.nothing}
SIZES_PX = range(64, 8193)


@dataclass(frozen=True)
class SimulatedScan:
    image: np.ndarray
    masks: Masks
    kind: str


def simulate_scan(
    seed: int | Sequence[int],
    size: int = 512,
    kind: str | None = None,
    *,
    voiding: float | None = None,
    lifted: bool | None = None,
    exported: bool = False,
    zoom: float = 1.0,
    smallest_ball_px: float = 20,
) -> SimulatedScan:
    """Make one uint16 scan of shape (size, size). The same arguments give the same scan.

    Args:
        kind: A key of `PARTS`. By default a QFN, a die attach or a BGA.
        voiding: The void ratio to aim for. Measure the masks for the one reached.
        lifted: Whether a QFN or die is tilted off its solder. By default one in ten is.
        exported: Add what export software does: tone curves, sharpening, captions, padding and JPEG.
        zoom: Below 1 the part is smaller in the frame. Above about 1.1 the frame may cut it.
        smallest_ball_px: A BGA gets no more balls than fit at this width.
    """
    if size not in SIZES_PX:
        raise ValueError(f"size must be from {SIZES_PX[0]} to {SIZES_PX[-1]} pixels, not {size}.")
    if kind is not None and kind not in PARTS:
        raise ValueError(f"kind must be one of {', '.join(PARTS)}, not {kind!r}.")
    rng = np.random.default_rng(seed)
    kind = kind or str(rng.choice(["qfn", "die_attach", "bga"]))
    voiding = 0.002 + 0.75 * rng.beta(1.1, 2.4) if voiding is None else voiding
    lifted = rng.random() < 0.1 if lifted is None else lifted
    canvas = random_canvas(rng, size, zoom, 0.04 + 0.8 * abs(1 - zoom), smallest_ball_px)
    part = PARTS[kind](rng, canvas, voiding, lifted)
    image = machine.expose(rng, part.attenuation + board.copper(rng, canvas))
    if exported:
        image = machine.export(rng, image)
        if rng.random() < (0.3 if kind == "bga" else 0.12):
            image[machine.padding(rng, part.masks.chip)] = rng.choice([0, 1], p=[0.75, 0.25])
    return SimulatedScan(machine.digitize(rng, image), part.masks, kind)
