"""`inspect --reflect`: a vision model's second look at a scan. It can only escalate."""

from aisuite.provider import LLMError

from helpers.agents.connection import open_client
from helpers.agents.reflection import close_overlay, review_overlay
from helpers.agents.settings import choose_model
from helpers.imaging.confidence import GATE
from helpers.imaging.pipeline import Inspection
from helpers.imaging.verdict import Verdict

# Scans above the gate already go to a person. It is just below it that a second look can change a verdict.
SECOND_LOOK = 0.75 * GATE


class Critic:
    def __init__(self, every_scan: bool) -> None:
        self.choice, self.every_scan = choose_model(critic=True), every_scan
        self.down: str | None = None
        try:
            self.client = open_client(self.choice)
        except ConnectionError as error:
            self.down = str(error)

    def __str__(self) -> str:
        return f"{self.choice.model} on {'all' if self.every_scan else 'uncertain'} scans"

    def review(self, found: Inspection) -> tuple[Verdict, str]:
        """The verdict after review, and what to record. Once the model has failed, it is not waited for again."""
        if not found.measurement.joints:
            return found.verdict, "not reviewed: no joint"
        if not self.every_scan and found.confidence.uncertainty < SECOND_LOOK:
            return found.verdict, "not reviewed: low uncertainty"
        if not self.down:
            try:
                answer = review_overlay(
                    self.client, self.choice.model, close_overlay(found.normalized, found.masks)
                ).answer
            except LLMError as error:
                self.down = str(error)
        if self.down:
            return found.verdict, f"not reviewed: {self.down}"
        if answer is None:
            return found.verdict, "not reviewed: the reply did not parse"
        verdict = (
            found.verdict
            if answer.verdict == "plausible"
            else found.verdict.escalate(f"The critic doubts the mask: {answer.reason}")
        )
        return verdict, f"{answer.verdict}: {answer.reason}"
