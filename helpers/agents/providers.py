"""Evening out aisuite's providers, so that the same cell runs against any of them."""

import json
import re
from typing import Any

from aisuite.provider import LLMError, Provider

from helpers.agents.builtin.prompt import Json, content_parts, image_urls
from helpers.agents.settings import BUILT_IN, ModelChoice

TAKES_RESPONSE_FORMAT = ("openai", "ollama")
ANTHROPIC_TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}


def as_dict(message: Any) -> Json:
    """A message that `json.dumps` and every provider accept: no None fields, but always a content."""
    fields = message if isinstance(message, dict) else message.model_dump()
    return {"content": None, **{key: value for key, value in fields.items() if value is not None and value != []}}


def asking_for(schema: Json, messages: list[Json]) -> list[Json]:
    """Add the request to the last user turn, since some chat templates refuse two in a row."""
    request = {"type": "text", "text": f"Reply with only JSON that fits this schema: {json.dumps(schema)}"}
    if messages[-1]["role"] != "user":
        return [*messages, {"role": "user", "content": [request]}]
    return [*messages[:-1], {"role": "user", "content": [*content_parts(messages[-1]), request]}]


def for_anthropic(options: Json) -> Json:
    options = {key: value for key, value in options.items() if key != "seed"}
    if options.get("tools"):
        choice = options.get("tool_choice", "auto")
        named = isinstance(choice, dict)
        options["tool_choice"] = (
            {"type": "tool", "name": choice["function"]["name"]} if named else {"type": ANTHROPIC_TOOL_CHOICES[choice]}
        )
        if choice != "none":
            options["tool_choice"]["disable_parallel_tool_use"] = True  # aisuite would drop all but the first call
    return options


def remedy(error: BaseException, choice: ModelChoice, sent_image: bool) -> str:
    cause = error.__context__ if isinstance(error, LLMError) and error.__context__ else error
    status, body = getattr(cause, "status_code", None), getattr(cause, "body", None)
    detail = " ".join(str(body.get("message", body) if isinstance(body, dict) else cause).split())[:300]
    if "Timeout" in type(cause).__name__:
        return f"{choice.model} did not answer in time. Try a smaller model, or check the server's load."
    if "Connection" in type(cause).__name__:
        return f"Nothing answers at {choice.host or choice.provider}. Start the server, or correct XRAYLAB_BASE_URL."
    if status in (401, 403):
        key = "XRAYLAB_API_KEY" if choice.base_url else f"{choice.provider.upper()}_API_KEY"
        return f"{choice.model} refused the key. Check {key}."
    if sent_image and re.search(r"image|vision|multimodal", detail, re.IGNORECASE) and "8-bit" not in detail:
        return f"{choice.model} cannot read images. Set XRAYLAB_CRITIC_MODEL to a vision model, or to builtin."
    if status == 404:
        return f"The server does not know {choice.model}. Check XRAYLAB_MODEL, and that a base URL ends in /v1."
    return f"{choice.model} failed: {detail}"


class EvenProvider(Provider):  # type: ignore[misc]
    """Wraps an aisuite provider. Every failure becomes an `LLMError` of one line."""

    def __init__(self, inner: Any, choice: ModelChoice) -> None:
        super().__init__()
        self.inner, self.choice = inner, choice

    def chat_completions_create(self, model: str, messages: list[Any], **options: Any) -> Any:
        # A copy, because the Anthropic provider pops the system message from the list it is given.
        messages = [as_dict(message) for message in messages]
        wanted = options.get("response_format") or {"type": "text"}
        if self.choice.provider not in TAKES_RESPONSE_FORMAT:
            options.pop("response_format", None)
        # A server of your own may ignore response_format without a word, as `transformers serve` does.
        enforced = self.choice.model == BUILT_IN or ("response_format" in options and not self.choice.base_url)
        if in_words := wanted["type"] != "text" and not enforced:
            messages = asking_for(wanted.get("json_schema", {}).get("schema", {"type": "object"}), messages)
        if self.choice.provider == "anthropic":
            options = for_anthropic(options)
        try:
            response = self.inner.chat_completions_create(model, messages, **options)
        except Exception as error:
            raise LLMError(remedy(error, self.choice, bool(image_urls(messages)))) from None
        reply = response.choices[0].message
        if in_words and reply.content:
            reply.content = re.sub(r"^```(json)?|```$", "", reply.content.strip()).strip()
        return response

    def chat_completions_create_stream(self, model: str, messages: list[Any], **options: Any) -> Any:
        return self.inner.chat_completions_create_stream(model, [as_dict(message) for message in messages], **options)
