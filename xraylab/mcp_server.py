"""The MCP server `semiconductor-imaging-tools`. Its tools are the `Toolbox`'s, plus two for folders and pictures."""

import functools
import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import anyio
from docstring_parser import parse
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ImageContent, TextContent, ToolAnnotations
from PIL import Image
from pydantic import BaseModel, Field

from helpers.agents.records import VoidReport
from helpers.agents.tools import Toolbox
from helpers.imaging.overlay import draw_overlay
from helpers.imaging.reading import read_scan
from xraylab.batch import inspect_paths  # imports torch now: a first import inside a tool can hang on Windows
from xraylab.reports import inline

NAME = "semiconductor-imaging-tools"
FOLDER_TIME_LIMIT_S = 35  # hosts give a call about 60
WORST_LISTED = 10
PICTURE_BYTES = 45_000  # a host that counts base64 as text allows 25,000 tokens
READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
WRITES = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
VERDICT_GUIDE = """OK: every joint is within the limit.
FLAGGED: a joint is over the limit. The worst joint decides, not the pooled void_ratio.
REVIEW: uncertain, near the limit, lifted, cut by the frame or physically impossible. A person must look.
UNMEASURABLE: unreadable, blank or no joint. Never report it as a pass.
Masks hold 0 background, 1 chip, 2 void and 3 lifted. The void ratio is void area over chip area, from 0 to 1."""


class FolderReport(BaseModel):
    """Counts by verdict, and the worst scans that are not OK."""

    counts: dict[str, int]
    worst: list[str]
    remaining: int
    skipped: int
    report_path: str

    def __str__(self) -> str:
        counts = " ".join(f"{verdict}={count}" for verdict, count in self.counts.items())
        unfinished = f"Not finished: {self.remaining} files remain. Call again to go on. " if self.remaining else ""
        return "\n".join(
            [f"{unfinished}scans={sum(self.counts.values())} {counts} report={self.report_path}", *self.worst]
        )


@contextmanager
def as_tool_error() -> Iterator[None]:
    """The SDK hides the text of any other exception, which leaves the model nothing to act on."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise ToolError(str(error)) from error


def result_of(record: BaseModel, *pictures: ImageContent) -> CallToolResult:
    return CallToolResult(
        content=[TextContent(type="text", text=str(record)), *pictures],
        structured_content=record.model_dump(mode="json"),
    )


def add_tool(server: MCPServer, tool: Callable[..., Any], hints: ToolAnnotations) -> None:
    """Register a function that has an `Args:` docstring, which aisuite reads and the SDK does not."""
    docstring, signature = parse(inspect.getdoc(tool) or ""), inspect.signature(tool)
    notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
    parameters = [
        p.replace(annotation=Annotated[p.annotation, Field(description=notes[name])]) if name in notes else p
        for name, p in signature.parameters.items()
    ]

    @functools.wraps(tool)
    def described(**arguments: Any) -> CallToolResult:
        with as_tool_error():
            result = tool(**arguments)
        return result if isinstance(result, CallToolResult) else result_of(result)

    returns = signature.return_annotation
    returns = Annotated[CallToolResult, returns] if inspect.isclass(returns) else returns
    described.__signature__ = signature.replace(parameters=parameters, return_annotation=returns)  # type: ignore[attr-defined]
    server.add_tool(described, description=docstring.short_description, annotations=hints)


def small_jpeg(picture: Image.Image) -> ImageContent:
    while True:
        jpeg = io.BytesIO()
        picture.save(jpeg, "JPEG", quality=75)
        if jpeg.tell() <= PICTURE_BYTES:
            return ImageContent(type="image", data=inline(jpeg.getvalue()).partition(",")[2], mime_type="image/jpeg")
        picture.thumbnail((0.8 * max(picture.size),) * 2)


def make_server(toolbox: Toolbox) -> MCPServer:
    server, workspace = MCPServer(NAME, instructions=VERDICT_GUIDE, log_level="WARNING"), toolbox.workspace

    def inspect_folder(context: Context, folder: str = ".", threshold: float = 0.3) -> FolderReport:
        """Inspect every scan in a folder and write a report.

        Args:
            folder: Path to the folder.
            threshold: Largest acceptable ratio, from 0 to 1.
        """
        source = workspace.find(folder, folder=True)
        out = workspace.check(
            workspace.out_folder
            / "folders"
            / workspace.show(source).replace("/", "_").replace(":", "").replace(".", "_")
        )
        summary = inspect_paths(
            [source],
            out,
            toolbox.pipeline.recipe.with_limit(threshold),
            on_progress=lambda done, total: anyio.from_thread.run(context.report_progress, done, total),
            allows=workspace.allows,
            time_limit_s=FOLDER_TIME_LIMIT_S,
        )
        worst = [
            f"{row['name']}: {row['verdict']}. {row['reason']}"
            for row in summary.rows[:WORST_LISTED]
            if row["verdict"] != "OK"
        ]
        skipped, report = len(summary.skipped) - summary.remaining, workspace.show(out / "report.html")
        return FolderReport(
            counts=summary.counts, worst=worst, remaining=summary.remaining, skipped=skipped, report_path=report
        )

    def view_overlay(image_path: str, page: int | None = None) -> Annotated[CallToolResult, VoidReport]:
        """Show a scan with its voids drawn in red.

        Args:
            image_path: Path to the scan.
            page: Which page, if the file has several.
        """
        found = toolbox.pipeline(read_scan(toolbox.original(image_path), page))
        picture = Image.fromarray(draw_overlay(found.normalized, found.masks, longest_px=768))
        return result_of(
            VoidReport.of(found.verdict, found.measurement, toolbox.pipeline.recipe.void_limit), small_jpeg(picture)
        )

    for reader in (toolbox.list_scans, toolbox.check_void_ratio, view_overlay):
        add_tool(server, reader, READS)
    for writer in (toolbox.normalize_xray, toolbox.inspect_xray, inspect_folder):
        add_tool(server, writer, WRITES)

    @server.resource("xray://verdicts", mime_type="text/plain")
    def verdicts() -> str:
        """What each verdict and each mask value means."""
        return VERDICT_GUIDE

    @server.prompt()
    def review_scan(image_path: Annotated[str, Field(description="Path to the scan.")]) -> str:
        """Inspect one scan, check its overlay by eye, and say whether a person must review it."""
        return (
            f"You are an experienced X-ray inspector. Call view_overlay on {image_path}. "
            "Say whether the red areas match the bright voids, and whether a person must review the scan. "
            "You may doubt an OK, but never clear another verdict."
        )

    return server
