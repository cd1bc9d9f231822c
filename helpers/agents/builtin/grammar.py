"""Grammars that keep a reply well formed. They limit its syntax; every choice is still the model's."""

import json
from typing import Any

from helpers.agents.builtin.prompt import CALL, CHECK, Json

LAYOUT = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}
# Forcing 25 into a range of 0 to 1, or cutting a name short, would be wrong in silence. The tool's own error is better.
RANGES = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"}
PROSE = r"/(?s:.+)/ & ~/\s*(CALL|CHECK)(?s:.*)/"


def bounded(schema: Any, keep_ranges: bool) -> Any:
    """Close objects and cap strings and lists, so that a small model cannot ramble on inside JSON."""
    if isinstance(schema, list):
        return [bounded(item, keep_ranges) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            result[key] = {name: bounded(field, keep_ranges) for name, field in value.items()}
        elif key in ("items", "anyOf", "oneOf", "allOf", "prefixItems"):
            result[key] = bounded(value, keep_ranges)
        elif keep_ranges or key not in RANGES:
            result[key] = value
    caps: Json = {"string": {"maxLength": 260}, "array": {"maxItems": 20}}.get(str(schema.get("type")), {})
    return {**caps, **({"additionalProperties": False} if "properties" in schema else {}), **result}


def json_rule(schema: Json, keep_ranges: bool) -> str:
    return "%json " + json.dumps({"type": "object", **bounded(schema, keep_ranges), "x-guidance": LAYOUT})


def spaced(field: Json) -> Json:
    """A choice may be written as it stands in the prompt, after a space."""
    choices = field.get("enum", [])
    return {**field, "enum": choices + [f" {c}" for c in choices if isinstance(c, str)]} if choices else field


def call_rule(tool: Json) -> str:
    """Every argument is written, and an optional one may be null."""
    schema = tool.get("parameters", {})
    fields = {
        name: spaced(field) if name in schema.get("required", []) else {"anyOf": [spaced(field), {"type": "null"}]}
        for name, field in schema.get("properties", {}).items()
    }
    arguments = json_rule({**schema, "properties": fields, "required": list(fields)}, keep_ranges=False)
    return f"{json.dumps(CALL + tool['name'] + ' ')} {arguments}"


def reply_grammar(tools: list[Json], must_call: bool, reply_schema: Json | None) -> str:
    """A Lark grammar for one tool call or, unless `must_call`, an answer in prose or in `reply_schema`."""
    rules = {f"call_{i}": call_rule(tool) for i, tool in enumerate(tools)}
    if not must_call:
        rules["answer"] = "PROSE" if reply_schema is None else '" " ' + json_rule(reply_schema, True)
    rules = {"start": "CHECK? " * bool(tools) + f"({' | '.join(rules)})", **rules}
    terminals = {"PROSE": PROSE, "CHECK": rf"/{CHECK}[^\n]{{1,120}}\n/"}
    return "\n".join(f"{name}: {rule}" for name, rule in (rules | terminals).items())
