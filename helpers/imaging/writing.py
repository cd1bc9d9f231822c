"""Writing outputs whole, and never over a file that someone else made."""

import hashlib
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
        try:
            temporary.replace(path)
        except PermissionError as error:
            raise PermissionError(
                f"{path} is open in another program, or read-only. Close it and run again."
            ) from error
    finally:
        temporary.unlink(missing_ok=True)


def our_marks(path: Path) -> dict[str, str]:
    """The text that `save_png` put in `path`. Empty for any other file."""
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return {str(k): str(v) for k, v in picture.info.items()} if picture.info.get("Software") == MAKER else {}
    except (OSError, SyntaxError, ValueError):
        return {}


def fingerprint(picture: Image.Image) -> str:
    return hashlib.sha1(picture.tobytes(), usedforsecurity=False).hexdigest()


def is_replaceable(path: Path) -> bool:
    """Whether `path` is as `save_png` left it. A mask that a person has corrected is theirs."""
    if not (marks := our_marks(path)):
        return False
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return fingerprint(picture) == marks.get("Pixels")
    except OSError:  # ours, and damaged
        return True


def save_png(picture: Image.Image | np.ndarray, path: Path, **marks: str) -> None:
    """Write a PNG that is marked as ours.

    Raises:
        FileExistsError: `path` holds something else, such as a scan, a label or an edited mask.
    """
    if path.exists() and not is_replaceable(path):
        raise FileExistsError(f"{path} is not as xraylab wrote it, so it is left alone. Move it, or write elsewhere.")
    picture, info = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture, PngImagePlugin.PngInfo()
    for key, text in {"Software": MAKER, "Pixels": fingerprint(picture), **marks}.items():
        info.add_text(key, text)
    with replacing(path) as temporary:
        picture.save(temporary, "PNG", pnginfo=info, compress_level=1)
