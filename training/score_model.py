"""Score the built-in model, through its server, on cases written apart from its training generator.

python -m training.score_model [--real-xrays DIR]
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import typer
from tqdm import tqdm

from helpers.agents.builtin.engine import Engine
from helpers.agents.builtin.files import ADAPTER
from helpers.agents.builtin.prompt import Json
from helpers.agents.builtin.server import serve
from helpers.agents.connection import open_client
from helpers.agents.providers import as_dict
from helpers.agents.reflection import AreaReview, ask_json, close_overlay, review_overlay
from helpers.agents.settings import BUILT_IN, ModelChoice
from helpers.evals.judge import judge_mask
from helpers.evals.metrics import rate
from helpers.evals.spoiling import FLAWS, mask_case, spoil
from helpers.imaging.labels import check_folder
from helpers.imaging.overlay import draw_overlay

CASES = Path(__file__).with_name("cases")
TOOLS = {tool["name"]: tool for tool in json.loads((CASES / "tools.json").read_text(encoding="utf-8"))}
PARSES = "Calls and requested JSON parse"
SEQUENCE, ANSWER = "Whole tool sequence with exact arguments", "The final answer agrees with the tool results"
NUMBER = re.compile(r"\d+(?:\.\d+)?")
Marks = Iterator[tuple[str, bool, object]]  # a row of the table, whether the model was right, and what it said


def load_cases(name: str, split: str) -> list[Json]:
    cases = map(json.loads, (CASES / f"{name}.jsonl").read_text(encoding="utf-8").splitlines())
    return [case for case in cases if case["split"] == split]


def opening(case: Json, text: str) -> list[Json]:
    return [{"role": "system", "content": case["system"]}] * bool(case["system"]) + [{"role": "user", "content": text}]


def with_defaults(name: str, arguments: Json) -> tuple[str, Json]:
    fields = TOOLS[name]["parameters"].get("properties", {})
    return name, {**{key: field["default"] for key, field in fields.items() if "default" in field}, **arguments}


def answer_agrees(case: Json, answer: str) -> bool:
    """It holds the key values, contradicts nothing, and has no number that the conversation lacks."""
    known = set(NUMBER.findall(json.dumps([case["request"], case["calls"]], ensure_ascii=False).replace(",", "")))
    text = answer.lower()
    has = all(any(option.lower() in text for option in options) for options in case["answer_has"])
    return (
        has
        and not any(phrase.lower() in text for phrase in case["answer_lacks"])
        and set(NUMBER.findall(text.replace(",", ""))) <= known
    )


def tool_marks(client: Any, case: Json, row: str, answer_row: str | None = None) -> Marks:
    """After a wrong call the right one is put in its place, so that every case has a final answer to score.

    Without an `answer_row`, the calls and the answer are marked as one.
    """
    messages, tools = (
        opening(case, case["request"]),
        [{"type": "function", "function": TOOLS[name]} for name in case["tools"]],
    )
    mistakes, answer = list[object](), ""
    for number, wanted in enumerate([*case["calls"], None]):
        response = client.chat.completions.create(BUILT_IN, messages, tools=tools).choices[0]
        yield PARSES, response.finish_reason != "length", response.message.content
        made = [
            with_defaults(c.function.name, json.loads(c.function.arguments)) for c in response.message.tool_calls or []
        ]
        answer = response.message.content or ""
        if number == case.get("may_stop_after") and re.search("error|fail", answer) and not mistakes:
            yield row, True, answer
            return
        if made != ([with_defaults(wanted["name"], wanted["arguments"])] if wanted else []):
            mistakes.append((case["request"], made or answer, wanted))
        if wanted:
            call = {
                "id": str(number),
                "type": "function",
                "function": {"name": wanted["name"], "arguments": json.dumps(wanted["arguments"], ensure_ascii=False)},
            }
            messages += [
                as_dict({"role": "assistant", "tool_calls": [call]}),
                {"role": "tool", "tool_call_id": str(number), "content": wanted["result"]},
            ]
    if answer_row:
        answer = (
            answer
            or client.chat.completions.create(BUILT_IN, messages, tools=tools, tool_choice="none")
            .choices[0]
            .message.content
        )
        yield row, not mistakes, mistakes
        yield answer_row, answer_agrees(case, answer), (case["calls"], answer)
    else:
        yield (
            row,
            not mistakes and (not case["calls"] or answer_agrees(case, answer)),
            mistakes or (case["calls"], answer),
        )


def area_marks(client: Any, case: Json) -> Marks:
    first = opening(case, case["prompt"])
    again = [*first, {"role": "assistant", "content": case["draft"]}, {"role": "user", "content": case["follow_up"]}]
    for row, messages in (("Area plausibility, and the step to blame", first), ("Self-critique", again)):
        reply = ask_json(client, BUILT_IN, messages, AreaReview)
        yield PARSES, reply.answer is not None, reply.text
        wanted = ("plausible" if case["step"] == "none" else "not plausible", case["step"])
        yield (
            row,
            reply.answer is not None and (reply.answer.verdict, reply.answer.step) == wanted,
            (messages, reply.text),
        )


def overlay_marks(client: Any, seed: int, number: int) -> Marks:
    flaw = FLAWS[number % 4]
    case = mask_case(seed, number, flaw)
    answer = review_overlay(client, BUILT_IN, close_overlay(case.image, case.masks)).answer
    yield PARSES, answer is not None, None
    for row in ("Overlay verdict", f"Overlay verdict: {flaw}"):
        yield row, answer is not None and (answer.verdict == "plausible") == (flaw == "good"), None


def judge_marks(client: Any, seed: int, number: int) -> Marks:
    """Two good masks and two bad ones to each that is slightly wrong."""
    kind = ("good", "bad", "good", "bad", "slightly wrong")[number % 5]
    case = mask_case(
        seed + 1, number, "good" if kind == "good" else FLAWS[1 + number % 3], slight=kind == "slightly wrong"
    )
    answer = judge_mask(client, BUILT_IN, case.image, case.masks).answer
    rating = answer.rating if answer else None
    yield PARSES, answer is not None, None
    yield "Judge: called borderline", rating == "borderline", None
    yield (
        f"Judge: {kind} masks rated right",
        rating == {"good": "plausible", "bad": "implausible"}.get(kind, "borderline"),
        None,
    )


def real_marks(client: Any, folder: Path) -> Marks:
    rng, other_looks = np.random.default_rng(0), cycle([(0.3, (255, 0, 0)), (0.6, (200, 40, 40)), (0.5, (255, 64, 64))])
    for case, (opacity, red) in zip(check_folder(folder), other_looks, strict=False):
        for flaw in ("good", "misplaced"):
            masks = spoil(case.truth, flaw, rng)
            drawn = {
                "our overlay": close_overlay(case.scan.pixels, masks),
                "another red and opacity": draw_overlay(case.scan.pixels, masks, opacity, red),
            }
            for look, overlay in drawn.items():
                answer = review_overlay(client, BUILT_IN, overlay).answer
                yield (
                    f"Real scans, {look}: {flaw}",
                    answer is not None and (answer.verdict == "plausible") == (flaw == "good"),
                    None,
                )


def main(split: str = "test", adapter: Path = ADAPTER, real_xrays: Path | None = None, only: str = "") -> None:
    """Tune on --split dev, which prints the mistakes.

    --only takes some of tools,unseen,restraint,areas,overlays,judge.
    """
    client, seed, count = (
        open_client(ModelChoice(BUILT_IN, serve(Engine(adapter)), "none")),
        *((500, 100) if split == "test" else (600, 40)),
    )
    groups = {
        "tools": [tool_marks(client, case, SEQUENCE, ANSWER) for case in load_cases("tool_use", split)],
        "unseen": [
            tool_marks(client, case, f"{SEQUENCE}, unseen tools", f"{ANSWER}, unseen tools")
            for case in load_cases("unseen_tools", split)
        ],
        "restraint": [
            tool_marks(client, case, "No needless call; errors reported or corrected")
            for case in load_cases("restraint", split)
        ],
        "areas": [area_marks(client, case) for case in load_cases("areas", split)],
        "overlays": [overlay_marks(client, seed, number) for number in range(count)]
        + ([real_marks(client, real_xrays)] if real_xrays else []),
        "judge": [judge_marks(client, seed, number) for number in range(count)],
    }
    table = defaultdict(list)
    for marks in tqdm(
        [marks for name, group in groups.items() if name in (only or name) for marks in group], disable=None
    ):
        for row, right, said in marks:
            table[row].append(right)
            if split == "dev" and not right and said:
                print(f"{row}: {said}", flush=True)
    for row, outcomes in sorted(table.items()):
        print(f"{row}: {rate(outcomes)}")


if __name__ == "__main__":
    typer.run(main)
