"""Conversations that a larger language model wrote one by one, for the free wording that templates lack.

A file in written/ has three kinds of line. A `tool` defines one. A `kit` names the tools that are on offer in the
conversations after it. A conversation's calls are [tool, arguments, result], with [relation, bound, found] added
where the next step depends on that result.
"""

import json
from pathlib import Path
from random import Random

from helpers.agents.builtin.prompt import Json
from training.examples.catalogue import course_tool
from training.examples.wording import WORDS, Example, call_turns, check_line, say, turn

WRITTEN = Path(__file__).with_name("written")
COURSE_TOOLS = {"normalize_xray": "normalize", "check_void_ratio": "check", "inspect_xray": "inspect"}


def schema_of(rng: Random, line: Json) -> Json:
    fields, notes = {}, line.get("notes", {}) if rng.random() < 0.85 else {}
    for name, given in line["parameters"].items():
        kind = given[0] if isinstance(given, list) else given
        fields[name] = {"enum": kind.split("|")} if "|" in kind else {"type": kind}
        fields[name] |= {"default": given[1]} if isinstance(given, list) else {}
        fields[name] |= {"description": notes.get(name)}
    return {"name": line["tool"], "description": line["description"], "parameters": {"properties": fields}}


def course_schema(rng: Random, name: str) -> Json:
    """One of the course tool's random descriptions, under its real name and parameters."""
    while True:
        tool = course_tool(rng, COURSE_TOOLS[name])
        if tool.name == name and tool.parameters[1:] and tool.parameters[0].name.endswith("_path"):
            return tool.schema


def conversation(line: Json) -> list[Json]:
    messages, check = [turn("user", line["request"])], None
    for name, arguments, result, *condition in line["calls"]:
        messages += call_turns(name, arguments, result, check)
        check = check_line(*condition[0]) if condition else None
    return [*messages, turn("assistant", line["answer"], reasoning_content=check)]


def free_examples(rng: Random, folder: Path = WRITTEN) -> list[list[Example]]:
    """Each conversation once, grouped by kit."""
    kits: list[list[Example]] = []
    for path in sorted(folder.glob("*.jsonl")):
        own = {}
        for line in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            if "tool" in line:
                own[line["tool"]] = line
            elif "kit" in line:
                names = rng.sample(line["kit"], len(line["kit"]))
                tools = [schema_of(rng, own[name]) if name in own else course_schema(rng, name) for name in names]
                system = turn("system", say(rng, WORDS["roles"]))
                kits.append([])
            else:
                kits[-1].append(Example([system] * (rng.random() < 0.2) + conversation(line), tools))
    return kits
