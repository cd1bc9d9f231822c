"""Running the U-Net on a scan of any size: find the joints, then zoom to a size that it knows."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from helpers.imaging import SHIPPED_WEIGHTS
from helpers.imaging.batching import Batcher
from helpers.imaging.normalization import inside_padding, stretch
from helpers.imaging.postprocessing import MIN_JOINT_SHARE, Prediction, drop_small, region_areas, typical_area
from helpers.imaging.unet import STRIDE_PX, fast_dtype, load_unet, pick_device

SCOUT_PX = 320
SMALLEST_SCOUTED_PX = 20  # areas of a joint in a scouting pass
CLEARLY_SCOUTED_PX = 100
JOINT_PX = 200  # the width at which a pad is measured
SMALLEST_JOINT_PX = 40  # the least width at which a ball is measured
VIEW_PX = 384
LARGEST_VIEW_PX = 576
OVERLAP_PX = 96


@dataclass(frozen=True)
class Zoom:
    """The part of a scan that holds its joints, and the scale at which to look at it."""

    window: tuple[slice, slice]
    scale: float


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    shrinking = height * width < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def view_of(image: np.ndarray, scale: float) -> np.ndarray:
    """Rescale to the nearest size that the network takes. It was trained to bear the slight stretch."""
    height, width = (STRIDE_PX * max(1, round(side * scale / STRIDE_PX)) for side in image.shape)
    return stretch(resize(image, height, width))


def zoom_on(chip: np.ndarray, shape: tuple[int, ...]) -> Zoom:
    """Frame the joints of `chip`, a mask at any scale of a scan of this `shape`."""
    area_px = typical_area(region_areas(chip))
    x, y, width, height = cv2.boundingRect(drop_small(chip, MIN_JOINT_SHARE * area_px).astype(np.uint8))
    down, across = shape[0] / chip.shape[0], shape[1] / chip.shape[1]
    joint_px = np.sqrt(area_px * down * across)
    margin_px = max(0.3 * joint_px, 0.06 * max(width * across, height * down))
    rows = slice(max(0, int(y * down - margin_px)), min(shape[0], int((y + height) * down + margin_px) + 1))
    columns = slice(max(0, int(x * across - margin_px)), min(shape[1], int((x + width) * across + margin_px) + 1))
    sides = rows.stop - rows.start, columns.stop - columns.start
    scale = max(SMALLEST_JOINT_PX / joint_px, min(JOINT_PX / joint_px, VIEW_PX / np.sqrt(np.prod(sides))))
    # Enlarging a huge board of tiny balls would take more memory than the scan itself.
    return Zoom((rows, columns), float(min(scale, max(0.7, 2500 / np.sqrt(np.prod(sides))))))


class Segmenter:
    """The `segmentation_model` stage: call it with a normalized scan. One instance serves many threads.

    Args:
        device: By default CUDA, else MPS, else the CPU.
        dtype: By default a 16-bit type where the device is fast at one.
        samples: MC-dropout samples per view. Their seed is fixed, so a file always gets the same result.
    """

    def __init__(
        self,
        weights: Path = SHIPPED_WEIGHTS,
        device: str | None = None,
        dtype: torch.dtype | None = None,
        samples: int = 8,
        seed: int = 0,
    ) -> None:
        self.device = torch.device(device) if device else pick_device()
        self.dtype = dtype or fast_dtype(self.device)
        self.samples, self.seed = samples, seed
        self.model = load_unet(weights)
        self.model.fuse()
        self.model.to(self.device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # A CPU is fastest when one view stays in its cache.
        self.network = Batcher(self.run_network, batch_size=1 if self.device.type == "cpu" else 32)

    @torch.inference_mode()
    def run_network(self, views: np.ndarray) -> np.ndarray:
        probabilities = self.model.sample(torch.from_numpy(views)[:, None].to(self.device), self.samples, self.seed)
        return probabilities.cpu().numpy()

    def predict(self, view: np.ndarray) -> np.ndarray:
        """Probabilities of shape (3, height, width). A large view is cut into overlapping tiles."""
        if max(view.shape) <= LARGEST_VIEW_PX:
            return self.network([view])[0]
        height, width = (min(side, VIEW_PX) for side in view.shape)
        tops, lefts = (
            np.linspace(0, side - tile, 1 - (tile - side) // (VIEW_PX - OVERLAP_PX), dtype=int)
            for side, tile in zip(view.shape, (height, width), strict=True)
        )
        fade = np.outer(np.hanning(height) + 0.001, np.hanning(width) + 0.001).astype(np.float32)
        total, weight = np.zeros((3, *view.shape), np.float32), np.zeros(view.shape, np.float32)
        for top in tops:
            windows = [np.s_[top : top + height, left : left + width] for left in lefts]
            for window, tile in zip(windows, self.network([view[w] for w in windows]), strict=True):
                total[:, *window] += tile * fade
                weight[window] += fade
        return np.divide(total, weight, out=total)

    def scout(self, image: np.ndarray) -> tuple[Zoom, bool] | None:
        """Look ever closer until joints show. Returns where they are, and whether the scan is a negative."""
        scale, found = SCOUT_PX / max(image.shape), None
        while True:
            view = view_of(image, scale)
            chips = [self.predict(polarity)[0] for polarity in (view, 1 - view)]
            sure_px = [drop_small(chip > 0.8, SMALLEST_SCOUTED_PX).sum() for chip in chips]
            crisp = [sure / max(1, (chip > 0.2).sum()) for sure, chip in zip(sure_px, chips, strict=True)]
            if max(sure_px):
                # In a negative, a grid of balls looks like a pad full of voids. So it has to win clearly.
                inverted = bool(sure_px[1] > sure_px[0] * (1 if crisp[1] > crisp[0] + 0.2 else 8))
                found = zoom_on(chips[inverted] > 0.5, image.shape), inverted
                # Where joints are mere dots, some may have been missed, so look closer.
                if typical_area(region_areas(chips[inverted] > 0.5)) >= CLEARLY_SCOUTED_PX:
                    return found
            if scale >= 0.5:
                return found
            scale = min(3 * scale, 0.5)

    def __call__(self, image: np.ndarray) -> Prediction:
        chip, void, lifted = (np.zeros(image.shape, np.float32) for _ in range(3))
        picture = inside_padding(image)
        found = self.scout(image[picture])
        if found is None:
            return Prediction(chip, void, lifted)
        zoom, inverted = found
        crop = 1 - image[picture][zoom.window] if inverted else image[picture][zoom.window]
        # Where views disagree, their mean is near one half, which is what the entropy picks up.
        views = [view_of(crop, zoom.scale * closer) for closer in (1, 1.3)]
        far, near = self.predict(views[0]), self.predict(views[1][::-1, ::-1])[:, ::-1, ::-1]
        for layer, coarse, fine in zip((chip, void, lifted), far, near, strict=True):
            mean = (cv2.resize(coarse, fine.shape[::-1]) + fine) / 2
            layer[picture][zoom.window] = cv2.resize(
                mean, crop.shape[::-1], interpolation=cv2.INTER_AREA if mean.size > crop.size else cv2.INTER_LINEAR
            )
        return Prediction(chip, void, lifted, inverted)


@cache
def shipped_segmenter() -> Segmenter:
    return Segmenter()
