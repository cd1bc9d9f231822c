"""The three masks of a scan, in memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

BACKGROUND, CHIP, VOID, LIFTED = range(4)


@dataclass(frozen=True)
class Masks:
    """Boolean (height, width) arrays. They are independent, so that an impossible result can be caught.

    Attributes:
        chip: The soldered area, its voids included.
        void: Gas pockets in the solder.
        lifted: The part of the chip that has come away from its solder.
    """

    chip: np.ndarray
    void: np.ndarray
    lifted: np.ndarray

    def __post_init__(self) -> None:
        layers = (self.chip, self.void, self.lifted)
        if any(m.dtype != bool or m.ndim != 2 or m.shape != self.chip.shape for m in layers):
            found = ", ".join(f"{m.dtype} {m.shape}" for m in layers)
            raise ValueError(f"Masks must be boolean 2-D arrays of one shape, not {found}.")

    def to_labels(self) -> np.ndarray:
        """Merge into one uint8 image: 0 background, 1 chip, 2 void, 3 lifted. Void wins over lifted."""
        labels = self.chip.astype(np.uint8)
        labels[self.lifted] = LIFTED
        labels[self.void] = VOID
        return labels

    @classmethod
    def from_labels(cls, labels: np.ndarray) -> Self:
        """Split a label image. The chip is every pixel that is not background."""
        return cls(chip=labels != BACKGROUND, void=labels == VOID, lifted=labels == LIFTED)
