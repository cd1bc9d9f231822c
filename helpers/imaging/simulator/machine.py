"""From attenuation to a file's grey levels: the beam and detector first, then the export software."""

import cv2
import numpy as np

from helpers.imaging.simulator.canvas import blur, log_uniform, smooth_noise

FULL_SCALE = 65535


def expose(rng: np.random.Generator, attenuation: np.ndarray) -> np.ndarray:
    """Beer–Lambert, shading, scatter, blur and photon noise. Returns brightness, with the brightest near 1."""
    size = len(attenuation)
    beam = np.exp(attenuation.min() - attenuation.astype(np.float32))
    steps = np.linspace(-1, 1, size, dtype=np.float32)
    vignette = 1 - rng.uniform(0, 0.12) * (steps[:, None] ** 2 + steps[None, :] ** 2)
    beam *= vignette * (1 + rng.uniform(0, 0.05) * smooth_noise(rng, size, 3))
    beam += rng.uniform(0.02, 0.3) * blur(beam, size / 8)
    beam = blur(beam, log_uniform(rng, 0.3, 1.5) * np.sqrt(size / 256))
    beam = (beam / beam.max()).astype(np.float32)
    grain = blur(rng.standard_normal(beam.shape, dtype=np.float32), rng.uniform(0.1, 0.9))
    return beam + grain / grain.std() * np.sqrt(beam / log_uniform(rng, 1_200, 100_000))


def enhance(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """What viewing software does: a tone curve, local contrast, sharpening and a clipped window."""
    size = len(image)
    image = np.maximum(image, 0.01)
    image = np.log(image) if rng.random() < 0.25 else image ** log_uniform(rng, 0.5, 1.6)
    if rng.random() < 0.35:
        image = image + rng.uniform(0.2, 1.5) * (image - blur(image, size * log_uniform(rng, 0.01, 0.1)))
    if rng.random() < 0.35:
        image = image + rng.uniform(0.3, 2) * (image - blur(image, rng.uniform(0.7, 2)))
    tails = [rng.uniform(0, 10) * (rng.random() < 0.3), 100 - rng.uniform(0, 30) * (rng.random() < 0.3)]
    low, high = np.percentile(image[::2, ::2], tails)
    image = np.clip((image - float(low)) / max(float(high - low), 1e-6), 0, 1)
    black, white = rng.uniform(0, 0.35) * rng.integers(2), 1 - rng.uniform(0, 0.35) * rng.integers(2)
    return black + (white - black) * image


def annotate(rng: np.random.Generator, picture: np.ndarray) -> None:
    """Burn captions, scale bars and cursor lines into an 8-bit picture."""
    size = len(picture)
    for _ in range(rng.integers(1, 4)):
        x, y = (int(v) for v in size * rng.beta(0.5, 0.5, 2) * 0.9)
        ink, choice = (255.0 if rng.random() < 0.8 else 0.0,), rng.random()
        if choice < 0.6:
            text = "".join(rng.choice(list("0123456789 abcdeomuVkAOD%().:"), rng.integers(2, 9)))
            scale = size / 256 * log_uniform(rng, 0.3, 1.3)
            cv2.putText(
                picture,
                text,
                (x, y + size // 12),
                cv2.FONT_HERSHEY_SIMPLEX,
                scale,
                ink,
                int(1 + 1.5 * scale),
                cv2.LINE_AA,
            )
        elif choice < 0.85:
            cv2.rectangle(
                picture,
                (x, y),
                (x + int(size * rng.uniform(0.08, 0.25)), y + int(size * rng.uniform(0.005, 0.05))),
                ink,
                -1,
            )
        else:
            picture[y] = (picture[y] + ink[0]) / 2


def export(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """An 8-bit picture as found in an archive: enhanced, captioned, resized and compressed."""
    size = len(image)
    picture = np.rint(255 * enhance(rng, image)).astype(np.uint8)
    if rng.random() < 0.3:
        annotate(rng, picture)
    stored = round(size * rng.uniform(0.35, 0.9)) if rng.random() < 0.35 else size
    picture = cv2.resize(picture, (stored, stored), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.6:
        _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))])
        picture = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    return cv2.resize(picture, (size, size), interpolation=cv2.INTER_CUBIC).astype(np.float32) / 255


def padding(rng: np.random.Generator, chip: np.ndarray) -> np.ndarray:
    """Where a stitched export has no data: bands that cross the frame and miss every joint."""
    empty = np.zeros_like(chip)
    for lines, view in ((chip.any(axis=1), empty), (chip.any(axis=0), empty.T)):
        clear = ~(np.convolve(lines, np.ones(5), "same") > 0)
        runs = np.cumsum(~clear)
        for start in (0, len(clear) - 1, len(clear) // 2, rng.integers(len(clear))):
            if rng.random() < 0.5:
                view[
                    clear
                    & (runs == runs[start])
                    & (np.abs(np.arange(len(clear)) - start) < len(clear) * rng.uniform(0.03, 0.3))
                ] = True
    return empty


def digitize(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """16-bit counts, at an exposure that leaves the top of the range unused."""
    return np.clip(image * FULL_SCALE * rng.uniform(0.45, 0.9), 0, FULL_SCALE).astype(np.uint16)
