"""The U-Net, its weights file, and the device it runs on."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from helpers.imaging import SHIPPED_WEIGHTS

WIDTHS = (16, 32, 48, 64, 96, 128)
STRIDE_PX = 2 ** len(WIDTHS)
HEAD_WIDTH = 32
DROPOUT = 0.15


def pick_device() -> torch.device:
    """An NVIDIA GPU, else an Apple one, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """A 16-bit type where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Maps (batch, 1, height, width) brightness from 0 to 1 to chip, void and lifted logits of the same size.

    Height and width are multiples of `STRIDE_PX`. No layer runs at full resolution, which is most of
    the speed: the first has stride 2, and the last predicts a 2×2 block of pixels at a time.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(conv(before, width, 4 if before == 2 else 3, stride=2), conv(width, width))
            for before, width in zip((2, *WIDTHS), WIDTHS, strict=False)
        )
        self.context = nn.Linear(WIDTHS[-1], WIDTHS[-1])
        skips = WIDTHS[-2::-1]
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(WIDTHS[::-1], skips, strict=False))
        self.up = nn.ModuleList(nn.Sequential(conv(w, w), conv(w, w)) for w in skips[:-1])
        self.up.append(conv(WIDTHS[0], HEAD_WIDTH))
        self.head = nn.Conv2d(HEAD_WIDTH, 3 * 4, 1)

    def features(self, image: Tensor) -> Tensor:
        # Thickness is linear in the logarithm of brightness, so there a void looks alike on any background.
        x = torch.cat([image, torch.log(image + 0.08)], dim=1)
        x = (x - x.mean((2, 3), keepdim=True)) / (x.std((2, 3), keepdim=True) + 0.02)
        x = x.to(self.head.weight.dtype).contiguous(memory_format=torch.channels_last)
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
        x = skips.pop() + self.context(x.mean((2, 3)))[:, :, None, None]
        for narrow, block in zip(self.narrow, self.up, strict=True):
            x = block(functional.interpolate(narrow(x), scale_factor=2) + skips.pop())
        return x

    def forward(self, image: Tensor) -> Tensor:
        kept = functional.dropout2d(self.features(image), DROPOUT, self.training)
        return functional.pixel_shuffle(self.head(kept), 2)

    def sample(self, image: Tensor, count: int, seed: int = 0) -> Tensor:
        """The mean probabilities of `count` MC-dropout samples.

        Dropout sits before the last layer only. Dropping a channel there is zeroing a column of that
        layer's weights, so all the samples share one pass through the rest of the network.
        """
        features = self.features(image)
        draws = torch.rand(count, 1, HEAD_WIDTH, 1, 1, generator=torch.Generator().manual_seed(seed))
        heads = self.head.weight * ((draws >= DROPOUT) / (1 - DROPOUT)).to(self.head.weight)
        total = functional.conv2d(features, heads[0], self.head.bias).sigmoid_()
        for weights in heads[1:]:
            total += functional.conv2d(features, weights, self.head.bias).sigmoid_()
        return functional.pixel_shuffle(total.float().contiguous() / count, 2)

    def fuse(self) -> None:
        """Fold each batch normalization into its convolution. The result is faster, and cannot be trained."""
        for block in list(self.modules()):
            if (
                isinstance(block, nn.Sequential)
                and isinstance(block[0], nn.Conv2d)
                and isinstance(block[1], nn.BatchNorm2d)
            ):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()


def save_unet(model: UNet, path: Path) -> None:
    """Write safetensors, with the convolutions in float16 to halve the file."""
    tensors = {name: (t.half() if t.ndim == 4 else t).cpu().contiguous() for name, t in model.state_dict().items()}
    save_file(tensors, path, metadata={"format_version": "1"})


def load_unet(path: Path = SHIPPED_WEIGHTS) -> UNet:
    """Read safetensors. Unlike a pickled checkpoint, they cannot run code."""
    model = UNet()
    try:
        model.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise ValueError(f"{path} does not hold this U-Net's weights. Use a file made by `xraylab train`.") from error
    return model.eval()
