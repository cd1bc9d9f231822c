"""A simulated scan and its true mask, as files."""

from pathlib import Path

import tifffile

from helpers.imaging.mask_files import to_picture
from helpers.imaging.reading import read_scan
from helpers.imaging.simulator import SimulatedScan
from helpers.imaging.writing import replacing


def save_simulated(scan: SimulatedScan, image_path: Path, mask_path: Path) -> None:
    """Write whichever file is missing. The mask is a label, so it lacks the mark that lets our outputs be replaced."""
    if image_path.exists() and read_scan(image_path).pixels.tobytes() != scan.image.tobytes():
        raise FileExistsError(f"{image_path} holds a different scan, and is left alone. Choose another folder or seed.")
    if not image_path.exists():
        with replacing(image_path) as temporary:
            tifffile.imwrite(temporary, scan.image, compression="zlib", predictor=True)
    if not mask_path.exists():
        with replacing(mask_path) as temporary:
            to_picture(scan.masks).save(temporary, "PNG")
