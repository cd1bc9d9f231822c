"""What the two halves of the adapter's training share."""

from collections.abc import Mapping
from pathlib import Path

import torch
from peft import LoraConfig, inject_adapter_in_model
from safetensors.torch import save_file
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from helpers.agents.builtin.network import Network


def add_lora(network: Network, rank: int, layers: str) -> dict[str, torch.nn.Parameter]:
    """Add trainable float32 matrices to the layers whose names match. Returns them by their names in the file."""
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=layers), network.model)
    adapter = {name.replace(".default", ""): p for name, p in network.model.named_parameters() if ".lora_" in name}
    for parameter in adapter.values():
        parameter.data = parameter.data.float()
    for layer in network.model.modules():
        layer.cast_input_dtype_enabled = False  # autocast sees to the types, without peft's round trip to float32
    return adapter


def save_lora(adapter: Mapping[str, Tensor], path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    save_file({name: p.detach().half().cpu().contiguous() for name, p in adapter.items()}, path)


def decaying(optimizer: torch.optim.Optimizer, steps: int, first_step: int = 0) -> LambdaLR:
    """Warm up for 20 steps, then fall to zero over the last four fifths."""
    return LambdaLR(optimizer, lambda step: min((step + 1) / 20, 1, (1 - (first_step + step) / steps) / 0.8))
