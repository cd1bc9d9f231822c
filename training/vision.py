"""Teaching the adapter to see overlays on a small budget. The vision encoder is trained first, and runs once."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot
from tqdm import trange

from helpers.agents.builtin.network import Network
from helpers.evals.spoiling import FLAWS
from training.examples.overlays import Overlay, make_overlays

CACHE = Path("checkpoints")
SCANS_PER_FILE = 100


def encode_overlays(network: Network, scans: int) -> tuple[list[Overlay], list[Tensor]]:
    """Overlays of simulated scans, and their features. Delete checkpoints/ after changing them or the encoder."""
    overlays, features = [], []
    for start in trange(0, scans, SCANS_PER_FILE, desc="Encoding overlays", disable=None):
        path = CACHE / f"overlays_{start}.pt"
        if not path.exists():
            made = [pair for number in range(start, start + SCANS_PER_FILE) for pair in make_overlays(number)]
            with torch.no_grad():
                seen = torch.cat(
                    [network.see([picture for picture, _, _ in made[i : i + 4]]).cpu() for i in range(0, len(made), 4)]
                )
            CACHE.mkdir(exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}")  # under torchrun, another process may be about to read it
            torch.save(([vars(overlay) for _, overlay, _ in made], seen), draft)
            draft.replace(path)
        facts, seen = torch.load(path, weights_only=True)
        overlays += [Overlay(**fact) for fact in facts]
        features += list(seen)
    return overlays, features


def flaw_chances(overlays: Sequence[Overlay]) -> Tensor:
    """A slightly wrong mask is half good."""
    flaws = one_hot(torch.tensor([FLAWS.index(overlay.flaw) for overlay in overlays]), len(FLAWS)).float()
    slight = torch.tensor([overlay.slight for overlay in overlays])[:, None]
    return torch.where(slight, (flaws + torch.eye(len(FLAWS))[FLAWS.index("good")]) / 2, flaws)


def fit_probe(overlays: list[Overlay], features: list[Tensor]) -> tuple[Tensor, list[float]]:
    """A linear classifier of the flaws. Returns its directions, and each overlay's chance of being good."""
    means = torch.stack([f.float().mean(0) for f in features])
    centre, spread = means.mean(0), means.std(0)
    inputs, flaws = (means - centre) / spread, flaw_chances(overlays)
    probe = torch.nn.Linear(means.shape[1], len(FLAWS))
    optimizer = torch.optim.LBFGS(probe.parameters(), max_iter=100)

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = cross_entropy(probe(inputs), flaws) + 0.2 * probe.weight.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    directions = probe.weight.detach() / spread
    # LoRA has no bias, so the offset is taken out along the one direction in which the features hardly vary.
    steady = centre / spread**2
    directions -= (directions @ centre)[:, None] * steady / (steady @ centre)
    return directions, probe(inputs).softmax(1)[:, FLAWS.index("good")].tolist()


@torch.no_grad()
def aim_connector(network: Network, directions: Tensor, features: list[Tensor]) -> None:
    """Start the connector's adapter on the probe's directions, so that the text model is handed a strong signal.

    Finding them through the whole text model would take many times more examples.
    """
    connector = network.model.model.connector
    layer, sample = connector.modality_projection.proj, torch.stack(features[:100]).to(network.device)
    a, b = layer.lora_A.default.weight, layer.lora_B.default.weight
    cells = connector.pixel_shuffle(sample, connector.scale_factor)
    a.zero_()
    a[: len(directions)] = directions.repeat(1, connector.scale_factor**2)
    a /= (cells.float() @ a[: len(directions)].T).std()
    if not b.any():  # a new adapter
        b[:, : len(directions)] = 0.7 * layer.base_layer(cells).float().std() * torch.randn(len(b), len(directions))
