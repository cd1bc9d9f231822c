"""Conversations about a void mask drawn in red on a simulated scan."""

import json
from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np
from PIL import Image

from helpers.agents.builtin.prompt import IMAGE_PX, Json
from helpers.agents.reflection import close_overlay, close_window
from helpers.evals.metrics import iou
from helpers.evals.spoiling import BAD_IOU, spoil
from helpers.imaging.masks import Masks
from helpers.imaging.overlay import draw_overlay
from helpers.imaging.postprocessing import drop_small
from helpers.imaging.simulator import simulate_scan
from training.examples.areas import FOLLOW_UPS
from training.examples.wording import Example, say, turn

PATCH_PX = 16
REASONS = {
    "good": "The red areas match the bright voids inside the chip.",
    "missed": "Bright voids inside the chip are left unmarked.",
    "false": "Red covers areas that are not voids.",
    "misplaced": "The red areas are shifted away from the bright voids.",
}
ROLE = "You are [an experienced X-ray inspector|an experienced X-ray inspector|a semiconductor imaging QA reviewer]."
LEGEND = [
    "[Red marks|The red areas are|Red shows|The red overlay shows] [the |][predicted|detected|proposed] voids[| on an X-ray of a solder joint| in this scan].[| Real voids are bright[| and lie inside the chip].| The blue line is the chip boundary.]",
    "This [X-ray|scan|image] [has|shows] a void mask [in red|drawn in red].",
    "",
]
ASK_VERDICT = [
    "[Is the mask plausible|Does the overlay look right|Do they match the voids that you can see|Is this segmentation believable|Does it fit the visible chip boundary and voids]?[| Answer plausible or not plausible[|, with one sentence].]",
    "[Judge|Check|Review] [the mask|the overlay|it][| against the visible chip boundary]: plausible or not plausible[|, and why]?",
]
ASK_RATING = "[Rate|Grade|Judge] [the mask|it|this segmentation][ as|:] plausible, borderline or implausible[|, with a one-sentence reason| and say why]."


@dataclass(frozen=True)
class Overlay:
    flaw: str
    slight: bool
    summary: str


def as_if_predicted(masks: Masks, rng: np.random.Generator) -> Masks:
    """A good network's mask is not the truth: it is smoother, and lacks the specks."""
    void = cv2.GaussianBlur(masks.void.astype(np.float32), (0, 0), rng.uniform(0.3, 1.3)) > rng.uniform(0.4, 0.6)
    return replace(masks, void=drop_small(void, int(rng.integers(1, 14))))


def learners_overlay(image: np.ndarray, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    """Not cropped, in another red and opacity, and perhaps without the chip boundary."""
    if rng.random() < 0.5:
        masks = replace(masks, chip=np.zeros_like(masks.chip))
    red = (int(rng.integers(190, 256)), int(rng.integers(0, 70)), int(rng.integers(0, 70)))
    return draw_overlay(image, masks, rng.uniform(0.25, 0.7), red)


def patch_shares(marked: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each patch that the vision encoder sees, the shares that are rightly marked, falsely marked and missed."""
    kinds = np.dstack([marked & truth, marked & ~truth, ~marked & truth]).astype(np.float32)
    return cv2.resize(kinds, (IMAGE_PX // PATCH_PX,) * 2, interpolation=cv2.INTER_AREA).reshape(-1, 3)


def make_overlays(seed: int) -> list[tuple[Image.Image, Overlay, np.ndarray]]:
    """A good and a bad overlay of one scan, so that only the mask tells them apart, and at times a doubtful one."""
    rng = np.random.default_rng([seed, 0, 0, 0, 1])
    voiding = rng.uniform(0.08, 0.55) if rng.random() < 0.88 else rng.uniform(0.002, 0.08)
    scan = simulate_scan(
        [seed, 0, 0, 0, 2],
        320,
        voiding=voiding,
        lifted=False,
        exported=rng.random() < 0.45,
        zoom=rng.uniform(0.8, 1.25),
    )
    truth, made = scan.masks, []
    flaws = (
        ["missed", "missed", "missed", "false", "false", "misplaced", "misplaced"]
        if truth.void.sum() > 0.04 * truth.chip.sum()
        else ["false"]
    )
    for flaw, slight in [("good", False), (str(rng.choice(flaws)), False), (str(rng.choice(flaws)), True)][
        : 2 + (rng.random() < 0.3)
    ]:
        masks = spoil(truth, flaw, rng, rng.uniform(0.2, 0.4) if slight else None)
        masks = as_if_predicted(masks, rng) if rng.random() < 0.65 else masks
        if flaw == "false" and not slight and rng.random() < 0.4:  # a brightness threshold with no containment
            bright = cv2.GaussianBlur(scan.image, (0, 0), rng.uniform(0.3, 2))
            bright = bright > np.percentile(bright[truth.chip], rng.uniform(60, 99))
            masks = replace(masks, void=bright if rng.random() < 0.5 else (bright & ~truth.chip) | truth.void)
        overlap = iou(masks.void, truth.void)
        if flaw != "good" and not (0.55 <= overlap <= 0.8 if slight else overlap <= BAD_IOU):
            continue
        summary = f"{cv2.connectedComponents(masks.void.astype(np.uint8))[0] - 1} voids covering {masks.void.sum() / max(1, masks.chip.sum()):.0%} of the chip"
        if rng.random() < 0.55:
            drawn, window = close_overlay(scan.image, masks), close_window(masks)
        else:
            drawn, window = learners_overlay(scan.image, masks, rng), [slice(None)]
        picture = Image.fromarray(drawn).resize((IMAGE_PX, IMAGE_PX), Image.Resampling.LANCZOS)
        made.append((picture, Overlay(flaw, slight, summary), patch_shares(masks.void[*window], truth.void[*window])))
    return made


def overlay_example(rng: Random, overlay: Overlay, chance_good: float) -> Example | None:
    """A mask is borderline if it is slightly wrong, or if the picture leaves `chance_good` near one half."""
    if overlay.slight and abs(chance_good - 0.5) > 0.38:
        return None  # its flaw does not show, so it would only teach guessing
    unclear = abs(chance_good - 0.5) < 0.15
    rating, good = overlay.slight or rng.random() < 0.5, overlay.flaw == "good"
    borderline = overlay.slight or (rating and unclear)
    options = ["plausible", "borderline", "implausible"] if rating else ["plausible", "not plausible"]
    verdict = options[1] if borderline else options[0] if good else options[-1]
    reason = "It is hard to tell whether the red areas match the voids." if borderline else REASONS[overlay.flaw]
    described = say(rng, f"[The mask has|Mask:|It marks] {overlay.summary}.") if rating and rng.random() < 0.7 else ""
    text = " ".join(filter(None, [say(rng, LEGEND), described, say(rng, ASK_RATING if rating else ASK_VERDICT)]))
    messages = [turn("system", say(rng, ROLE))] if rng.random() < 0.4 else []
    messages.append(turn("user", [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": ""}}]))
    if rng.random() < 0.04:
        messages += [
            turn("assistant", rng.choice(options).capitalize() + ".", weight=0),
            turn("user", say(rng, FOLLOW_UPS)),
        ]
    if rng.random() < 0.4:
        return Example([*messages, turn("assistant", f"{verdict.capitalize()}. {reason}")])
    key = say(rng, "[rating|rating|verdict]") if rating else "verdict"
    fields: list[tuple[str, Json, str]] = [(key, {"enum": options}, verdict), ("reason", {"type": "string"}, reason)]
    fields = fields[:: 1 if rng.random() < 0.85 else -1]
    reply = json.dumps({name: value for name, _, value in fields})
    return Example([*messages, turn("assistant", reply)], reply_schema={"properties": {n: s for n, s, _ in fields}})
