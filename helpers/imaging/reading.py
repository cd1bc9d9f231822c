"""Scan files to grey pixels, at their own bit depth, upright, with metal dark."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

SCAN_SUFFIXES = (".tif", ".tiff", ".png", ".bmp", ".jpg", ".jpeg")
MAX_PIXELS = 80_000_000
MAX_PAGES = 2_000
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Orientation tag: whether to transpose, then the step along rows and along columns.
ORIENTATIONS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


class UnreadableError(ValueError):
    """The file exists, but is damaged, too large, or of a kind that cannot be interpreted."""


@dataclass(frozen=True)
class Scan:
    """One page of a file.

    Attributes:
        pixels: A 2-D array of the file's own type.
        assumptions: What was read and what was done to it, in words.
        colour_share: The share of pixels that were clearly coloured. An X-ray has almost none.
    """

    pixels: np.ndarray
    assumptions: tuple[str, ...] = ()
    colour_share: float = 0.0


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Decoders fail on a damaged file in many ways. Report all of them as one."""
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            yield
    except (UnreadableError, FileNotFoundError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableError(f"{path.name} is past the limit of {MAX_PIXELS:,} pixels. Crop or shrink it.") from error
    except UnidentifiedImageError as error:
        raise UnreadableError(f"{path.name} is empty, or is not a TIFF, PNG, BMP or JPEG image.") from error
    except PermissionError as error:
        raise UnreadableError(f"{path.name} is locked, or you may not read it.") from error
    except Exception as error:
        raise UnreadableError(f"{path.name} is damaged or only partly copied ({error}).") from error


def check_size(path: Path, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise UnreadableError(
            f"{path.name} has {pixels:,} pixels, past the limit of {MAX_PIXELS:,}. Crop or shrink it."
        )


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in TIFF_SIGNATURES


@lru_cache(maxsize=16)
def page_offsets(path: Path, *stamp: int) -> list[int]:
    """Where each page that is not a thumbnail starts. Cached by the file's `stamp`, since every page asks."""
    with tifffile.TiffFile(path) as tiff:
        pages = [page.aspage() for page in islice(tiff.pages, MAX_PAGES + 1)]
        if len(pages) > MAX_PAGES:
            raise UnreadableError(f"{path.name} is past the limit of {MAX_PAGES:,} pages. Split it.")
        # tifffile stops quietly at a link to a page that has not been copied yet. The last link must be zero.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if not pages or tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise UnreadableError(f"{path.name} is damaged or only partly copied (a page is missing).")
    return [page.offset for page in [page for page in pages if not page.is_reduced] or pages]


def tiff_pages(path: Path) -> list[int]:
    status = path.stat()
    return page_offsets(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def count_pages(path: Path) -> int:
    with decoding(path):
        return len(tiff_pages(path)) if is_tiff(path) else 1


def decode_tiff(path: Path, page_number: int) -> tuple[np.ndarray, int, list[str]]:
    with tifffile.TiffFile(path) as tiff:
        tiff.filehandle.seek(tiff_pages(path)[page_number - 1])
        page = tifffile.TiffPage(tiff, index=page_number - 1)
        check_size(path, page.size // min(page.samplesperpixel, 4))
        # tifffile reports a missing tag as MinIsWhite.
        kind = tifffile.PHOTOMETRIC(page.tags.valueof("PhotometricInterpretation", 1)).name
        colour = kind == "RGB" or (kind == "YCBCR" and page.compression == tifffile.COMPRESSION.JPEG)
        if not (colour or kind in ("MINISBLACK", "MINISWHITE", "PALETTE")) or set(page.axes) - set("YXS"):
            raise UnreadableError(f"{path.name} holds {kind} data with axes {page.axes}. Export it as grey pages.")
        if page.samplesperpixel - len(page.extrasamples) > 3 or (not colour and page.samplesperpixel > 2):
            raise UnreadableError(f"{path.name} has {page.samplesperpixel} channels. Export them as grey pages.")
        pixels, notes = page.asarray(), [f"{page.bitspersample}-bit TIFF"]
        pixels = pixels.astype(np.uint8) if pixels.dtype == bool else pixels
        if "S" in page.axes:
            pixels = np.moveaxis(pixels, page.axes.index("S"), -1)
        if kind == "PALETTE" and page.colormap is not None:
            pixels = page.colormap.T[pixels if pixels.ndim == 2 else pixels[..., 0]]
        if kind == "MINISWHITE":
            pixels = 2**page.bitspersample - 1 - pixels if pixels.dtype.kind == "u" else -pixels.astype(np.float32)
            notes.append("MinIsWhite, so inverted")
        return pixels, int(page.tags.valueof("Orientation", 1)), notes


def decode_picture(path: Path) -> tuple[np.ndarray, int, list[str]]:
    with Image.open(path, formats=["PNG", "BMP", "JPEG"]) as picture:
        check_size(path, picture.width * picture.height)
        if picture.format == "PNG" and getattr(picture, "n_frames", 1) > 1:
            raise UnreadableError(f"{path.name} is an animation. Export its frames as a multi-page TIFF.")
        orientation = int(picture.getexif().get(ExifTags.Base.Orientation, 1))
        if picture.format == "PNG" and picture.mode in ("RGB", "RGBA"):
            pixels = imagecodecs.png_decode(path.read_bytes())  # Pillow would cut 16-bit colour to 8 bits
        else:
            pixels = np.asarray(picture if picture.mode in ("L", "I;16", "I") else picture.convert("RGBA"))
        return pixels, orientation, [f"{8 * pixels.itemsize}-bit {picture.format}"]


def to_one_channel(pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """Drop alpha, and reduce colour to brightness. Also returns the share of clearly coloured pixels."""
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return pixels.reshape(*pixels.shape[:2], -1)[..., 0], 0.0
    red, green, blue = (pixels[..., channel] for channel in range(3))
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red, 0.0
    sample = pixels[::4, ::4, :3].astype(np.float32)
    grey = sum(channel * np.float32(weight) for channel, weight in ((red, 0.299), (green, 0.587), (blue, 0.114)))
    return np.asarray(grey, np.float32), float((np.ptp(sample, axis=2) > 0.15 * sample.max()).mean())


def read_scan(path: str | Path, page: int | None = None) -> Scan:
    """Read a TIFF, PNG, BMP or JPEG. `page` counts from 1, and is required if the file has several.

    Raises:
        FileNotFoundError: There is no such file.
        UnreadableError: The message names the cause.
    """
    path = Path(path)
    pages = count_pages(path)
    if (page is None and pages > 1) or (page is not None and not 1 <= page <= pages):
        raise UnreadableError(f"{path.name} has {pages} page(s). Choose one with page=1 to {pages}.")
    with decoding(path):
        pixels, orientation, notes = decode_tiff(path, page or 1) if is_tiff(path) else decode_picture(path)
        if pixels.dtype.kind not in "uif" or not pixels.size:
            raise UnreadableError(f"{path.name} holds {pixels.size} values of type {pixels.dtype}, which is no image.")
    pixels, colour_share = to_one_channel(pixels)
    if colour_share:
        notes.append(f"{colour_share:.1%} of pixels coloured, read as grey")
    if orientation in ORIENTATIONS:
        transpose, row_step, column_step = ORIENTATIONS[orientation]
        pixels = (pixels.T if transpose else pixels)[::row_step, ::column_step]
        notes.append(f"turned upright from orientation {orientation}")
    if pixels.dtype.kind == "f" and (gaps := np.count_nonzero(~np.isfinite(pixels))):
        notes.append(f"{gaps:,} non-finite pixel(s) left out")
    return Scan(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("=")), tuple(notes), colour_share)
