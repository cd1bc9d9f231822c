"""A LoRA layer that trains faster on a CPU, once compiled."""

from typing import Any

import torch
from peft.tuners.lora import Linear
from torch import Tensor


def to_int8(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row in 8 bits, and the factor that restores it."""
    scale = rows.abs().amax(-1, keepdim=True).float().clamp_min(1e-20) / 127
    return (rows / scale).round().to(torch.int8), scale


class Multiply(torch.autograd.Function):
    """Forwards, the layer is what the server will run. Backwards, its frozen weights are used in 8 bits."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, a: Tensor, b: Tensor, coarse: Tensor, scale: Tensor) -> Tensor:
        context.save_for_backward(x, a, b, coarse, scale)
        return x @ torch.addmm(weight, b, a).T

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, a, b, coarse, scale = context.saved_tensors
        (coarse_gradient, gradient_scale), through_b = to_int8(gradient), gradient @ b
        through_weight = torch._int_mm(coarse_gradient, coarse.T) * gradient_scale * scale.T
        return (
            (through_weight + through_b @ a).to(x.dtype),
            None,
            through_b.T @ x,
            ((x @ a.T).T @ gradient).T,
            None,
            None,
        )


class QuickLora(torch.nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight, self.a, self.b = layer.base_layer.weight, layer.lora_A.default.weight, layer.lora_B.default.weight
        self.coarse, self.scale = to_int8(self.weight.T.contiguous())

    def forward(self, x: Tensor) -> Any:
        return Multiply.apply(x, self.weight, self.a.to(x.dtype), self.b.to(x.dtype), self.coarse, self.scale)


def quicken(model: torch.nn.Module) -> None:
    """Replace peft's layers, which must have no bias. The trainable matrices stay the same objects."""
    for name in [name for name, layer in model.named_modules() if isinstance(layer, Linear)]:
        model.set_submodule(name, QuickLora(model.get_submodule(name)))
