"""Random wording and random values."""

import json
import operator
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from helpers.agents.builtin.prompt import Json

WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
CHOICE = re.compile(r"\[([^\[\]]*\|[^\[\]]*)\]")
LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"
SMALL_NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
RELATIONS = {
    "over": operator.gt,
    "under": operator.lt,
    "at least": operator.ge,
    "at most": operator.le,
    "is": operator.eq,
    "is not": operator.ne,
}


@dataclass
class Example:
    messages: list[Json]
    tools: list[Json] = field(default_factory=list)
    reply_schema: Json | None = None


def say(rng: Random, options: str | list[str]) -> str:
    """Pick one option, then settle each [a|b] in it, innermost first."""
    text = options if isinstance(options, str) else rng.choice(options)
    while CHOICE.search(text):
        text = CHOICE.sub(lambda match: rng.choice(match[1].split("|")), text)
    return text


def pick(rng: Random, list_name: str) -> str:
    return str(rng.choice(WORDS[list_name].split()))


def turn(role: str, content: Any, **more: Any) -> Json:
    return {"role": role, "content": content, **more}


def call_turns(name: str, arguments: Json, result: str, check: str | None) -> list[Json]:
    call = {"function": {"name": name, "arguments": json.dumps(arguments)}}
    return [turn("assistant", None, tool_calls=[call], reasoning_content=check), turn("tool", result)]


def check_line(relation: str, bound: Any, found: Any) -> str:
    """The two values come side by side before the comparison, which is what lets a small model get it right."""
    comparison = "the same" if found == bound else "different"
    if found != bound and not relation.startswith("is"):
        comparison = "more" if found > bound else "less"
    holds = "Yes" if RELATIONS[relation](found, bound) else "No"
    return f"Wanted: {relation} {bound}. Found: {found}, which is {comparison}. {holds}."


def random_check(rng: Random) -> str:
    """A check with no conversation around it, to drill the comparison."""
    relation = rng.choice(list(RELATIONS))
    if relation.startswith("is"):
        words = rng.choice([["OK", "FLAGGED", "REVIEW"], ["true", "false"], [pick(rng, "states") for _ in range(2)]])
        return check_line(relation, rng.choice(words), rng.choice(words))
    bound = float(f"{10 ** rng.uniform(-1.5, 3.8):.{rng.choice([1, 2, 2])}g}")
    factor = rng.choices([1, rng.uniform(0.85, 1.15), 3 ** rng.uniform(-1.5, 1.5)], [1, 4, 5])[0]
    found = float(f"{bound * factor:.{rng.choice([2, 3, 3, 4])}g}")
    return check_line(relation, *(int(number) if number.is_integer() else number for number in (bound, found)))


def file_stem(rng: Random) -> str:
    number = str(rng.randrange(10 ** rng.randint(1, 4))).zfill(rng.choice([1, 2, 3, 4]))
    word, other = pick(rng, "words"), pick(rng, "entities")
    stem = say(
        rng,
        f"[scan_{number}|scan_{number}|{word}_{number}|{word}-{other}{number}|{rng.choice(LETTERS)}{number}|{other}{number}_{word}|IMG_{number}|{word}|{identifier(rng)}]",
    )
    folder = say(
        rng,
        f"[||||||||||||data/|{other}s/|{word}/{other}{rng.randrange(30)}/|../data/|./|./{word}/|/home/{word}/|/mnt/{other}s/|~/{word}/|D:\\{word}\\]",
    )
    return folder + stem


def identifier(rng: Random) -> str:
    letters, number = "".join(rng.choices(LETTERS, k=rng.randint(1, 3))), rng.randrange(1, 10 ** rng.randint(1, 5))
    return say(
        rng,
        f"[{letters}-{number}|{letters}{number}|{letters}-{number}-{rng.choice(LETTERS)}|{number}{letters}|{pick(rng, 'words')}-{number}]",
    )


def value_of(rng: Random, kind: str) -> Any:
    """A random value of a kind named in tools.toml. "a/b/c" is a fixed set of choices."""
    if "/" in kind:
        return rng.choice(kind.split("/"))
    makers = {
        "scan": lambda: file_stem(rng) + say(rng, "[.tif|.tif|.tif|.tiff|.png|.TIF|.jpg|.bmp]"),
        "mask": lambda: file_stem(rng) + say(rng, "[_mask|_mask|_mask|-mask|_seg|_labels|_pred|].png"),
        "file": lambda: file_stem(rng) + say(rng, "[.csv|.pdf|.txt|.xlsx|.json|.zip|.html|.log]"),
        "folder": lambda: say(
            rng, f"[|||data/|/srv/|scans/]{pick(rng, 'words')}[|_{rng.randrange(99)}|/{pick(rng, 'entities')}s|/]"
        ),
        "id": lambda: identifier(rng),
        "word": lambda: pick(rng, "words"),
        "state": lambda: pick(rng, "states"),
        "team": lambda: say(rng, WORDS["teams"]).removeprefix("the "),
        "material": lambda: say(rng, WORDS["materials"]),
        "message": lambda: (
            say(rng, WORDS["messages"]) + say(rng, f"[||| on {pick(rng, 'entities')} {rng.randrange(40)}| again]")
        ),
        "email": lambda: f"{pick(rng, 'words')}@example.{say(rng, '[com|org]')}",
        "date": lambda: f"{rng.randint(2025, 2028)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        "small": lambda: rng.randint(1, 9),
        "count": lambda: rng.randrange(2, 10 ** rng.choice([2, 2, 3, 3, 4])),
        "percent": lambda: rng.randint(2, 99),
        "number": lambda: round(rng.uniform(0.2, 10 ** rng.randint(1, 3)), rng.choice([None, 1, 1, 2])),
        "fraction": lambda: rng.choice(
            [rng.randint(1, 12) / 20, rng.randint(1, 60) / 100, rng.randint(1, 15) / 100, rng.randint(5, 90) * 5 / 1000]
        ),
        "flag": lambda: True,
    }
    return makers[kind]()


def spoken(rng: Random, kind: str, value: Any) -> str:
    """How a person might type the value."""
    if kind == "fraction" and rng.random() < 0.65:
        return f"{100 * value:g}" + say(rng, "[%|%|%| %| percent]")
    if kind == "percent":
        return f"{value}" + say(rng, "[%| percent]")
    if kind == "small" and rng.random() < 0.3:
        return SMALL_NUMBERS[value]
    if kind == "count" and rng.random() < 0.3:
        return f"{value:,}"
    if kind == "flag":
        return say(rng, "[on|true|yes|enabled]")
    if kind == "message" or (kind in ("scan", "mask", "file", "word") and rng.random() < 0.08):
        quote = rng.choice("\"\"''" + ("" if kind == "message" else "`"))
        return f"{quote}{value}{quote}"
    return str(value)
