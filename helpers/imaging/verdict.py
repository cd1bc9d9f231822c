"""The rules that turn a measurement into a verdict. No model takes part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from helpers.imaging.measuring import Measurement
from helpers.imaging.recipe import Recipe


class Status(StrEnum):
    """Worst first."""

    FLAGGED = "FLAGGED"
    UNMEASURABLE = "UNMEASURABLE"
    REVIEW = "REVIEW"
    OK = "OK"


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str

    def escalate(self, reason: str) -> "Verdict":
        """Send an OK scan to review. No other verdict changes, so a critic can never clear one."""
        return Verdict(Status.REVIEW, reason) if self.status is Status.OK else self


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def over_limit(measurement: Measurement, recipe: Recipe) -> Iterator[str]:
    worst = max(measurement.joints, key=lambda joint: joint.void_ratio)
    if worst.void_ratio > recipe.void_limit:
        yield f"Joint {worst.id} is {worst.void_ratio:.1%} void, over the limit of {percent(recipe.void_limit)}."
    worst, limit = max(measurement.joints, key=lambda joint: joint.largest_void_ratio), recipe.largest_void_limit
    if limit is not None and worst.largest_void_ratio > limit:
        yield f"One void covers {worst.largest_void_ratio:.1%} of joint {worst.id}, over the limit of {percent(limit)}."


def cut_joints(measurement: Measurement) -> Iterator[str]:
    if cut := [joint.id for joint in measurement.joints if joint.cut_by_frame]:
        yield f"The frame cuts joint {cut[0]}" + (f" and {len(cut) - 1} more." if cut[1:] else ".")


def needs_a_look(measurement: Measurement, recipe: Recipe) -> Iterator[str]:
    joints, limit = measurement.joints, recipe.void_limit
    if measurement.stray_void_px:
        yield f"{measurement.stray_void_px:,} void pixels lie outside every joint."
    if lifted := [joint.id for joint in joints if joint.lifted_px]:
        yield f"Joint {lifted[0]} may be lifted."
    yield from cut_joints(measurement)
    if recipe.expected_joints not in (None, len(joints)):
        yield f"Found {len(joints)} joint(s), but the recipe expects {recipe.expected_joints}."
    worst = max(joints, key=lambda joint: joint.void_ratio)
    if limit - min(recipe.review_band, limit / 4) < worst.void_ratio <= limit:
        yield f"Joint {worst.id} is {worst.void_ratio:.1%} void, close to the limit of {percent(limit)}."


def decide(measurement: Measurement, recipe: Recipe, doubts: Sequence[str] = ()) -> Verdict:
    """The worst joint decides. `doubts` are further reasons why the scan must not pass."""
    worst = measurement.worst
    if worst is None:
        stray = f" {measurement.stray_void_px:,} void pixels lie outside any chip." if measurement.stray_void_px else ""
        return Verdict(Status.UNMEASURABLE, f"No joint was found.{stray}")
    failures, doubts = list(over_limit(measurement, recipe)), [*doubts, *needs_a_look(measurement, recipe)]
    if failures or doubts:
        return Verdict(Status.FLAGGED if failures else Status.REVIEW, " ".join(dict.fromkeys(failures + doubts)))
    return Verdict(
        Status.OK, f"The worst joint is {worst.void_ratio:.1%} void, within the limit of {percent(recipe.void_limit)}."
    )
