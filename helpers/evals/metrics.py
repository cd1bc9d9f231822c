"""Overlap, rates with their intervals, and paired comparisons."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats

PASSING_IOU = 0.7


def iou(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Intersection over union of two boolean masks of one shape. Two empty masks agree, and score 1."""
    if predicted.dtype != bool or truth.dtype != bool:
        raise ValueError(
            f"IoU takes boolean masks, not {predicted.dtype} and {truth.dtype}. "
            "Pick one class (labels == 2) or apply a threshold (probability > 0.5)."
        )
    if predicted.shape != truth.shape:
        raise ValueError(f"The masks differ in shape: {predicted.shape} and {truth.shape}.")
    union = np.count_nonzero(predicted | truth)
    return float(np.count_nonzero(predicted & truth) / union) if union else 1.0


@dataclass(frozen=True)
class Rate:
    """A count out of a total. With a total of zero the rate is NaN: unmeasured, not failed."""

    hits: int
    total: int

    @property
    def value(self) -> float:
        return self.hits / self.total if self.total else float("nan")

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval, which stays honest for small samples and rates near 0 or 1."""
        if not self.total:
            return 0.0, 1.0
        low, high = stats.binomtest(self.hits, self.total).proportion_ci(method="wilson")
        return float(low), float(high)

    def __repr__(self) -> str:
        low, high = self.interval
        return f"{self.hits}/{self.total} = {self.value:.0%} ({low:.0%} to {high:.0%})" if self.total else "no cases"


def rate(outcomes: Iterable[object]) -> Rate:
    """The share of `outcomes` that are true."""
    flags = [bool(outcome) for outcome in outcomes]
    return Rate(sum(flags), len(flags))


@dataclass(frozen=True)
class Comparison:
    """Two versions on the same scans. `p_value` is how often chance alone gives so uneven a split."""

    fixed: int
    broken: int
    p_value: float


def compare_paired(passed_before: Iterable[bool], passed_after: Iterable[bool]) -> Comparison:
    """McNemar's exact test. Only the scans on which the versions differ carry evidence."""
    pairs = list(zip(passed_before, passed_after, strict=True))
    fixed = sum(bool(after and not before) for before, after in pairs)
    broken = sum(bool(before and not after) for before, after in pairs)
    return Comparison(fixed, broken, float(stats.binomtest(fixed, fixed + broken).pvalue) if fixed + broken else 1.0)
