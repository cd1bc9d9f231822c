"""Writing outputs whole, and never over a file that someone else made."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

MAKER = "xraylab"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` on success, so that no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def is_our_output(path: Path) -> bool:
    """Whether `path` is a PNG that `save_png` wrote."""
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return picture.info.get("Software") == MAKER
    except (OSError, SyntaxError, ValueError):
        return False


def save_png(picture: Image.Image | np.ndarray, path: Path) -> None:
    """Write a PNG that is marked as ours.

    Raises:
        FileExistsError: `path` holds a file without that mark, such as a scan or a label.
    """
    if path.exists() and not is_our_output(path):
        raise FileExistsError(f"{path} was not written by xraylab, so it is left alone. Choose another output folder.")
    info = PngImagePlugin.PngInfo()
    info.add_text("Software", MAKER)
    with replacing(path) as temporary:
        picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
        picture.save(temporary, "PNG", pnginfo=info, compress_level=1)
