"""Fine-tuning the shipped U-Net on a few labelled scans."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

from helpers.imaging import SHIPPED_WEIGHTS
from helpers.imaging.fitting import TILE_PX, Tile, fit, simulated_tile
from helpers.imaging.labels import Case
from helpers.imaging.masks import LIFTED
from helpers.imaging.normalization import stretch
from helpers.imaging.pipeline import darker_than_surroundings
from helpers.imaging.segmentation import resize, zoom_on
from helpers.imaging.unet import load_unet, save_unet
from helpers.imaging.writing import replacing

STEPS = 400
LEARNING_RATE = 8e-4
# Simulated scans are mixed in so that the network does not forget what the user's scans lack.
REHEARSED_SHARE = 0.3
DUPLICATE_CORRELATION = 0.97


def hold_back(cases: Iterable[Case], share: float = 0.25, seed: int = 0) -> set[str]:
    """Ids of scans to keep out of training. Look-alikes, also turned or mirrored, stay on one side."""
    ids, thumbnails = [], []
    for case in cases:
        ids.append(case.id)
        small = resize(stretch(case.scan.pixels), 32, 32)
        thumbnails.append((small - small.mean()) / (32 * small.std() + 1e-6))
    stack = np.array(thumbnails)
    poses = [np.rot90(side, turns, (1, 2)) for side in (stack, stack[:, ::-1]) for turns in range(4)]
    alike = (
        np.max([np.einsum("aij,bij->ab", stack, pose, optimize=True) for pose in poses], axis=0) > DUPLICATE_CORRELATION
    )
    count, groups = connected_components(alike, directed=False)
    if np.bincount(groups).max() > 0.6 * len(ids):  # one product in one fixture: every scan looks alike
        count, groups = len(ids), np.arange(len(ids))
    held: set[str] = set()
    for group in np.random.default_rng(seed).permutation(count):
        members = {ids[i] for i in np.flatnonzero(groups == group)}
        if len(held) < share * len(ids) and len(held | members) <= len(ids) / 2:
            held |= members
    return held


def working_view(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """The scan and its labels around the joints, a little larger than the pipeline looks at them."""
    image, labels = stretch(case.scan.pixels), case.truth.to_labels()
    if not darker_than_surroundings(image, case.truth) and darker_than_surroundings(1 - image, case.truth):
        image = 1 - image  # a negative, which the pipeline turns round before the network sees it
    scale = TILE_PX / max(image.shape)
    if case.truth.chip.any():
        zoom = zoom_on(case.truth.chip, image.shape)
        image, labels, scale = image[zoom.window], labels[zoom.window], zoom.scale
    height, width = (max(8, round(1.4 * scale * side)) for side in image.shape)
    return stretch(resize(image, height, width)), cv2.resize(
        labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT
    )


def random_tile(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    step = rng.uniform(1, 1.6)
    spare = np.array(image.shape[::-1]) - step * TILE_PX
    to_source = np.column_stack([np.eye(2) * step, spare * rng.random(2)])

    def cut(layer: np.ndarray, interpolation: int) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(layer, to_source, (TILE_PX, TILE_PX), flags=flags, borderMode=cv2.BORDER_REFLECT)

    return cut(image, cv2.INTER_LINEAR), cut(labels, cv2.INTER_NEAREST)


def fine_tune(cases: Iterable[Case], out: str | Path, weights: Path = SHIPPED_WEIGHTS, steps: int = STEPS) -> None:
    """Train a copy of `weights` on `cases`, and save it as safetensors."""
    out = Path(out)
    if out.resolve() in (weights.resolve(), SHIPPED_WEIGHTS.resolve()):
        raise ValueError(f"{out.name} holds the weights that tuning starts from. Choose another file to write.")
    views = [working_view(case) for case in cases]
    lifted_labelled = any((labels == LIFTED).any() for _, labels in views)
    rehearsal = [simulated_tile((1000, number)) for number in range(min(250, steps))]

    def draw(rng: np.random.Generator) -> Tile:
        if rng.random() < REHEARSED_SHARE:
            return rehearsal[rng.integers(len(rehearsal))]
        return Tile(*random_tile(*views[rng.integers(len(views))], rng), lifted_labelled)

    model = fit(load_unet(weights), draw, steps, LEARNING_RATE, freeze_statistics=True)
    with replacing(out) as temporary:
        save_unet(model, temporary)
