"""A person as the critic: accept or reject each mask, with a note."""

import hashlib
import io
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import ipywidgets as widgets
import numpy as np
from filelock import FileLock
from PIL import Image
from pydantic import BaseModel

from helpers.imaging.masks import Masks
from helpers.imaging.overlay import draw_overlay, to_grey
from helpers.imaging.recipe import read_text


class Decision(BaseModel):
    format_version: Literal[1] = 1
    name: str
    decision: Literal["accept", "reject"]
    note: str
    mask_sha256: str
    time: str


def load_decisions(path: str | Path = "decisions.jsonl") -> dict[str, Decision]:
    """The latest decision on each scan. The file keeps the earlier ones too."""
    lines = read_text(Path(path)).split("\n") if Path(path).exists() else []
    return {made.name: made for made in map(Decision.model_validate_json, filter(str.strip, lines))}


def fingerprint(masks: Masks) -> str:
    return hashlib.sha256(masks.to_labels().tobytes()).hexdigest()


class ReviewWidget(widgets.VBox):  # type: ignore[misc]
    """Each click is appended to `path` at once. A decision holds only for the mask that was shown."""

    def __init__(self, scans: Mapping[str, tuple[np.ndarray, Masks]], path: str | Path = "decisions.jsonl") -> None:
        self.scans, self.path = dict(scans), Path(path).resolve()
        self.choice = widgets.Dropdown(options=list(scans), description="Scan")
        self.picture, self.status = widgets.Image(format="jpeg", width=720), widgets.Label()
        self.note = widgets.Text(description="Note", placeholder="What is wrong, if anything?")
        self.accept, self.reject = (
            widgets.Button(description="Accept", icon="check"),
            widgets.Button(description="Reject", icon="times"),
        )
        self.accept.on_click(lambda _: self.decide("accept"))
        self.reject.on_click(lambda _: self.decide("reject"))
        self.choice.observe(lambda _: self.refresh(), "value")
        controls = [self.choice, self.picture, widgets.HBox([self.note, self.accept, self.reject]), self.status]
        super().__init__(controls if scans else [widgets.Label("Nothing to review.")])
        if scans:
            self.advance()

    def __repr__(self) -> str:
        return f"Review widget with {len(self.scans)} scan(s). Run this cell in JupyterLab to use it."

    def decided(self) -> dict[str, Decision]:
        saved = load_decisions(self.path)
        return {
            name: saved[name]
            for name, (_, masks) in self.scans.items()
            if name in saved and saved[name].mask_sha256 == fingerprint(masks)
        }

    def advance(self) -> None:
        decided = self.decided()
        self.choice.value = next((name for name in self.scans if name not in decided), self.choice.value)
        self.refresh()

    def refresh(self) -> None:
        (image, masks), decided, jpeg = self.scans[self.choice.value], self.decided(), io.BytesIO()
        pair = np.hstack([np.dstack([to_grey(image, 512)] * 3), draw_overlay(image, masks, longest_px=512)])
        Image.fromarray(pair).save(jpeg, "JPEG", quality=90)
        current = decided.get(self.choice.value)
        self.picture.value, self.note.value = jpeg.getvalue(), current.note if current else ""
        self.status.value = (
            f"{len(decided)} of {len(self.scans)} reviewed. This one: {current.decision if current else 'not yet'}."
        )

    def decide(self, decision: Literal["accept", "reject"]) -> None:
        name, now = self.choice.value, datetime.now(UTC).isoformat(timespec="seconds")
        made = Decision(
            name=name, decision=decision, note=self.note.value, mask_sha256=fingerprint(self.scans[name][1]), time=now
        )
        with FileLock(self.path.with_name(f".{self.path.name}.lock")), self.path.open("a", encoding="utf-8") as file:
            file.write(made.model_dump_json() + "\n")
        self.advance()
