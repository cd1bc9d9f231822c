"""Train the built-in model's LoRA adapter, on generated examples only: python -m training.train_adapter"""

import math
import os
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
import torch.distributed as distributed
import typer
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import cross_entropy, pad
from tqdm import tqdm

from helpers.agents.builtin.files import ADAPTER
from helpers.agents.builtin.network import Network
from helpers.agents.builtin.prompt import CALL, CHECK, START, Json, Piece, render
from training.examples.areas import area_group
from training.examples.free_talk import WRITTEN, free_examples
from training.examples.overlays import overlay_example
from training.examples.tool_talk import chat_example, close_call_example, closing_example, tool_example
from training.examples.wording import Example, random_check
from training.lora import add_lora, decaying, save_lora
from training.packing import BATCH_TOKENS, SHAPE_STEP, Encoded, Tree, pack, run_tree
from training.quick_lora import quicken
from training.vision import aim_connector, encode_overlays, fit_probe

RANK = 16
LAYERS = r".*(text_model.*_proj|modality_projection\.proj)"
# An answer can be worded in many ways, and learning that wording would drown out the choices that matter.
CALL_WEIGHT, FIRST_TOKEN_WEIGHT, FREE_ANSWER_WEIGHT = 2.0, 3.0, 0.4
WHOLE_ANSWERS = 0.4  # the others are cut once it is plain that they are no call
STEPS_APART = 4  # under torchrun, each process learns alone for this long, and then they are averaged
CHECKPOINT = Path("checkpoints/adapter.safetensors")


def branches(example: Example) -> list[Example]:
    """A check is not sent back with later turns. So it is learnt on a branch that ends with its own turn."""
    messages, made = list[Json](), []
    for message in example.messages[:-1]:
        if message.get("reasoning_content"):
            made.append(replace(example, messages=[*messages, message]))
            message = {**message, "reasoning_content": None, "weight": 0}
        messages.append(message)
    return [*made, replace(example, messages=[*messages, example.messages[-1]])]


def encode(network: Network, example: Example, features: Tensor | None = None, whole: bool = True) -> Encoded:
    tokens, weights = [], []
    pieces = render(example.messages, example.tools, example.reply_schema)[:-1]
    cut = example.tools and not whole and not pieces[-2].text.startswith(CALL)
    for piece in pieces[:-1] if cut else pieces:
        ids = network.tokenize(piece)[: 1 if cut and piece is pieces[-2] else None]
        tokens += ids
        weight = CALL_WEIGHT if piece.text.startswith((CALL, CHECK)) else FREE_ANSWER_WEIGHT if example.tools else 1.0
        first = weight if piece.markup else FIRST_TOKEN_WEIGHT
        weights += [first, *[weight] * (len(ids) - 1)] if piece.reply_to_learn else [0.0] * len(ids)
    return Encoded(tokens, weights, features)


def encode_group(network: Network, examples: list[Example], rng: Random) -> list[Encoded]:
    return [encode(network, b, whole=rng.random() < WHOLE_ANSWERS) for e in examples for b in branches(e)]


def encode_drill(network: Network, check: str) -> Encoded:
    given, which, wanted = check.rpartition("which is")
    opening = network.tokenize(Piece(f"{START}Assistant:{CHECK}{given}{which}", markup=True))
    ending = network.tokenize(Piece(wanted))
    return Encoded(opening + ending, [0.0] * len(opening) + [1.0] * len(ending))


def tree_logits(network: Network, tree: Tree, compiled: bool = False) -> Tensor:
    """One row of logits for each of the tree's targets."""
    tokens = pad(torch.tensor(tree.tokens), (0, BATCH_TOKENS - len(tree.tokens))).to(network.device)
    nodes = [node for node, _ in tree.targets]
    with torch.autocast(network.device.type, torch.bfloat16, enabled=network.dtype == torch.bfloat16):
        embedded = network.embed(tokens, torch.stack(tree.features).to(network.device) if tree.features else None)
        sees = tree.ancestry().to(network.device)
        hidden = run_tree(network.model.model.text_model, embedded.requires_grad_(), sees, compiled)
        # The output layer is a fifth of the work, so it runs on reply tokens only.
        return network.model.lm_head(hidden[nodes + [0] * (-len(nodes) % SHAPE_STEP)])[: len(nodes)].float()


def tree_loss(network: Network, tree: Tree, compiled: bool) -> Tensor:
    wanted = torch.tensor([token for _, token in tree.targets], device=network.device)
    weights = torch.tensor(list(tree.targets.values()), device=network.device)
    return cross_entropy(tree_logits(network, tree, compiled), wanted, reduction="none") @ weights / 1000


@torch.no_grad()
def average_processes(adapter: Iterable[Tensor]) -> None:
    for parameter in adapter:
        distributed.all_reduce(parameter)
        parameter /= distributed.get_world_size()


def main(
    out: Path = ADAPTER,
    tool_examples: int = 2_000,
    close_call_examples: int = 600,
    area_groups: int = 3_000,
    drills: int = 4_000,
    chat_examples: int = 226,
    overlay_examples: int = 2_500,
    free_passes: float = 2,
    written: Path = WRITTEN,
    overlay_scans: int = 800,
    learning_rate: float = 4e-4,
    seed: int = 0,
    vision: Path = ADAPTER,
    start_from: Path | None = None,
    first_step: int = 0,
    compile_layers: bool = False,
) -> None:
    """Train the text model's layers. The vision layers are copied from the file --vision, which train_vision makes.

    --start-from and --first-step resume from a checkpoint. --compile-layers is faster, and needs a C++ compiler.
    On a CPU, one process per core is faster than threads: start it with torchrun.
    """
    rng, network = Random(seed), Network(adapter=None)
    torch.manual_seed(seed)
    seeing = {name: weights for name, weights in load_file(vision).items() if "vision_model" in name}
    network.fold_in(seeing)
    overlays, features = encode_overlays(network, overlay_scans)
    makers = [tool_example] * tool_examples + [close_call_example] * close_call_examples
    drafts = [[make(rng)] for make in makers + [chat_example, closing_example] * chat_examples]
    drafts += [area_group(rng) for _ in range(area_groups)]
    for done in range(math.ceil(free_passes)):
        kits = free_examples(rng, written)
        drafts += rng.sample(kits, round(len(kits) * min(1, free_passes - done)))
    groups = [encode_group(network, examples, rng) for examples in drafts]
    groups += [[encode_drill(network, random_check(rng))] for _ in range(drills)]
    directions, chances = fit_probe(overlays, features)
    shares = [2 if overlay.slight else 1 for overlay in overlays]  # few are slight, and they are the hardest
    for index in rng.choices(range(len(overlays)), shares, k=overlay_examples):
        if example := overlay_example(rng, overlays[index], chances[index]):
            groups.append([encode(network, example, features[index])])
    batches = list(pack(example for group in rng.sample(groups, len(groups)) for example in group))
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    batches = batches[rank::processes][: len(batches) // processes]
    if processes > 1:
        distributed.init_process_group("gloo")

    adapter = add_lora(network, RANK, LAYERS)
    if start_from:
        saved = load_file(start_from)
        for name, parameter in adapter.items():
            parameter.data.copy_(saved[name])
    aim_connector(network, directions, features)
    if compile_layers and network.device.type == "cpu":
        quicken(network.model.model.text_model)

    # B starts at zero and learns best at a higher rate than A. The connector's A is already aimed.
    rates = {"lora_A": learning_rate, "lora_B": 4 * learning_rate}
    parameters = [
        {"params": [p for n, p in adapter.items() if key in n and not ("connector" in n and "lora_A" in n)], "lr": rate}
        for key, rate in rates.items()
    ]
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0, fused=True)
    schedule = decaying(optimizer, len(batches), first_step)
    started, losses = time.perf_counter(), []
    for step, batch in enumerate(tqdm(batches[first_step:], "Training", disable=None), first_step + 1):
        loss = tree_loss(network, batch, compile_layers)
        network.model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapter.values(), 0.5)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if processes > 1 and (step % STEPS_APART == 0 or step == len(batches)):
            average_processes(adapter.values())
        if step % 20 == 0 and rank == 0:
            save_lora(seeing | adapter, CHECKPOINT)
            tqdm.write(
                f"Step {step}/{len(batches)}, loss {sum(losses[-20:]) / 20:.4f}, {time.perf_counter() - started:.0f} s"
            )
    if rank == 0:
        save_lora(seeing | adapter, out)


if __name__ == "__main__":
    typer.run(main)
