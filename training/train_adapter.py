"""Train the built-in model's LoRA adapter, on generated examples only: python -m training.train_adapter"""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
import typer
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from helpers.agents.builtin.files import ADAPTER
from helpers.agents.builtin.network import Network
from helpers.agents.builtin.prompt import CALL, render
from training.examples.areas import area_example
from training.examples.free_talk import free_examples
from training.examples.overlays import overlay_example
from training.examples.tool_talk import chat_example, close_call_example, tool_example
from training.examples.wording import Example
from training.lora import add_lora, decaying, save_lora
from training.vision import aim_connector, encode_overlays, fit_probe

RANK = 16
LAYERS = r".*(text_model.*_proj|modality_projection\.proj)"
BATCH_TOKENS = 900
# An answer can be worded in many ways, and learning that wording would drown out the choices that matter.
CALL_WEIGHT, FIRST_TOKEN_WEIGHT, FREE_ANSWER_WEIGHT = 2.0, 3.0, 0.6
CHECKPOINT = Path("checkpoints/adapter.safetensors")


@dataclass(frozen=True)
class Encoded:
    tokens: Tensor
    targets: Tensor
    weights: Tensor
    features: Tensor | None


def encode(network: Network, example: Example, features: Tensor | None = None) -> Encoded:
    tokens, weights = [], []
    for piece in render(example.messages, example.tools, example.reply_schema):
        ids = network.tokenize(piece)
        tokens += ids
        weight = CALL_WEIGHT if piece.text.startswith(CALL) else FREE_ANSWER_WEIGHT if example.tools else 1.0
        first = weight if piece.markup else FIRST_TOKEN_WEIGHT
        weights += [first, *[weight] * (len(ids) - 1)] if piece.reply_to_learn else [0.0] * len(ids)
    return Encoded(torch.tensor(tokens[:-2]), torch.tensor(tokens[1:-1]), torch.tensor(weights[1:-1]), features)


def make_batches(examples: list[Encoded], rng: Random) -> list[list[Encoded]]:
    """Examples of like length go together, so that little is padding."""
    batches: list[list[Encoded]] = [[]]
    for example in sorted(examples, key=lambda e: len(e.tokens)):
        if len(example.tokens) * (len(batches[-1]) + 0.5) > BATCH_TOKENS:
            batches.append([])
        batches[-1].append(example)
    return rng.sample(batches, len(batches))


def batch_loss(network: Network, batch: list[Encoded]) -> Tensor:
    spare = (0, -len(batch[-1].tokens) % 8)  # a CPU kernel is built for each new shape, so keep the shapes few
    tokens, targets, weights = (
        pad(pad_sequence([getattr(e, name) for e in batch], batch_first=True), spare).to(network.device)
        for name in ("tokens", "targets", "weights")
    )
    seen = [e.features for e in batch if e.features is not None]
    with torch.autocast(network.device.type, torch.bfloat16, enabled=network.dtype == torch.bfloat16):
        embedded = network.embed(tokens, torch.stack(seen).to(network.device) if seen else None)
        hidden = network.model.model.text_model(inputs_embeds=embedded, use_cache=False).last_hidden_state
        # The output layer is a fifth of the work, so it runs on reply tokens only.
        logits = network.model.lm_head(hidden[weights > 0])
    return cross_entropy(logits.float(), targets[weights > 0], reduction="none") @ weights[weights > 0] / 250


def main(
    out: Path = ADAPTER,
    tool_examples: int = 3_400,
    close_call_examples: int = 600,
    area_examples: int = 1_300,
    chat_examples: int = 226,
    overlay_examples: int = 1_500,
    free_passes: float = 0,
    overlay_scans: int = 700,
    learning_rate: float = 5e-4,
    seed: int = 0,
    vision: Path = ADAPTER,
    start_from: Path | None = None,
    first_step: int = 0,
    compile_layers: bool = False,
) -> None:
    """Train the text model's layers. The vision layers are copied from the file --vision, which train_vision makes.

    --start-from and --first-step resume from a checkpoint. --compile-layers is faster, and needs a C++ compiler.
    """
    rng, network = Random(seed), Network(adapter=None)
    torch.manual_seed(seed)
    seeing = {name: weights for name, weights in load_file(vision).items() if "vision_model" in name}
    network.fold_in(seeing)
    overlays, features = encode_overlays(network, overlay_scans, seed)
    makers = [tool_example] * tool_examples + [area_example] * area_examples + [chat_example] * chat_examples
    makers += [close_call_example] * close_call_examples
    examples = [encode(network, make(rng)) for make in makers]
    for done in range(math.ceil(free_passes)):
        free = free_examples(rng)
        examples += [encode(network, e) for e in rng.sample(free, round(len(free) * min(1, free_passes - done)))]
    directions, chances = fit_probe(overlays, features)
    shares = [4 if overlay.slight else 1 for overlay in overlays]  # few are slight, and they are the hardest
    for index in rng.choices(range(len(overlays)), shares, k=overlay_examples):
        if example := overlay_example(rng, overlays[index], chances[index]):
            examples.append(encode(network, example, features[index]))
    batches = make_batches(examples, rng)

    adapter = add_lora(network, RANK, LAYERS)
    if start_from:
        saved = load_file(start_from)
        for name, parameter in adapter.items():
            parameter.data.copy_(saved[name])
    aim_connector(network, directions, features)
    network.model.model.text_model.set_attn_implementation("eager")  # on short texts, twice as fast on a CPU
    if compile_layers:
        for layer in network.model.model.text_model.layers:
            layer.compile(dynamic=True)

    # B starts at zero and learns best at a higher rate than A. The connector's A is already aimed.
    rates = {"lora_A": learning_rate, "lora_B": 4 * learning_rate}
    groups = [
        {"params": [p for n, p in adapter.items() if key in n and not ("connector" in n and "lora_A" in n)], "lr": rate}
        for key, rate in rates.items()
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
    schedule = decaying(optimizer, len(batches), first_step)
    started, losses = time.perf_counter(), []
    for step, batch in enumerate(tqdm(batches[first_step:], "Training", disable=None), first_step + 1):
        loss = batch_loss(network, batch)
        network.model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapter.values(), 0.5)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 25 == 0:
            save_lora(seeing | adapter, CHECKPOINT)
            tqdm.write(
                f"Step {step}/{len(batches)}, loss {sum(losses[-25:]) / 25:.4f}, {time.perf_counter() - started:.0f} s"
            )
    save_lora(seeing | adapter, out)


if __name__ == "__main__":
    typer.run(main)
