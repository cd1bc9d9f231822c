"""OpenAI's chat-completion request and response, as far as the built-in model supports them."""

import json
import time
import uuid
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from helpers.agents.builtin.engine import CONTEXT_TOKENS, Engine, RequestError, Sampling
from helpers.agents.builtin.grammar import reply_grammar
from helpers.agents.builtin.prompt import CALL, Json, message_text

DEFAULT_MAX_TOKENS = 400
MAX_CHARACTERS = 25 * CONTEXT_TOKENS  # a longer prompt is refused without counting its tokens


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Url(BaseModel):
    url: str


class ImagePart(BaseModel):
    type: Literal["image_url"]
    image_url: Url


class Function(BaseModel):
    """A tool's definition, a call of it or a choice of it."""

    name: str = Field(pattern=r"^[\w.-]{1,128}$")
    description: str | None = None
    parameters: Json = {}
    arguments: str = "{}"


class Tool(BaseModel):
    function: Function


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Annotated[TextPart | ImagePart, Field(discriminator="type")]] | None = None
    tool_calls: list[Tool] | None = None


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: Json = {}


class ChatRequest(BaseModel):
    model: str
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | Tool | None = None
    response_format: ResponseFormat | None = None
    # OpenAI's default is 1. A model this small is best at 0.
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, gt=0)
    max_completion_tokens: int | None = Field(default=None, gt=0)
    seed: int | None = Field(default=None, ge=0)
    stop: str | list[str] | None = None
    n: Literal[1] | None = None
    stream: Literal[False] | None = None


def tool_call(text: str, tools: list[Json]) -> Json:
    """The model's call in OpenAI's form, less the optional arguments that it left null and the spaces of `as_read`."""
    name, _, written = text.removeprefix(CALL).partition(" ")
    required = next(tool for tool in tools if tool["name"] == name)["parameters"].get("required", [])
    arguments = {
        key: value.removeprefix(" ") if isinstance(value, str) else value
        for key, value in json.loads(written).items()
        if value is not None or key in required
    }
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function}


def complete(engine: Engine, request: ChatRequest) -> Json:
    if request.messages[-1].role == "assistant":
        raise RequestError("The last message must come from the user or from a tool.")
    tools = [] if request.tool_choice == "none" else [tool.function.model_dump() for tool in request.tools or []]
    if isinstance(request.tool_choice, Tool):
        tools = [tool for tool in tools if tool["name"] == request.tool_choice.function.name]
    must_call = request.tool_choice not in (None, "auto", "none")
    if must_call and not tools:
        raise RequestError("tool_choice asks for a tool that is not in tools.")
    wanted = request.response_format or ResponseFormat()
    schema = None if wanted.type == "text" else wanted.json_schema.get("schema", {})
    stops = [request.stop] if isinstance(request.stop, str) else request.stop or []
    sampling = Sampling(
        max_tokens=request.max_completion_tokens or request.max_tokens or DEFAULT_MAX_TOKENS,
        temperature=request.temperature or 0,
        top_p=request.top_p or 1,
        seed=request.seed,
        stop=tuple(filter(None, stops)),
    )
    messages = [message.model_dump() for message in request.messages]
    if sum(len(message_text(m)) + len(str(m["tool_calls"])) for m in messages) > MAX_CHARACTERS:
        problem = f"The prompt is far past the context of {CONTEXT_TOKENS} tokens. Shorten it."
        raise RequestError(problem, "context_length_exceeded")
    try:
        grammar = reply_grammar(tools, must_call, schema)
    except (AttributeError, TypeError) as error:
        raise RequestError("A tool or reply schema is not valid JSON Schema.") from error
    made = engine.generate(messages, tools, schema, grammar, sampling)

    message: Json = {"role": "assistant", "content": made.text.strip()}
    finish_reason = "stop" if made.finished else "length"
    if made.finished and made.text.startswith(CALL):
        message |= {"content": None, "tool_calls": [tool_call(made.text, tools)]}
        finish_reason = "tool_calls"
    if made.check:
        message["reasoning_content"] = made.check
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": made.prompt_tokens,
            "completion_tokens": made.completion_tokens,
            "total_tokens": made.prompt_tokens + made.completion_tokens,
            "prompt_tokens_details": {"cached_tokens": made.cached_tokens},
        },
    }
