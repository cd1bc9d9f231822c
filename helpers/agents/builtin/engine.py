"""Generating one reply: constrained decoding over a cache that is kept between turns."""

import base64
import io
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from threading import Lock

import llguidance
import llguidance.numpy
import numpy as np
import torch
from PIL import Image
from transformers import DynamicCache

from helpers.agents.builtin.files import ADAPTER
from helpers.agents.builtin.network import Network
from helpers.agents.builtin.prompt import CALL, Json, image_urls, render, split_check
from helpers.imaging.reading import MAX_PIXELS

CONTEXT_TOKENS = 4096
GUESSED_TOKENS = 7


class RequestError(ValueError):
    """The request cannot be answered as it stands. `code` is OpenAI's name for the cause."""

    def __init__(self, message: str, code: str = "invalid_value") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float
    top_p: float
    seed: int | None
    stop: tuple[str, ...]


@dataclass(frozen=True)
class Generation:
    check: str
    text: str
    finished: bool
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int


def open_data_url(url: str) -> Image.Image:
    """The server never fetches an address, so pictures come inline."""
    try:
        picture = Image.open(io.BytesIO(base64.b64decode(url.split(";base64,")[1])))
        if picture.width * picture.height > MAX_PIXELS or picture.mode.startswith(("I", "F")):
            raise ValueError("too large, or deeper than 8 bits")
        return picture.convert("RGB")
    except (IndexError, ValueError, OSError, Image.DecompressionBombError) as error:
        raise RequestError("Send each image as an 8-bit PNG or JPEG in a base64 data URL.", "invalid_image") from error


def choose(logits: np.ndarray, sampling: Sampling, rng: np.random.Generator) -> int:
    if sampling.temperature == 0:
        return int(logits.argmax())
    weights = np.exp((logits.astype(np.float64) - logits.max()) / sampling.temperature)
    order = np.argsort(-weights)
    cumulative = np.cumsum(weights[order])
    last = np.searchsorted(cumulative, sampling.top_p * cumulative[-1])
    return int(order[np.searchsorted(cumulative, rng.random() * cumulative[last])])


def before_stop(text: str, sampling: Sampling) -> str:
    """Stop sequences end prose. Inside a call they would leave half of it."""
    for stop in () if text.startswith(CALL.rstrip()) else sampling.stop:
        text = text.split(stop)[0]
    return text


def guess_ahead(tokens: list[int]) -> list[int]:
    """What followed the latest tokens when they last occurred.

    Replies copy names and numbers from the prompt. Checking several guessed tokens costs one pass,
    and a guess is kept only where the model picks the same token, so the reply does not change.
    """
    for length in (3, 2, 1):
        for start in range(len(tokens) - length - 1, -1, -1):
            if tokens[start : start + length] == tokens[-length:]:
                return tokens[start + length : start + length + GUESSED_TOKENS]
    return []


class Engine:
    """Answers one request at a time."""

    def __init__(self, adapter: Path | None = ADAPTER) -> None:
        self.network = Network(adapter)
        size = self.network.model.lm_head.out_features
        self.network.pack()
        self.vocabulary = llguidance.LLTokenizer(self.network.tokenizer.to_str(), size, self.network.end_token)
        self.allowed = llguidance.numpy.allocate_token_bitmask(1, size)
        self.busy = Lock()
        self.forget()

    def forget(self) -> None:
        self.cache = DynamicCache()
        self.cached: list[int] = []
        self.cached_images: list[str] = []

    def keep_cached(self, count: int) -> None:
        if count < len(self.cached):
            self.cache.crop(count - len(self.cached))
            del self.cached[count:]

    def feed(self, tokens: list[int], wanted: int, features: torch.Tensor | None = None) -> np.ndarray:
        """Run `tokens` after the cached ones. Returns the logits after each of the last `wanted`."""
        model = self.network.model
        embedded = self.network.embed(torch.tensor([tokens], device=self.network.device), features)
        hidden = model.model.text_model(inputs_embeds=embedded, cache=self.cache, use_cache=True)
        self.cached += tokens
        return np.asarray(model.lm_head(hidden.last_hidden_state[0, -wanted:]).float().cpu().numpy())

    def read_prompt(self, prompt: list[int], urls: list[str]) -> tuple[np.ndarray, int]:
        """Returns the logits after the prompt, and how many of its tokens the cache already held."""
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(prompt[:-1], self.cached, strict=False))))
        features = None
        # Every picture has the same placeholder tokens, so equal tokens do not prove equal pictures.
        if urls and (urls != self.cached_images or self.network.image_token in prompt[shared:]):
            shared = min(shared, prompt.index(self.network.image_token))
            features = torch.cat([self.network.see([open_data_url(url)]) for url in urls])
        self.keep_cached(shared)
        self.cached_images = urls
        return self.feed(prompt[shared:], 1, features), shared

    def stops(self, reply: list[int], sampling: Sampling) -> bool:
        _, text = split_check(self.vocabulary.decode_str(reply))
        return before_stop(text, sampling) != text

    def decode(self, logits: np.ndarray, matcher: llguidance.LLMatcher, sampling: Sampling) -> tuple[list[int], bool]:
        """Returns the reply's tokens, and whether it ended by itself."""
        rng, reply, guesses = np.random.default_rng(sampling.seed), list[int](), list[int]()
        while True:
            for position, row in enumerate(logits):
                llguidance.numpy.fill_next_token_bitmask(matcher, self.allowed)
                llguidance.numpy.apply_token_bitmask_inplace(row, self.allowed)
                reply.append(choose(row, sampling, rng))
                matcher.consume_token(reply[-1])
                if reply[-1] == self.network.end_token or (sampling.stop and self.stops(reply, sampling)):
                    return reply, True
                if len(reply) == sampling.max_tokens or len(self.cached) >= CONTEXT_TOKENS:
                    return reply, False
                if [reply[-1]] != guesses[position : position + 1]:
                    self.keep_cached(len(self.cached) - len(guesses) + position)
                    break
            guesses = guess_ahead([*self.cached, reply[-1]])
            logits = self.feed([reply[-1], *guesses], 1 + len(guesses))

    def generate(
        self, messages: list[Json], tools: list[Json], reply_schema: Json | None, grammar: str, sampling: Sampling
    ) -> Generation:
        with self.busy, torch.inference_mode():
            prompt = [
                token for piece in render(messages, tools, reply_schema) for token in self.network.tokenize(piece)
            ]
            if len(prompt) >= CONTEXT_TOKENS:
                problem = f"The prompt has {len(prompt)} tokens, past the context of {CONTEXT_TOKENS}. Shorten it."
                raise RequestError(problem, "context_length_exceeded")
            matcher = llguidance.LLMatcher(self.vocabulary, grammar, log_level=0)
            if matcher.is_error():
                raise RequestError(f"A tool or reply schema is not valid: {matcher.get_error().splitlines()[0]}")
            try:
                logits, reused = self.read_prompt(prompt, image_urls(messages))
                reply, finished = self.decode(logits, matcher, sampling)
            except BaseException:
                self.forget()
                raise
            check, text = split_check(self.network.tokenizer.decode(reply))
            return Generation(check, before_stop(text, sampling), finished, len(prompt), reused, len(reply))
