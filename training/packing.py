"""Many conversations in one pass, with the tokens that they start with in common computed once.

A list of tools is longer than a request and its calls. So a batch is a tree of tokens, written out flat,
in which each token attends to its own ancestors only.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

BATCH_TOKENS = 1792
BLOCK_TOKENS = 128
SHAPE_STEP = 32  # a CPU kernel is built for each new shape, so keep the shapes few


@dataclass(frozen=True)
class Encoded:
    """A conversation's tokens, how much each counts in the loss, and its picture's features."""

    tokens: list[int]
    weights: list[float]
    features: Tensor | None = None


@dataclass
class Tree:
    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    targets: dict[tuple[int, int], float] = field(default_factory=dict)  # weights, by node and the token that follows
    features: list[Tensor] = field(default_factory=list)
    nodes: dict[tuple[int, int], int] = field(default_factory=dict)  # by parent and token

    def add(self, example: Encoded) -> bool:
        """Add a conversation if it fits."""
        # Every picture has the same placeholder tokens, so each one gets a root of its own.
        node, shared = -1 if example.features is None else -2 - len(self.features), 0
        path = []
        while shared < len(example.tokens) - 1 and (node, example.tokens[shared]) in self.nodes:
            path.append(node := self.nodes[node, example.tokens[shared]])
            shared += 1
        if len(self.tokens) + len(example.tokens) - 1 - shared > BATCH_TOKENS:
            return False
        for token in example.tokens[shared:-1]:
            self.nodes[node, token] = len(self.tokens)
            self.parents.append(node)
            path.append(node := len(self.tokens))
            self.tokens.append(token)
        followers = zip(path, example.tokens[1:], example.weights[1:], strict=True)
        self.targets |= {(node, token): weight for node, token, weight in followers if weight}
        self.features += [] if example.features is None else [example.features]
        return True

    def ancestry(self) -> Tensor:
        """Row i marks token i and the tokens before it in its own conversation. Padding sees only itself."""
        sees = torch.eye(BATCH_TOKENS, dtype=torch.bool)
        for node, parent in enumerate(self.parents):
            if parent >= 0:
                sees[node] |= sees[parent]
        return sees


def pack(examples: Iterable[Encoded]) -> Iterator[Tree]:
    tree = Tree()
    for example in examples:
        if not tree.add(example):
            yield tree
            tree = Tree()
            if not tree.add(example):
                raise ValueError(f"A conversation is longer than {BATCH_TOKENS} tokens.")
    yield tree


def attention_blocks(sees: Tensor, dtype: torch.dtype) -> tuple[Tensor, list[Tensor]]:
    """For each block of tokens, the few keys that any of them sees (all in one list), and a mask over those."""
    keys, masks = [], []
    for rows in sees.split(BLOCK_TOKENS):
        seen = rows.any(0)
        count = -(-int(seen.sum()) // SHAPE_STEP) * SHAPE_STEP
        keys.append(seen.argsort(descending=True, stable=True)[:count])
        masks.append(torch.where(rows[:, keys[-1]], 0, -torch.inf).to(dtype))
    return torch.cat(keys), masks


def before_attention(layer: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    attention, normed = layer.self_attn, layer.input_layernorm(hidden)
    query, key, value = (
        project(normed).unflatten(-1, (-1, attention.head_dim))
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    query, key = apply_rotary_pos_emb(query, key, cos, sin)
    # Query heads that share a key head are stacked, and multiplied as one.
    query = (query * attention.scaling).unflatten(1, (key.shape[1], -1)).unflatten(0, (-1, BLOCK_TOKENS))
    return query.permute(0, 2, 3, 1, 4).flatten(2, 3).to(value.dtype), torch.stack([key.to(value.dtype), value], 1)


def attend(query: Tensor, keys_and_values: Tensor, mask: Tensor) -> Tensor:
    key, value = keys_and_values.permute(1, 2, 0, 3).contiguous()
    scores = torch.baddbmm(mask, query, key.mT)
    return scores.softmax(-1) @ value


def after_attention(layer: Any, hidden: Tensor, attended: Tensor) -> Tensor:
    attended = attended.unflatten(2, (-1, BLOCK_TOKENS)).permute(0, 3, 1, 2, 4).reshape(hidden.shape)
    hidden = hidden + layer.self_attn.o_proj(attended)
    return hidden + layer.mlp(layer.post_attention_layernorm(hidden))


def run_tree(text_model: Any, embedded: Tensor, sees: Tensor, compiled: bool = False) -> Tensor:
    """The text model's last hidden states, as each conversation would give them alone."""
    before = torch.compile(before_attention) if compiled else before_attention
    after = torch.compile(after_attention) if compiled else after_attention
    cos, sin = (part[0] for part in text_model.rotary_emb(embedded, sees.sum(1)[None] - 1))
    keys, masks = attention_blocks(sees, embedded.dtype)
    masks = [mask.repeat(text_model.layers[0].self_attn.num_key_value_groups, 1) for mask in masks]
    hidden = embedded
    for layer in text_model.layers:
        queries, keys_and_values = before(layer, hidden, cos, sin)
        gathered = keys_and_values.index_select(0, keys).split([mask.shape[1] for mask in masks])
        hidden = after(layer, hidden, torch.stack(list(map(attend, queries, gathered, masks))))
    return text_model.norm(hidden)
