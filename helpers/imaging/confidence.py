"""How unsure the network is about a scan."""

from dataclasses import dataclass

import numpy as np

from helpers.imaging.postprocessing import Prediction

# Chosen on simulated scans, to hold back most failed results and few good ones. The U-Net card has the rates.
GATE = 0.38
SLIGHT_BITS = 0.2  # a chance of 3%: summed over a whole clean pad, less than that would swamp every real doubt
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

    The three masks are scored apart, and the most doubtful one counts.
    """
    found = prediction.chip > 0.1
    rows, columns = np.flatnonzero(found.any(axis=1)), np.flatnonzero(found.any(axis=0))
    if not len(rows):
        return Confidence(1.0, trusted=False)
    step = max(1, round(np.sqrt(len(rows) * len(columns) / SAMPLED_PIXELS)))
    window = np.s_[rows[0] : rows[-1] + 1 : step, columns[0] : columns[-1] + 1 : step]
    chip, void, lifted = prediction.chip[window], prediction.void[window], prediction.lifted[window]

    def share(doubt: np.ndarray, marked: np.ndarray, floor: float) -> float:
        doubt = doubt[doubt > SLIGHT_BITS]
        # Without the floor, a faint speck would make a clean joint the most doubtful of all.
        return float(doubt.sum() / (doubt.sum() + marked.sum() + floor * chip.sum()))

    shares = (
        share(entropy(chip), chip, 0),
        share(entropy(void) * chip, void, 0.008),
        share(entropy(lifted), lifted, 0.5),
    )
    uncertainty = round(max(shares), 3)
    return Confidence(uncertainty, trusted=uncertainty <= gate)
