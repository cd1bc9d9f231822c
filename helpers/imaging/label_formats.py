"""Drawn labels (LabelMe, YOLO, COCO) to masks. Each class gets its own layer, so drawing order never matters."""

import base64
import io
import json
import math
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pycocotools.mask
import yaml
from PIL import Image, ImageDraw

from helpers.imaging.masks import Masks
from helpers.imaging.recipe import read_text

Shape = tuple[int, ...]
Drawn = Iterator[tuple[str, np.ndarray]]  # a class name, and the pixels of one shape
CLASS_NAMES = {
    "chip": ("chip", "component", "solder", "pad", "joint", "solder joint", "ball", "solder ball", "die"),
    "void": ("void", "bubble", "pore"),
    "lifted": ("lifted", "lift", "lifted chip"),
}
BACKGROUND_NAMES = ("background", "bg")


def layer_of(name: str) -> str | None:
    """Which mask a class belongs to, or None for the background."""
    plain = str(name).lower().replace("_", " ").replace("-", " ").strip().removesuffix("s")
    if plain in BACKGROUND_NAMES:
        return None
    for layer, names in CLASS_NAMES.items():
        if plain in names:
            return layer
    raise ValueError(f"unknown class {name!r}: rename it to chip, void or lifted")


def combine(shapes: Iterable[tuple[str, np.ndarray]], shape: Shape) -> Masks:
    layers = {layer: np.zeros(shape, bool) for layer in CLASS_NAMES}
    for name, pixels in shapes:
        if layer := layer_of(name):
            layers[layer] |= pixels
    if layers["void"].any() and not layers["chip"].any():
        raise ValueError("voids are labelled but no chip is: outline the soldered area too")
    return Masks.from_labels(Masks(**layers).to_labels())


def draw(shape: Shape, kind: str, points: Any) -> np.ndarray:
    """The pixels that are mostly inside a shape. Drawn at their own size, small voids would gain a rim."""
    points, pixels = np.reshape(points, (-1, 2)), np.zeros(shape, bool)
    (left, top), (right, bottom) = np.clip([points.min(axis=0), points.max(axis=0) + 1], 0, shape[::-1]).astype(int)
    if right > left and bottom > top:
        fine = int(np.clip(2000 / max(right - left, bottom - top), 1, 16))
        picture = Image.new("L", (fine * (right - left), fine * (bottom - top)))
        getattr(ImageDraw.Draw(picture), kind)(((points - (left, top)) * fine).ravel().tolist(), fill=255)
        pixels[top:bottom, left:right] = np.asarray(picture.reduce(fine)) > 127
    return pixels


def check_shape(labelled: Shape, shape: Shape) -> None:
    if tuple(labelled) != tuple(shape):
        raise ValueError(f"the label is {labelled[1]}×{labelled[0]} pixels but the scan is {shape[1]}×{shape[0]}")


def labelme_shapes(path: Path, shape: Shape) -> Drawn:
    document = json.loads(read_text(path))
    check_shape((document.get("imageHeight") or shape[0], document.get("imageWidth") or shape[1]), shape)
    for item in document["shapes"]:
        kind, points = item.get("shape_type") or "polygon", np.array(item["points"], float)
        if kind in ("polygon", "oriented_rectangle"):
            pixels = draw(shape, "polygon", points)
        elif kind == "rectangle":
            pixels = draw(shape, "rectangle", [points.min(axis=0), points.max(axis=0)])
        elif kind == "circle":  # the centre, then a point on the rim
            radius = math.dist(*points)
            pixels = draw(shape, "ellipse", [points[0] - radius, points[0] + radius])
        elif kind == "mask":  # a patch, and its corners
            picture = Image.new("L", (shape[1], shape[0]))
            left, top = points.min(axis=0).astype(int).tolist()
            picture.paste(Image.open(io.BytesIO(base64.b64decode(item["mask"]))).convert("L"), (left, top))
            pixels = np.asarray(picture) > 0
        else:
            raise ValueError(f"a {kind} has no area: draw {item['label']!r} as a polygon, rectangle or circle")
        yield item["label"], pixels


def yolo_classes(path: Path) -> dict[int, str]:
    if not path.exists():
        raise ValueError(f"YOLO labels need a {path.name} that names their classes")
    try:
        names = yaml.safe_load(read_text(path))["names"]
        return {int(n): str(name) for n, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise ValueError(f"{path.name} must be YAML, indented with spaces, with the classes under names") from error


def yolo_shapes(path: Path, classes: dict[int, str], shape: Shape) -> Drawn:
    for number, *values in filter(None, map(str.split, read_text(path).splitlines())):
        if len(values) < 6 or len(values) % 2:
            raise ValueError("a row is a box or is cut short: export segmentation polygons")
        points = np.array(values, float).reshape(-1, 2)
        if not (np.abs(points - 0.5) < 1).all():
            raise ValueError("YOLO coordinates run from 0 to 1, and these do not")
        yield classes.get(int(number), f"number {number}"), draw(shape, "polygon", points * shape[::-1])


def coco_shapes(
    image: dict[str, Any], annotations: list[dict[str, Any]], classes: dict[int, str], shape: Shape
) -> Drawn:
    check_shape((image["height"], image["width"]), shape)
    for annotation in annotations:
        name, outline = (
            classes.get(annotation["category_id"], f"number {annotation['category_id']}"),
            annotation.get("segmentation"),
        )
        if not outline:
            raise ValueError("an annotation is only a box: export segmentation")
        if isinstance(outline, list):
            yield from ((name, draw(shape, "polygon", polygon)) for polygon in outline)
            continue
        check_shape(outline["size"], shape)
        runs = pycocotools.mask.frPyObjects(outline, *shape) if isinstance(outline["counts"], list) else outline
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # its own use of NumPy
            pixels = pycocotools.mask.decode(runs) > 0
        yield name, pixels
