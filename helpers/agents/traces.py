"""The record of an agent's run, kept as one line of JSON."""

from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from helpers.imaging.recipe import explain, read_text


class Step(BaseModel):
    """One tool call, or the final answer if `tool` is None. A turn's seconds and tokens are on its first step."""

    tool: str | None = None
    arguments: dict[str, Any] | str = {}  # text if the model's JSON did not parse
    result: str | None = None
    error: str | None = None
    seconds: float = 0
    tokens: int = 0


class Trace(BaseModel):
    format_version: Literal[1] = 1
    question: str
    model: str
    steps: list[Step] = []
    answer: str | None = None
    outcome: Literal["answered", "out_of_turns", "model_error"] = "out_of_turns"

    @property
    def calls(self) -> list[Step]:
        return [step for step in self.steps if step.tool]


def append_trace(trace: Trace, path: str | Path) -> None:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")), path.open("a", encoding="utf-8") as file:
        file.write(trace.model_dump_json() + "\n")


def load_traces(path: str | Path) -> list[Trace]:
    path, traces = Path(path), []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            traces += [Trace.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise ValueError(f"{path.name}, line {number}, is not a trace: {explain(error)[:200]}") from error
    return traces
