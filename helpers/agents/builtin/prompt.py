"""How an OpenAI-style conversation is written out for the model. Training and serving share this."""

import json
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

START, END, IMAGE = "<|im_start|>", "<end_of_utterance>", "<image>"
IMAGE_PX = 256
IMAGE_TOKENS = (IMAGE_PX // 64) ** 2
CALL = " CALL "
CHECK = " CHECK "  # starts a line in which the model works out whether a condition holds, before it acts on it
TYPE_NAMES = {"integer": "int", "number": "float", "boolean": "bool", "array": "list", "object": "dict"}


@dataclass(frozen=True)
class Piece:
    """A run of prompt text. `markup` is ours, and only there do special tokens count as such."""

    text: str
    markup: bool = False
    reply_to_learn: bool = False


def describe_field(name: str, schema: Json) -> str:
    # With a space before it, a choice is the same token here as in a request.
    kind = " | ".join(map(str, schema["enum"])) if "enum" in schema else TYPE_NAMES.get(str(schema.get("type")))
    default = f"={json.dumps(schema['default'])}" if "default" in schema else ""
    return name + (f": {kind}" if kind else "") + default


def describe_tool(tool: Json) -> str:
    """One line per tool. JSON schema would take three times the tokens, and a small model reads it worse."""
    fields = tool.get("parameters", {}).get("properties", {})
    signature = ", ".join(describe_field(name, schema) for name, schema in fields.items())
    summary = (tool.get("description") or "").strip().split("\n\n")[0]
    notes = [f"{name}: {schema['description']}" for name, schema in fields.items() if schema.get("description")]
    return " ".join(f"- {tool['name']}({signature}) {summary} {' '.join(notes)}".split())


def content_parts(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def image_urls(messages: list[Json]) -> list[str]:
    return [part["image_url"]["url"] for m in messages for part in content_parts(m) if part["type"] == "image_url"]


def message_text(message: Json) -> str:
    text = "\n".join(part["text"] for part in content_parts(message) if part["type"] == "text").strip()
    if message["role"] == "tool" and text[:1] == text[-1:] == '"':
        # aisuite wraps every result in JSON, which would double the backslashes of a Windows path.
        try:
            return str(json.loads(text))
        except json.JSONDecodeError:
            pass
    return text


def as_read(value: Any, earlier: str) -> Any:
    """A string keeps the space before it in the `earlier` text. It is then the same tokens, and easy to copy."""
    return f" {value}" if isinstance(value, str) and (value.startswith(" ") or f" {value}" in earlier) else value


def call_text(call: Json, tools: list[Json], earlier: str) -> str:
    """A call with null for each argument left out. Made to name every one, the model overlooks fewer."""
    fields: Json = next((t.get("parameters", {}).get("properties", {}) for t in tools if t["name"] == call["name"]), {})
    try:
        values = dict.fromkeys(fields) | json.loads(call["arguments"])
        arguments = json.dumps({name: as_read(value, earlier) for name, value in values.items()}, ensure_ascii=False)
    except (TypeError, json.JSONDecodeError):  # another model's call, sent back with its error
        arguments = call["arguments"]
    return f"{CALL}{call['name']} {arguments}"


def split_check(reply: str) -> tuple[str, str]:
    """A reply's check of a condition, if it has one, and the rest."""
    check, _, rest = reply.removeprefix(CHECK).partition("\n")
    return (check, rest) if reply.startswith(CHECK) else ("", reply)


def render(messages: list[Json], tools: list[Json], reply_schema: Json | None = None) -> list[Piece]:
    """Write out a conversation. Unless the assistant spoke last, it ends where the assistant is to go on.

    An assistant message with `"weight": 0` is shown to the model in training, but not learnt.
    """
    pieces = [Piece(START, markup=True)]
    if tools:
        pieces += [Piece("Tools:\n" + "\n".join(map(describe_tool, tools))), Piece(END + "\n", markup=True)]
    last_user = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=-1)
    for index, message in enumerate(messages):
        text = message_text(message)
        if message["role"] == "assistant":
            earlier = "".join(piece.text for piece in pieces) if message.get("tool_calls") else ""
            calls = [call_text(call["function"], tools, earlier) for call in message.get("tool_calls") or []]
            learn, check = message.get("weight", 1) > 0, message.get("reasoning_content")
            pieces += [
                Piece("Assistant:"),
                *([Piece(f"{CHECK}{check}\n", reply_to_learn=learn)] if check else []),
                Piece("".join(calls) or f" {text}", reply_to_learn=learn),
                Piece(END, markup=True, reply_to_learn=learn),
                Piece("\n"),
            ]
            continue
        if reply_schema is not None and index == last_user:
            text += "\nJSON: " + ", ".join(
                describe_field(*field) for field in reply_schema.get("properties", {}).items()
            )
        pieces.append(Piece("System:" if message["role"] == "developer" else message["role"].capitalize() + ":"))
        for _ in image_urls([message]):
            pieces.append(
                Piece(
                    f"<fake_token_around_image><global-img>{IMAGE * IMAGE_TOKENS}<fake_token_around_image>", markup=True
                )
            )
        pieces += [Piece(f" {text}"), Piece(END + "\n", markup=True)]
    return pieces if messages[-1]["role"] == "assistant" else [*pieces, Piece("Assistant:")]
