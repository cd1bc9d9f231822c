"""The tools. One implementation serves the lessons, `xraylab ask` and the MCP server."""

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ParamSpec

from helpers.agents.records import NormalizedScan, ScanList, VoidReport
from helpers.agents.workspace import Workspace
from helpers.imaging.finding import named_as_mask, page_name, walk, why_not_a_scan
from helpers.imaging.mask_files import read_doubts, read_masks, save_masks
from helpers.imaging.measuring import Measurement, measure
from helpers.imaging.normalization import clip_percentiles
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.reading import UnreadableError, count_pages, read_scan
from helpers.imaging.verdict import Status, Verdict, decide
from helpers.imaging.writing import our_marks, save_png

P = ParamSpec("P")
LISTED_SCANS = 40
MOST_PAGES = 30


def unmeasurable(error: UnreadableError, threshold: float) -> VoidReport:
    return VoidReport.of(Verdict(Status.UNMEASURABLE, str(error)), Measurement(), threshold)


@dataclass(frozen=True)
class Toolbox:
    """The methods' docstrings are what a model reads, so each summary is one line."""

    workspace: Workspace = field(default_factory=Workspace)
    pipeline: Pipeline = field(default_factory=Pipeline)

    def pages(self, path: Path) -> dict[int, str]:
        """Each page's number, and the stem of its outputs."""
        count, stem = count_pages(path), str(self.workspace.output_stem(path))
        if count > MOST_PAGES:
            raise ValueError(
                f"{path.name} has {count} pages, and a tool takes {MOST_PAGES}. Run `xraylab inspect` on it."
            )
        return {page: page_name(stem, page, count) for page in range(1, count + 1)}

    def original(self, image_path: str) -> Path:
        """A normalized copy is clipped, which can erase voids, so the scan that it was made from is measured."""
        path = self.workspace.find(image_path)
        marks = our_marks(path)
        if marks and "Source" not in marks:
            raise UnreadableError(f"{path.name} is a mask or picture from xraylab. Give the original scan.")
        return self.original(marks["Source"]) if marks else path

    def list_scans(self, contains: str = "") -> ScanList:
        """List the scans under the data folder.

        Args:
            contains: Text that the path must contain.
        """
        files = walk(self.workspace.root, self.workspace.out_folder)
        names = [
            self.workspace.show(path) for path in files if self.workspace.allows(path) and not why_not_a_scan(path)
        ]
        names = [name for name in names if contains.casefold() in name.casefold()]
        return ScanList(total=len(names), scans=names[:LISTED_SCANS])

    def normalize_xray(
        self, image_path: str, low_percentile: float = 2.0, high_percentile: float = 98.0
    ) -> NormalizedScan:
        """Normalize an X-ray scan to an 8-bit PNG and return the new file's path.

        Args:
            image_path: Path to the scan.
            low_percentile: Percentile mapped to black, 0 to 100.
            high_percentile: Percentile mapped to white, 0 to 100.
        """
        path, record = self.workspace.find(image_path), NormalizedScan(paths=[], assumptions=[])
        for page, stem in self.pages(path).items():
            scan, target = read_scan(path, page), Path(f"{stem}_normalized.png")
            save_png(
                clip_percentiles(scan.pixels, low_percentile, high_percentile), target, Source=self.workspace.show(path)
            )
            record.paths.append(self.workspace.show(target))
            record.assumptions += [note for note in scan.assumptions if note not in record.assumptions]
        for note in record.assumptions:
            if "non-finite" in note:
                warnings.warn(f"{path.name}: {note}", stacklevel=2)
        return record

    def check_void_ratio(self, mask_path: str, threshold: float = 0.3) -> VoidReport:
        """Measure the void ratio in a segmentation mask and compare it with a limit.

        Args:
            mask_path: Path to the mask PNG.
            threshold: Largest acceptable ratio, from 0 to 1.
        """
        recipe = self.pipeline.recipe.with_limit(threshold)
        try:
            path = self.workspace.find(mask_path)
            if "Source" in our_marks(path):  # "normalize it and check its void ratio" can only mean the scan's
                found = self.pipeline.swap(recipe=recipe)(self.original(mask_path))
                return VoidReport.of(found.verdict, found.measurement, threshold)
            measurement = measure(read_masks(path))
        except UnreadableError as error:
            return unmeasurable(error, threshold)
        return VoidReport.of(decide(measurement, recipe, read_doubts(path)), measurement, threshold)

    def inspect_xray(self, image_path: str, threshold: float = 0.3) -> VoidReport:
        """Run the whole pipeline on one scan and return its void ratio.

        Args:
            image_path: Path to the scan.
            threshold: Largest acceptable ratio, from 0 to 1.
        """
        pipeline, reports = self.pipeline.swap(recipe=self.pipeline.recipe.with_limit(threshold)), {}
        try:
            path = self.original(image_path)
            if named_as_mask(path):
                raise UnreadableError(f"{path.name} is a mask. Use check_void_ratio on it, or give the scan.")
            for page, stem in self.pages(path).items():
                found, target = pipeline(read_scan(path, page)), Path(f"{stem}_mask.png")
                save_masks(found.masks, target, found.doubts)
                reports[page] = report = VoidReport.of(found.verdict, found.measurement, threshold)
                report.uncertainty, report.mask_path = found.confidence.uncertainty, self.workspace.show(target)
        except UnreadableError as error:
            return unmeasurable(error, threshold)
        page = min(
            reports, key=lambda p: (list(Status).index(reports[p].status), -(reports[p].worst_joint_void_ratio or 0))
        )
        if len(reports) > 1:
            reports[page].reason = f"Page {page} is the worst of {len(reports)}. {reports[page].reason}"
        return reports[page]

    def for_model(self) -> list[Callable[..., str]]:
        return [
            as_text(self.list_scans),
            as_text(self.normalize_xray),
            as_text(self.check_void_ratio),
            as_text(self.inspect_xray),
        ]


def as_text(tool: Callable[P, object]) -> Callable[P, str]:
    """The same tool, returning its record's text."""

    @functools.wraps(tool)
    def text_tool(*args: P.args, **kwargs: P.kwargs) -> str:
        return str(tool(*args, **kwargs))

    text_tool.__annotations__ = {**tool.__annotations__, "return": str}
    text_tool.__signature__ = inspect.signature(tool).replace(return_annotation=str)  # type: ignore[attr-defined]
    return text_tool


# The public tools, which take paths from the working folder.
normalize_xray = as_text(Toolbox().normalize_xray)
check_void_ratio = as_text(Toolbox().check_void_ratio)
inspect_xray = as_text(Toolbox().inspect_xray)
