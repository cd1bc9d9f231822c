"""Train the adapter's vision layers to see what is wrong with an overlay: python -m training.train_vision

A verdict is one label for a whole picture, and the text model is slow to pass it back. So the encoder is trained
alone, and each of its 256 patches is also told how much of it is falsely marked or missed. Both heads are thrown away.
"""

import time
from pathlib import Path

import numpy as np
import torch
import typer
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from tqdm import tqdm, trange

from helpers.agents.builtin.network import Network
from helpers.evals.spoiling import FLAWS
from training.examples.overlays import make_overlays
from training.lora import add_lora, decaying, save_lora
from training.vision import flaw_chances

RANK = 4
LAYERS = r".*vision_model.*(_proj|fc\d)"
FIRST_SCAN = 1_000_000  # apart from those that train the text model
SCANS_PER_STEP = 2


def main(out: Path = Path("checkpoints/vision.safetensors"), steps: int = 1_000, learning_rate: float = 6e-4) -> None:
    torch.manual_seed(0)
    network = Network(adapter=None)
    sample = torch.cat([network.see([picture]) for n in range(8) for picture, _, _ in make_overlays(n)]).float()
    centre, spread = sample.mean((0, 1)), sample.std((0, 1))
    adapter = add_lora(network, RANK, LAYERS)
    patch_head, flaw_head = (torch.nn.Linear(len(centre), size, device=network.device) for size in (3, len(FLAWS)))
    torch.nn.init.constant_(patch_head.bias, -2.5)
    groups = [
        {"params": [p for name, p in adapter.items() if "lora_A" in name], "lr": learning_rate},
        {"params": [p for name, p in adapter.items() if "lora_B" in name], "lr": 3 * learning_rate},
        {"params": [*patch_head.parameters(), *flaw_head.parameters()], "lr": learning_rate},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
    schedule, started, right = decaying(optimizer, steps), time.perf_counter(), []
    for step in trange(1, steps + 1, desc="Training", disable=None):
        scans = range(FIRST_SCAN + step * SCANS_PER_STEP, FIRST_SCAN + (step + 1) * SCANS_PER_STEP)
        pictures, overlays, shares = zip(*(made for scan in scans for made in make_overlays(scan)), strict=True)
        with torch.autocast(network.device.type, torch.bfloat16, enabled=network.dtype == torch.bfloat16):
            features = network.see(list(pictures))
        features = (features.float() - centre) / spread
        flaws, wanted = flaw_head(features.mean(1)), flaw_chances(overlays).to(network.device)
        patches = torch.from_numpy(np.stack(shares)).clamp(0, 1).sqrt().to(network.device)
        patch_loss = binary_cross_entropy_with_logits(patch_head(features), patches)
        optimizer.zero_grad()
        (20 * patch_loss + cross_entropy(flaws, wanted)).backward()
        torch.nn.utils.clip_grad_norm_(adapter.values(), 1.0)
        optimizer.step()
        schedule.step()
        called_good = (flaws.softmax(1)[:, FLAWS.index("good")] > 0.5).tolist()
        right += [good == (o.flaw == "good") for good, o in zip(called_good, overlays, strict=True) if not o.slight]
        if step % 50 == 0 or step == steps:
            save_lora(adapter, out)
            tqdm.write(f"Step {step}/{steps}, {np.mean(right[-200:]):.0%} right, {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    typer.run(main)
