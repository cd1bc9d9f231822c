"""SmolVLM with a LoRA adapter: loading it, and turning text and pictures into its inputs."""

import platform
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from transformers import Idefics3ForConditionalGeneration
from transformers.utils import logging

from helpers.agents.builtin.files import base_model_folder
from helpers.agents.builtin.prompt import END, IMAGE, IMAGE_PX, Piece
from helpers.imaging.unet import fast_dtype, pick_device


class PackedLinear(torch.nn.Module):
    """A linear layer with its weights laid out once for oneDNN, which otherwise does that on every call.

    It halves the time per token. The two operators are the ones that torch.compile itself uses.
    """

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 8), layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


class Network:
    """The base model, on the best device. `adapter` is folded into its weights."""

    def __init__(self, adapter: Path | None) -> None:
        folder = base_model_folder()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self.device = pick_device()
        self.dtype = torch.bfloat16 if fast_dtype(self.device) == torch.bfloat16 else torch.float32
        self.model: Any = Idefics3ForConditionalGeneration.from_pretrained(folder, dtype=self.dtype)
        self.model.requires_grad_(False).to(self.device)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.end_token, self.image_token = self.tokenize(Piece(END + IMAGE, markup=True))
        if adapter:
            self.fold_in(load_file(adapter))

    def fold_in(self, adapter: dict[str, Tensor]) -> None:
        """LoRA adds B @ A to a layer's weights. Done once here, it costs nothing per token."""
        for name, a in adapter.items():
            if name.endswith(".lora_A.weight"):
                weights = self.model.get_parameter(name.replace(".lora_A", ""))
                weights += (adapter[name.replace("lora_A", "lora_B")].float() @ a.float()).to(self.device)

    def pack(self) -> None:
        """Speed up inference on an x86 CPU. The model cannot be trained afterwards."""
        if self.device.type != "cpu" or platform.machine().lower() not in ("x86_64", "amd64"):
            return
        for name in [name for name, layer in self.model.named_modules() if isinstance(layer, torch.nn.Linear)]:
            self.model.set_submodule(name, PackedLinear(self.model.get_submodule(name)))

    def tokenize(self, piece: Piece) -> list[int]:
        # Despite its name, this setting makes a user's "<image>" ordinary text.
        self.tokenizer.encode_special_tokens = not piece.markup
        return list(self.tokenizer.encode(piece.text, add_special_tokens=False).ids)

    def see(self, pictures: list[Image.Image]) -> Tensor:
        """The vision encoder's features, of shape (pictures, patches, 768)."""
        squares = [p.convert("RGB").resize((IMAGE_PX, IMAGE_PX), Image.Resampling.LANCZOS) for p in pictures]
        pixels = torch.from_numpy(np.array(squares)).permute(0, 3, 1, 2) / 127.5 - 1
        features: Tensor = self.model.model.vision_model(pixels.to(self.device, self.dtype)).last_hidden_state
        return features

    def embed(self, tokens: Tensor, features: Tensor | None) -> Tensor:
        """Embed tokens, with the pictures' features in the image slots, in order."""
        embedded: Tensor = self.model.model.text_model.embed_tokens(tokens)
        if features is None:
            return embedded
        seen = self.model.model.connector(features).to(embedded.dtype)
        return embedded.masked_scatter((tokens == self.image_token)[..., None], seen)
