"""Train the shipped U-Net, on simulated scans only: python -m training.train_unet"""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import typer
from tqdm import tqdm

from helpers.imaging import SHIPPED_WEIGHTS
from helpers.imaging.fitting import Tile, fit, simulated_tile
from helpers.imaging.unet import UNet, load_unet, save_unet

INVERTED_SHARE = 0.05
CHECKPOINT = Path("checkpoints/unet.safetensors")


def main(
    out: Path = SHIPPED_WEIGHTS,
    scenes: int = 9_000,
    steps: int = 7_000,
    learning_rate: float = 4e-3,
    seed: int = 0,
    start_from: Path | None = None,
) -> None:
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        made = pool.map(simulated_tile, [(seed, i) for i in range(scenes)], chunksize=50)
        tiles = list(tqdm(made, "Simulating", scenes, disable=None))

    def draw(rng: np.random.Generator) -> Tile:
        tile = tiles[rng.integers(len(tiles))]
        # In a negative, voids are dark discs that would pass for good solder balls. It must show no joint.
        return Tile(1 - tile.image, np.zeros_like(tile.labels)) if rng.random() < INVERTED_SHARE else tile

    def checkpoint(step: int) -> None:
        if step % 250 == 0:
            CHECKPOINT.parent.mkdir(exist_ok=True)
            save_unet(model, CHECKPOINT)
            print(f"Step {step} saved to {CHECKPOINT}", flush=True)

    model = load_unet(start_from) if start_from else UNet()
    save_unet(fit(model, draw, steps, learning_rate, seed=seed, after_step=checkpoint), out)


if __name__ == "__main__":
    typer.run(main)
