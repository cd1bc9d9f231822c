"""The training loop, shared by the shipped weights and by fine-tuning."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from helpers.imaging.masks import BACKGROUND, LIFTED, VOID
from helpers.imaging.normalization import stretch
from helpers.imaging.simulator import simulate_scan
from helpers.imaging.unet import UNet, fast_dtype, pick_device

TILE_PX = 256
BATCH = 8
KIND_SHARES = {"qfn": 0.23, "die_attach": 0.41, "bga": 0.22, "dome": 0.09, "none": 0.05}


@dataclass(frozen=True)
class Tile:
    """A square training example, `TILE_PX` across.

    Attributes:
        image: Brightness from 0 to 1.
        labels: As in `Masks.to_labels`.
        lifted_labelled: False if the labeller had no lifted class, so that its absence teaches nothing.
    """

    image: np.ndarray
    labels: np.ndarray
    lifted_labelled: bool = True


def simulated_tile(seed: tuple[int, int]) -> Tile:
    # Seeds of three numbers keep training apart from the lessons and scores, which use one or two.
    rng = np.random.default_rng([*seed, 1])
    kind = str(rng.choice(list(KIND_SHARES), p=list(KIND_SHARES.values())))
    zoom = rng.choice([rng.uniform(0.9, 1.25), rng.uniform(0.3, 0.9), rng.uniform(1.25, 1.7)], p=[0.7, 0.16, 0.14])
    # Without perfect joints, the network learns that only something with voids in it is solder.
    voiding = [None, 0.0, 0.002][rng.choice(3, p=[0.86, 0.09, 0.05])]
    lifted = rng.random() < 0.14
    # The first look at a large board sees balls that are far too small to measure, and must still find them.
    scan = simulate_scan(
        [*seed, 2],
        TILE_PX,
        kind,
        voiding=voiding,
        lifted=lifted,
        exported=rng.random() < 0.75,
        zoom=zoom,
        smallest_ball_px=3,
    )
    return Tile(stretch(scan.image).astype(np.float16), scan.masks.to_labels())


def augment(tile: Tile, rng: np.random.Generator) -> Tile:
    """Turn, mirror, and change the tone curve and the noise."""
    turns = int(rng.integers(4))
    pair = [np.rot90(layer, turns) for layer in (tile.image, tile.labels)]
    image, labels = [layer[::-1] for layer in pair] if rng.random() < 0.5 else pair
    image = image.astype(np.float32) ** float(np.exp(rng.normal(0, 0.2)))
    if rng.random() < 0.3:
        image += rng.uniform(0, 0.025) * rng.standard_normal(image.shape, dtype=np.float32)
    return Tile(np.clip(image, 0, 1), labels, tile.lifted_labelled)


def mask_loss(logits: Tensor, labels: Tensor, lifted_labelled: Tensor) -> Tensor:
    """Cross-entropy plus Dice. Dice is per image, so a scan with few voids counts as much as one with many."""
    truth = torch.stack([labels != BACKGROUND, labels == VOID, labels == LIFTED], dim=1).float()
    entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean((2, 3))
    guess, smoothing_px = logits.sigmoid(), 100
    dice = (2 * (guess * truth).sum((2, 3)) + smoothing_px) / ((guess + truth).sum((2, 3)) + smoothing_px)
    loss = 2 * entropy + (1 - dice) * (truth.sum((2, 3)) > 0)
    return (loss[:, 0] + 1.5 * loss[:, 1] + loss[:, 2] * lifted_labelled).mean()


def fit(
    model: UNet,
    draw: Callable[[np.random.Generator], Tile],
    steps: int,
    learning_rate: float,
    *,
    seed: int = 0,
    freeze_statistics: bool = False,
    after_step: Callable[[int], None] | None = None,
) -> UNet:
    """Train `model` in place on tiles from `draw`, and return it ready for inference.

    Args:
        freeze_statistics: Keep batch normalization's running means, which a few scans would skew.
    """
    torch.manual_seed(seed)
    rng, device = np.random.default_rng(seed), pick_device()
    model.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for layer in model.modules():
        if freeze_statistics and isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()

    # Muon takes matrices only, so it gets a flat view of each inner convolution's weights.
    inner = {p for p in model.parameters() if p.ndim == 4 and p.shape[1] > 2 and p is not model.head.weight}
    matrices = {p: p.detach().permute(0, 2, 3, 1).view(len(p), -1) for p in model.parameters() if p in inner}
    optimizers = [
        torch.optim.Muon(matrices.values(), learning_rate, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([p for p in model.parameters() if p not in inner], learning_rate, weight_decay=0),
    ]
    mixed = fast_dtype(device) == torch.bfloat16
    progress = trange(steps, desc="Training", disable=None)
    for step in progress:
        tiles = [augment(draw(rng), rng) for _ in range(BATCH)]
        images = torch.from_numpy(np.stack([t.image for t in tiles]))[:, None].to(device)
        labels = torch.from_numpy(np.stack([t.labels for t in tiles])).to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            logits = model(images)
        loss = mask_loss(
            logits.float().contiguous(), labels, torch.tensor([t.lifted_labelled for t in tiles]).to(device)
        )
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        for weights, matrix in matrices.items():
            assert weights.grad is not None
            matrix.grad = weights.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate * min(
                (step + 1) / (0.03 * steps), 1, (1 - step / steps) / 0.6
            )
            optimizer.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        if after_step:
            after_step(step + 1)
    return model.cpu().eval()
