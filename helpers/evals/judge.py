"""A vision model as the judge of masks, and the correction of its pass rate for its own mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import aisuite
import numpy as np
from scipy import stats

from helpers.agents.reflection import LEGEND, Answer, Reply, ask_json, close_overlay, picture_messages
from helpers.evals.metrics import Rate, rate
from helpers.imaging.masks import Masks
from helpers.imaging.postprocessing import region_areas

RESAMPLES = 4_000


class Rating(Answer):
    rating: Literal["plausible", "borderline", "implausible"]
    reason: str


def describe(masks: Masks) -> str:
    share = masks.void.sum() / max(1, masks.chip.sum())
    return f"The mask has {len(region_areas(masks.void))} voids covering {share:.0%} of the chip."


def judge_mask(client: aisuite.Client, model: str, image: np.ndarray, masks: Masks) -> Reply[Rating]:
    question = (
        f"{LEGEND} {describe(masks)} Rate the mask as plausible, borderline or implausible, with a one-sentence reason."
    )
    return ask_json(client, model, picture_messages(close_overlay(image, masks), question), Rating)


@dataclass(frozen=True)
class Correction:
    """The share of masks that are really good, and the measurements that it rests on."""

    estimate: float
    interval: tuple[float, float]
    raw: Rate
    true_positive: Rate
    true_negative: Rate


def correct_pass_rate(
    good: Sequence[bool], passed: Sequence[bool], judged: Sequence[bool], seed: int = 0
) -> Correction:
    """Correct a judge's pass rate (Rogan and Gladen's formula), with a 95% bootstrap interval.

    Args:
        good: For each labelled mask, whether it is really good.
        passed: For each labelled mask, whether the judge passed it.
        judged: For each unlabelled mask, whether the judge passed it.

    Raises:
        ValueError: The labelled masks do not show that the judge beats chance.
    """
    pairs = list(zip(good, passed, strict=True))
    raw, hit, caught = rate(judged), rate(p for g, p in pairs if g), rate(not p for g, p in pairs if not g)
    if not (raw.total and hit.total and caught.total):
        raise ValueError("This needs good labelled masks, bad labelled masks and judged masks, and one group is empty.")
    table = [[hit.hits, hit.total - hit.hits], [caught.total - caught.hits, caught.hits]]
    if stats.fisher_exact(table, alternative="greater").pvalue > 0.05:
        raise ValueError(
            f"The judge is not shown to be better than chance (good passed: {hit}; bad caught: {caught}), "
            "so its rate cannot be corrected."
        )

    def corrected(pass_rate: np.ndarray, tpr: np.ndarray, tnr: np.ndarray) -> np.ndarray:
        return np.clip((pass_rate + tnr - 1) / np.maximum(tpr + tnr - 1, 1e-9), 0, 1)

    # Both sets are samples, so both are resampled. Half a count each way keeps a perfect score from looking certain.
    rng, rates = np.random.default_rng(seed), (raw, hit, caught)
    draws = corrected(*(rng.binomial(r.total, (r.hits + 0.5) / (r.total + 1), RESAMPLES) / r.total for r in rates))
    low, high = np.percentile(draws, [2.5, 97.5])
    return Correction(
        float(corrected(*np.array([r.value for r in rates]))), (float(low), float(high)), raw, hit, caught
    )
