"""How unsure the network is about a scan."""

from dataclasses import dataclass

import numpy as np

from helpers.imaging.postprocessing import Prediction

GATE = 0.3
SAMPLED_PIXELS = 150_000


@dataclass(frozen=True)
class Confidence:
    """`uncertainty` runs from 0 to 1. A scan that is not `trusted` cannot be OK."""

    uncertainty: float
    trusted: bool


def entropy(probability: np.ndarray) -> np.ndarray:
    """Bits of doubt in each pixel: 0 at probability 0 or 1, and 1 at probability one half."""
    p = np.clip(probability, 1e-6, 1 - 1e-6, dtype=np.float32)
    return -(p * np.log2(p) + (1 - p) * np.log2(1 - p))


def estimate_confidence(prediction: Prediction, gate: float = GATE) -> Confidence:
    """The entropy of the mean MC-dropout probabilities, as a share of the area that they mark.

    The chip and the voids are scored apart, and the more doubtful one counts.
    """
    found = prediction.chip > 0.1
    rows, columns = np.flatnonzero(found.any(axis=1)), np.flatnonzero(found.any(axis=0))
    if not len(rows):
        return Confidence(1.0, trusted=False)
    step = max(1, round(np.sqrt(len(rows) * len(columns) / SAMPLED_PIXELS)))
    window = np.s_[rows[0] : rows[-1] + 1 : step, columns[0] : columns[-1] + 1 : step]
    chip, void = prediction.chip[window], prediction.void[window]
    chip_doubt, void_doubt = entropy(chip).sum(), (entropy(void) * chip).sum()
    # Without the last term, a faint speck would make a clean joint the most doubtful of all.
    shares = chip_doubt / (chip_doubt + chip.sum()), void_doubt / (void_doubt + void.sum() + 0.02 * chip.sum())
    uncertainty = round(float(max(shares)), 3)
    return Confidence(uncertainty, trusted=uncertainty <= gate)
