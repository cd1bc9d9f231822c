"""Which model to use, from the environment or a .env file."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from dotenv import dotenv_values, find_dotenv
from dotenv.parser import parse_stream

from helpers.imaging.recipe import read_text

BUILT_IN = "openai:smolvlm-256m-xraylab"
KEYS = [f"XRAYLAB_{role}{key}" for role in ("", "CRITIC_") for key in ("MODEL", "BASE_URL", "API_KEY")] + [
    "XRAYLAB_MCP_TOKEN"
]


@dataclass(frozen=True)
class ModelChoice:
    """`base_url` is None for the built-in model and for a provider's own service."""

    model: str = BUILT_IN
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)

    @property
    def provider(self) -> str:
        return self.model.split(":")[0]

    @property
    def host(self) -> str | None:
        return urlsplit(self.base_url).hostname if self.base_url else None

    @property
    def is_local(self) -> bool:
        # Ollama passes the models that it tags "cloud" on to its own service.
        return self.model == BUILT_IN or (
            self.host in ("localhost", "127.0.0.1", "::1") and not self.model.endswith("cloud")
        )

    def __str__(self) -> str:
        if self.model == BUILT_IN:
            return "Model: built-in SmolVLM-256M. Prompts and scans stay on this machine."
        if self.is_local:
            return f"Model: {self.model}. Prompts and scans go to a server on this machine."
        return f"Model: {self.model}. Prompts and scans LEAVE this machine, for {self.host or self.provider}."


def read_settings() -> dict[str, str]:
    """The environment, over the nearest .env at or above the working folder. Empty values count as unset."""
    path = find_dotenv(usecwd=True)
    text = read_text(Path(path)) if path else ""
    # A lost XRAYLAB_BASE_URL would send scans to the provider's own service, so a typo stops everything.
    for line in parse_stream(io.StringIO(text)):
        written = line.original.string.strip()
        if "XRAYLAB" in written.split("#")[0].split("=")[0].upper() and (line.key not in KEYS or line.value is None):
            named = written.split("=")[0].split(":")[0]
            raise ValueError(
                f".env, line {line.original.line}: cannot use {named!r}. "
                f"Write NAME=value, with a name from {', '.join(KEYS)}."
            )
    saved = dotenv_values(stream=io.StringIO(text))
    return {key: value.strip() for key, value in [*saved.items(), *os.environ.items()] if value and value.strip()}


def choose_model(critic: bool = False) -> ModelChoice:
    """Only XRAYLAB_MODEL selects a model. An API key that happens to be set never does."""
    settings = read_settings()
    prefix = (
        "XRAYLAB_CRITIC"
        if critic and {"XRAYLAB_CRITIC_MODEL", "XRAYLAB_CRITIC_BASE_URL"} & set(settings)
        else "XRAYLAB"
    )
    model, base_url = settings.get(f"{prefix}_MODEL"), settings.get(f"{prefix}_BASE_URL")
    if model is None and base_url:
        raise ValueError(f"{prefix}_BASE_URL is set but {prefix}_MODEL is not. Name the model that the server holds.")
    if model is None or model.lower() in ("builtin", BUILT_IN):
        return ModelChoice()
    provider, _, name = model.partition(":")
    if not name or not provider.isidentifier():
        raise ValueError(f"{prefix}_MODEL is {model!r}. Write it as provider:model, such as openai:gpt-4o-mini.")
    provider = provider.lower()
    # A critic of the same provider stays on the user's own server, unless told otherwise.
    if not base_url and settings.get("XRAYLAB_MODEL", "").lower().startswith(f"{provider}:"):
        base_url, prefix = settings.get("XRAYLAB_BASE_URL"), "XRAYLAB"
    if base_url:
        if urlsplit(base_url).scheme not in ("http", "https"):
            raise ValueError(f"{prefix}_BASE_URL is {base_url!r}. Write it in full, such as http://localhost:8000/v1.")
        return ModelChoice(
            f"{provider}:{name}", base_url, settings.get(f"{prefix}_API_KEY", "none")
        )  # never the provider's key
    if provider == "ollama":
        return ModelChoice(f"ollama:{name}", settings.get("OLLAMA_API_URL", "http://localhost:11434"), "none")
    key_name = f"{provider.upper()}_API_KEY"
    if provider in ("openai", "anthropic") and key_name not in settings:
        raise ValueError(
            f"{model} needs a key. Set {key_name} in .env, or unset {prefix}_MODEL to use the built-in model."
        )
    return ModelChoice(f"{provider}:{name}", settings.get(f"{provider.upper()}_BASE_URL"), settings.get(key_name))
