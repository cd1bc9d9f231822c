"""One call that gives a lesson its model."""

from dataclasses import replace

import aisuite
import httpx
from aisuite.provider import ProviderFactory

from helpers.agents.providers import EvenProvider
from helpers.agents.settings import BUILT_IN, ModelChoice, choose_model

TIMEOUT_S = 300  # aisuite gives Ollama 30, less than a laptop may need to load a model


def open_client(choice: ModelChoice) -> aisuite.Client:
    if choice.provider not in ProviderFactory.get_supported_providers():
        raise ValueError(
            f"aisuite has no provider {choice.provider!r}. For vLLM, write openai:NAME and set XRAYLAB_BASE_URL."
        )
    if choice.model == BUILT_IN and not choice.base_url:
        from helpers.agents.builtin.server import builtin_url  # loads torch and transformers

        choice = replace(choice, base_url=builtin_url(), api_key="none")
    config: dict[str, object] = {
        key: value for key, value in (("base_url", choice.base_url), ("api_key", choice.api_key)) if value
    }
    known = choice.provider in ("openai", "ollama", "anthropic")
    if known:
        config |= {"timeout": TIMEOUT_S, "max_retries": 1}
    try:
        provider = ProviderFactory.create_provider(choice.provider, dict(config))
    except ImportError as error:
        raise ValueError(
            f"{choice.model} needs its own package: pip install 'aisuite[{choice.provider}]==0.2.0'"
        ) from error
    if known and choice.is_local:
        # With HTTP_PROXY set, even a request to this machine would carry its scan to the proxy.
        provider.client = provider.client.with_options(http_client=httpx.Client(trust_env=False))
    client = aisuite.Client({choice.provider: config})
    client.providers[choice.provider] = EvenProvider(provider, choice)
    return client


def connect(critic: bool = False, quiet: bool = False) -> tuple[aisuite.Client, str]:
    """Return an aisuite client and a "provider:model" string, and say where prompts will go.

    With XRAYLAB_MODEL unset, this starts the built-in model, once per process.

    Args:
        critic: Use XRAYLAB_CRITIC_MODEL, if that is set.
        quiet: Print nothing.
    """
    choice = choose_model(critic)
    client = open_client(choice)
    if not quiet:
        print(choice)
    return client, choice.model
