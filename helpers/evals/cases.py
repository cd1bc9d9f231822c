"""Simulated scans with known truth, as eval cases."""

from collections.abc import Callable

import cv2
import numpy as np

from helpers.imaging.labels import Case
from helpers.imaging.normalization import stretch
from helpers.imaging.reading import Scan
from helpers.imaging.simulator import simulate_scan
from helpers.imaging.simulator.canvas import blur

# Each takes brightness from 0 to 1. The U-Net was trained on none of them.
Artefact = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def motion_blur(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.blur(image, (1 + 2 * round(len(image) * rng.uniform(0.005, 0.04)), 1))


def banding(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Detector rows with unequal offsets."""
    rows = rng.normal(0, rng.uniform(0.02, 0.1), len(image) // 6 + 1)
    return image + np.repeat(rows, 6)[: len(image), None]


def mesh(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A perforated carrier in the beam."""
    wave = np.sin(np.arange(len(image)) * 2 * np.pi * rng.uniform(10, 25) / len(image))
    return image * (1 + rng.uniform(0.08, 0.35) * np.tanh(3 * np.outer(wave, wave)))


def low_dose(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grain = blur(rng.standard_normal(image.shape, dtype=np.float32), 1.2)
    return image + rng.uniform(0.04, 0.14) * grain / grain.std()


def ghost(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The previous frame, still glowing in the detector."""
    return image + rng.uniform(0.1, 0.4) * np.roll(image, rng.integers(len(image) // 20, len(image) // 6, 2), (0, 1))


ARTEFACTS: dict[str, Artefact] = {f.__name__: f for f in (motion_blur, banding, mesh, low_dose, ghost)}


def with_artefact(case: Case, name: str, seed: int = 0) -> Case:
    image = ARTEFACTS[name](stretch(case.scan.pixels), np.random.default_rng([seed, *case.id.encode()]))
    return Case(f"{case.id}_{name}", Scan(np.clip(8_000 + 30_000 * image, 0, 65_535).astype(np.uint16)), case.truth)


def simulated_cases(
    count: int, seed: int, size: int = 384, kind: str | None = None, artefact: str | None = None
) -> list[Case]:
    """Seeded cases. `artefact` is a key of `ARTEFACTS`, or "mixed" for a different one on every other scan."""
    cases = []
    for number in range(count):
        scan = simulate_scan([seed, number], size, kind)
        case = Case(f"sim{seed}_{number:03}", Scan(scan.image), scan.masks)
        name = (
            artefact if artefact != "mixed" else list(ARTEFACTS)[number // 2 % len(ARTEFACTS)] if number % 2 else None
        )
        cases.append(with_artefact(case, name) if name else case)
    return cases


def pad_cases(count: int, seed: int, carrier: float = 0.0) -> list[Case]:
    """QFN pads with plenty of voids, on a perforated tray that changes the brightness by the share `carrier`.

    The shipped U-Net never saw such a tray, and at 0.1 often takes its pattern for voids.
    """
    wave = np.sin(np.arange(320) * 2 * np.pi / 22)
    tray = 1 + carrier * np.tanh(3 * np.outer(wave, wave))
    scans = [simulate_scan([seed, number], 320, "qfn", voiding=0.3, lifted=False) for number in range(count)]
    return [
        Case(f"sim{seed}_{n:03}", Scan((0.8 * s.image * tray).astype(np.uint16)), s.masks) for n, s in enumerate(scans)
    ]
