"""A folder of scans with labels: pairing them up, and checking them before anything runs."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PureWindowsPath

from helpers.imaging import label_formats as formats
from helpers.imaging.finding import find_scans, walk
from helpers.imaging.mask_files import read_masks
from helpers.imaging.masks import Masks
from helpers.imaging.reading import Scan, read_scan
from helpers.imaging.recipe import read_text
from helpers.imaging.writing import is_replaceable

Reader = Callable[[formats.Shape], Masks]
LABEL_FOLDERS = ("images", "masks", "labels", "annotations")


@dataclass(frozen=True)
class Case:
    """A scan and its true masks."""

    id: str
    scan: Scan = field(repr=False)
    truth: Masks = field(repr=False)


@dataclass(frozen=True)
class LabelledFolder:
    """Iterate over it for `Case`s, which are read one at a time.

    Attributes:
        pairs: Each usable scan, and the reader of its label.
        unlabelled: Scans with no label.
        problems: One line for each file that is left out, with the cause.
    """

    folder: Path
    pairs: dict[Path, Reader]
    unlabelled: list[Path]
    problems: list[str]

    def __len__(self) -> int:
        return len(self.pairs)

    def __iter__(self) -> Iterator[Case]:
        for path, reader in self.pairs.items():
            scan = read_scan(path)
            yield Case(path.relative_to(self.folder).as_posix(), scan, reader(scan.pixels.shape))

    def summary(self, most_lines: int = 20) -> str:
        lines = [*self.problems, *(f"{path.name}: no label" for path in self.unlabelled if self.pairs)]
        head = f"{len(self)} labelled scan(s), {len(self.unlabelled)} without a label, {len(self.problems)} problem(s)."
        return "\n  ".join([head, *lines[:most_lines], *(["..."] if lines[most_lines:] else [])])


def pairing_key(path: Path) -> str:
    """What a scan and its label share: images/lot2/A.tif and masks/lot2/a_mask.png both give lot2/a."""
    folders = [part for part in path.parent.parts if part.lower() not in LABEL_FOLDERS]
    return "/".join([*folders, path.stem]).casefold().removesuffix("_mask")


def png_reader(path: Path, shape: formats.Shape) -> Masks:
    masks = read_masks(path)
    formats.check_shape(masks.chip.shape, shape)
    return masks


def drawn_reader(shapes: Callable[[formats.Shape], formats.Drawn]) -> Reader:
    return lambda shape: formats.combine(shapes(shape), shape)


def yolo_reader(path: Path, folder: Path, shape: formats.Shape) -> Masks:
    return formats.combine(formats.yolo_shapes(path, formats.yolo_classes(folder / "data.yaml"), shape), shape)


def json_readers(path: Path, folder: Path) -> Iterator[tuple[Path, Reader]]:
    """One reader for a LabelMe file, one per annotated image for a COCO file, and none for any other JSON."""
    document = json.loads(read_text(path))
    if "shapes" in document:
        yield path, drawn_reader(partial(formats.labelme_shapes, path))
    elif "annotations" in document and "images" in document:
        classes, by_image = {c["id"]: c["name"] for c in document["categories"]}, defaultdict(list)
        for annotation in document["annotations"]:
            by_image[annotation["image_id"]].append(annotation)
        for image in (image for image in document["images"] if image["id"] in by_image):
            name = PureWindowsPath(image["file_name"])  # takes either kind of slash
            named = path.parent.joinpath(*([name.name] if name.anchor or ".." in name.parts else name.parts))
            yield named, drawn_reader(partial(formats.coco_shapes, image, by_image[image["id"]], classes))


def find_labels(folder: Path, problems: list[str]) -> dict[str, tuple[Path, Reader]]:
    """Labels by pairing key. Where a scan has several, a PNG mask wins, then JSON, then YOLO."""
    labels: dict[str, tuple[Path, Reader]] = {}
    files = [path for path in walk(folder) if not path.name.startswith(".")]
    for suffix in (".txt", ".json", ".png"):
        for path in (p for p in files if p.suffix.lower() == suffix):
            inside = [part.lower() for part in path.relative_to(folder).parent.parts]
            found: list[tuple[Path, Reader]] = []
            if suffix == ".txt" and "labels" in inside and path.name != "classes.txt":
                found = [(path, partial(yolo_reader, path, folder))]
            elif suffix == ".png" and ({"masks", "labels"} & set(inside) or path.stem.lower().endswith("_mask")):
                found = [] if is_replaceable(path) else [(path, partial(png_reader, path))]  # a prediction is no label
            elif suffix == ".json":
                try:
                    found = list(json_readers(path, folder))
                except (ValueError, KeyError, TypeError) as error:
                    problems.append(f"{path.name}: not LabelMe or COCO JSON ({error})")
            labels |= {pairing_key(named.relative_to(folder)): (path, reader) for named, reader in found}
    return labels


def check_folder(folder: str | Path) -> LabelledFolder:
    """Pair every scan under `folder` with its label, and try reading both."""
    folder = Path(folder)
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}.")
    found = LabelledFolder(folder, {}, [], [])
    labels = find_labels(folder, found.problems)
    label_files = {path for path, _ in labels.values()}
    keys = {path: pairing_key(path.relative_to(folder)) for path in find_scans(folder) if path not in label_files}
    sharing = Counter(keys.values())
    # COCO often names an image without its subfolder. That is enough where only one scan has the name.
    by_stem = Counter(key.rpartition("/")[2] for key in keys.values())
    for key in keys.values():
        stem = key.rpartition("/")[2]
        if key not in labels and stem in labels and by_stem[stem] == 1:
            labels[key] = labels.pop(stem)
    for path, key in keys.items():
        if key not in labels:
            found.unlabelled.append(path)
            continue
        label_path, reader = labels[key]
        try:
            if sharing[key] > 1:
                raise ValueError("several scans have this name, so the label fits none for certain")
            reader(read_scan(path).pixels.shape)
            found.pairs[path] = reader
        except (ValueError, OSError) as error:
            found.problems.append(f"{path.name} with {label_path.name}: {error}")
        except (KeyError, TypeError) as error:
            found.problems.append(f"{label_path.name}: an entry is missing or of the wrong type ({error})")
    found.problems.extend(
        f"{path.name}: no scan named {key}" for key, (path, _) in labels.items() if key not in sharing
    )
    return found
