"""Asking a model for a second opinion on a mask: from its numbers, or from a picture."""

import base64
import io
import time
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import aisuite
import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, ValidationError

from helpers.agents.builtin.prompt import Json
from helpers.agents.loop import tokens_used
from helpers.imaging.masks import Masks
from helpers.imaging.overlay import draw_overlay
from helpers.imaging.postprocessing import region_areas

MOST_COMPONENTS = 300
REVIEWER = f"""You are a semiconductor imaging QA reviewer. Domain rules:
- A void lies inside the chip, so void area cannot exceed chip area (containment).
- More than {MOST_COMPONENTS} components means that noise specks were kept (component filtering).
- A chip area of 0 means that thresholding removed everything."""
CHECK_AGAIN = "Check your answer against the rules. Keep it if it is right, and correct it if not."
INSPECTOR = "You are an experienced X-ray inspector."
LEGEND = "Red marks the predicted voids. Real voids are bright and lie inside the blue chip boundary."


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")


class AreaReview(Answer):
    reason: str  # first, so that the model compares the numbers before it commits to a verdict
    verdict: Literal["plausible", "not plausible"]
    step: Literal["none", "thresholding", "containment", "component_filtering"]


class OverlayReview(Answer):
    verdict: Literal["plausible", "not plausible"]
    reason: str


A = TypeVar("A", bound=BaseModel)


@dataclass(frozen=True)
class Reply(Generic[A]):
    """`answer` is None if `text` did not parse. That is an outcome of its own: neither a pass nor a fail."""

    answer: A | None
    text: str
    seconds: float
    tokens: int


def ask_json(client: aisuite.Client, model: str, messages: list[Json], form: type[A]) -> Reply[A]:
    """Ask for a reply in the shape of `form`. Free text is unsafe: "plausible" is part of "implausible"."""
    schema = {
        "name": form.__name__,
        "schema": {**form.model_json_schema(), "additionalProperties": False},
        "strict": True,
    }
    started = time.perf_counter()
    response = client.chat.completions.create(
        model, messages, response_format={"type": "json_schema", "json_schema": schema}
    )
    text = response.choices[0].message.content or ""
    try:
        answer = form.model_validate_json(text)
    except ValidationError:
        answer = None
    return Reply(answer, text, time.perf_counter() - started, tokens_used(response))


def area_messages(masks: Masks) -> list[Json]:
    components = len(region_areas(masks.void))
    numbers = f"Chip area: {masks.chip.sum():,} px\nVoid area: {masks.void.sum():,} px\nComponents: {components}"
    question = "Is this physically plausible? If not, which postprocessing step is to blame?"
    return [{"role": "system", "content": REVIEWER}, {"role": "user", "content": f"{numbers}\n{question}"}]


def review_areas(client: aisuite.Client, model: str, masks: Masks, draft: str | None = None) -> Reply[AreaReview]:
    """Review a mask's numbers. Given the text of an earlier reply as `draft`, this is self-critique."""
    again = [] if draft is None else [{"role": "assistant", "content": draft}, {"role": "user", "content": CHECK_AGAIN}]
    return ask_json(client, model, area_messages(masks) + again, AreaReview)


def picture_messages(picture: np.ndarray, question: str) -> list[Json]:
    png = io.BytesIO()
    Image.fromarray(picture).save(png, "PNG", compress_level=1)
    image = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()},
    }
    return [
        {"role": "system", "content": INSPECTOR},
        {"role": "user", "content": [{"type": "text", "text": question}, image]},
    ]


def close_window(masks: Masks) -> list[slice]:
    """The rows and columns of what is marked, with a margin."""
    marked, window = masks.chip | masks.void, []
    for along in (marked.any(axis=1), marked.any(axis=0)):
        first, last = np.flatnonzero(along)[[0, -1]] if along.any() else (0, len(along))
        window.append(slice(max(0, first - (last - first) // 4), last + (last - first) // 4 + 1))
    return window


def close_overlay(image: np.ndarray, masks: Masks) -> np.ndarray:
    """An overlay cropped to what is marked, so that a small joint fills the few pixels that a model sees."""
    window = close_window(masks)
    cropped = Masks(masks.chip[*window], masks.void[*window], masks.lifted[*window])
    return draw_overlay(image[*window], cropped, longest_px=512)


def review_overlay(client: aisuite.Client, model: str, overlay: np.ndarray) -> Reply[OverlayReview]:
    question = f"{LEGEND} Is the mask plausible? Answer plausible or not plausible, with one sentence."
    return ask_json(client, model, picture_messages(overlay, question), OverlayReview)
