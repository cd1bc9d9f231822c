"""Conversations that a larger language model wrote one by one, for the free wording that templates lack."""

import json
from pathlib import Path
from random import Random

from helpers.agents.builtin.prompt import Json
from training.examples.catalogue import course_tool
from training.examples.wording import WORDS, Example, say, turn

COURSE_TOOLS = {"normalize_xray": "normalize", "check_void_ratio": "check", "inspect_xray": "inspect"}


def schema_of(rng: Random, line: Json) -> Json:
    fields, noted = {}, rng.random() < 0.4
    for name, given in line["parameters"].items():
        kind = given[0] if isinstance(given, list) else given
        fields[name] = {"enum": kind.split("|")} if "|" in kind else {"type": kind}
        fields[name] |= {"default": given[1]} if isinstance(given, list) else {}
        fields[name] |= {"description": say(rng, f"[The|Which|Wanted] {name.replace('_', ' ')}.")} if noted else {}
    return {"name": line["tool"], "description": line["description"], "parameters": {"properties": fields}}


def course_schema(rng: Random, name: str) -> Json:
    """One of the course tool's random descriptions, under its real name and parameters."""
    while True:
        tool = course_tool(rng, COURSE_TOOLS[name])
        if tool.name == name and tool.parameters[1:] and tool.parameters[0].name.endswith("_path"):
            return tool.schema


def free_examples(rng: Random) -> list[Example]:
    """Each conversation once, among other tools drawn at random from its own file."""
    examples = []
    for path in sorted(Path(__file__).with_name("written").glob("*.jsonl")):
        lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]
        own = {line["tool"]: line for line in lines if "tool" in line}
        for line in (line for line in lines if "request" in line):
            names = {*(call[0] for call in line["calls"]), *line.get("also", [])}
            while len(names) < rng.choice([2, 2, 3, 3, 4]):
                names.add(rng.choice(list(COURSE_TOOLS if rng.random() < 0.3 else own)))
            tools = [schema_of(rng, own[name]) if name in own else course_schema(rng, name) for name in sorted(names)]
            messages = [turn("system", say(rng, WORDS["roles"]))] if rng.random() < 0.25 else []
            messages.append(turn("user", line["request"]))
            for name, arguments, result in line["calls"]:
                call = {"function": {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}}
                messages += [turn("assistant", None, tool_calls=[call]), turn("tool", str(result))]
            examples.append(Example([*messages, turn("assistant", line["answer"])], rng.sample(tools, len(tools))))
    return examples
