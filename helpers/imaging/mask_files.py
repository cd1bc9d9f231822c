"""Masks on disk: one palette PNG of 0 background, 1 chip, 2 void and 3 lifted."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from helpers.imaging.masks import BACKGROUND, CHIP, VOID, Masks
from helpers.imaging.overlay import BLUE, RED, YELLOW
from helpers.imaging.postprocessing import contain
from helpers.imaging.reading import UnreadableError, check_size, decoding
from helpers.imaging.writing import is_replaceable, our_marks, save_png

PALETTE = [(0, 0, 0), BLUE, RED, YELLOW]
GREYS = [(level, level, level) for level in range(4)]
VOC_START = [0, 0, 0, 128, 0, 0, 0, 128, 0]
FORMAT = "Save it as a PNG of 0 background, 1 chip, 2 void and 3 lifted."


def to_picture(masks: Masks) -> Image.Image:
    picture = Image.fromarray(contain(masks).to_labels())
    picture.putpalette([level for colour in PALETTE for level in colour])
    return picture


def save_masks(masks: Masks, path: str | Path, doubts: Sequence[str] = ()) -> None:
    """`doubts` travel in the file, so that measuring it again cannot clear a scan that was held back."""
    save_png(to_picture(masks), Path(path), Doubts="\n".join(doubts))


def read_doubts(path: Path) -> list[str]:
    """The doubts saved with a mask, unless a person has corrected it since."""
    doubts = our_marks(path).get("Doubts", "").splitlines()
    return doubts if doubts and is_replaceable(path) else []  # that test decodes the whole mask again


def indices_look_like_labels(indices: np.ndarray, palette: list[int]) -> bool:
    """Labelling tools keep our indices under their own colours. An image editor may shuffle them.

    They are trusted under the VOC palette that LabelMe uses, or if index 0 is black,
    and it is the chip more than the void that borders it.
    """
    beside_background = cv2.dilate((indices == BACKGROUND).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    border = np.bincount(indices[beside_background], minlength=4)
    enclosed = not any(palette[:3]) and (indices == VOID).any() and border[CHIP] > border[VOID]
    return bool(indices.max() <= 3 and (enclosed or palette[:9] == VOC_START))


def read_masks(path: str | Path) -> Masks:
    """Read a mask whose meaning is certain: labels 0 to 3 as grey levels or indices, or our own colours.

    Raises:
        UnreadableError: The file is no PNG, or its values could mean something else. The message lists them.
    """
    path = Path(path)
    with decoding(path), Image.open(path) as opened:
        if opened.format != "PNG":
            raise UnreadableError(f"{path.name} is a {opened.format} file, not a mask. {FORMAT}")
        check_size(path, opened.width * opened.height)
        picture = ImageOps.exif_transpose(opened)
        # Converting 16 bits to RGB clips at 255, which is not a label either.
        colours = np.asarray(picture.convert("RGBA"))[..., :3]
    for known in (PALETTE, GREYS):
        layers = [cv2.inRange(colours, np.array(colour), np.array(colour)) > 0 for colour in known]
        if sum(map(np.count_nonzero, layers)) == layers[0].size:
            return Masks(~layers[0], layers[2], layers[3])
    if picture.mode == "P" and indices_look_like_labels(np.asarray(picture), picture.getpalette() or []):
        return Masks.from_labels(np.asarray(picture))
    found = Image.fromarray(colours).getcolors(8)
    if found is None:
        raise UnreadableError(
            f"{path.name} has many grey levels or colours, so it is a picture and not a mask. {FORMAT}"
        )
    values = ", ".join(str(c[0] if len(set(c)) == 1 else c) for c in sorted(np.array([c for _, c in found]).tolist()))
    raise UnreadableError(f"{path.name} holds the values {values}. Which is chip and which is void? {FORMAT}")
