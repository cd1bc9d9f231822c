"""The inputs that each exercise is tried on. The solutions are folded away in the lessons."""

import asyncio
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from aisuite.utils.tools import Tools
from mcp import Client
from mcp.server.mcpserver import MCPServer

from helpers.imaging.mask_files import save_masks
from helpers.imaging.masks import Masks

Function = Callable[..., Any]


@dataclass(frozen=True)
class Trial:
    given: str
    run: Callable[[Function], object]
    expected: object


def on(*arguments: object, gives: object) -> Trial:
    shown = ", ".join(repr(a.astype(int).tolist()) if isinstance(a, np.ndarray) else repr(a) for a in arguments)
    return Trial(shown, lambda function: function(*arguments), gives)


def grid(rows: str) -> np.ndarray:
    """A small label image from digits, with a space between rows."""
    return np.array([list(map(int, row)) for row in rows.split()], np.uint8)


def on_mask_file(rows: str, gives: str) -> Trial:
    def run(function: Function) -> object:
        with tempfile.TemporaryDirectory() as folder:
            save_masks(Masks.from_labels(grid(rows)), Path(folder, "mask.png"))
            return function(str(Path(folder, "mask.png")))

    return Trial(f"a mask file with the rows {rows}", run, gives)


def is_described(function: Function) -> bool:
    (tool,) = Tools([function]).tools(format="plain")
    return bool(tool["description"]) and all(
        field["description"] for field in tool["parameters"]["properties"].values()
    )


def on_response(finish_reason: str, content: str | None, gives: str) -> Trial:
    choice = SimpleNamespace(finish_reason=finish_reason, message=SimpleNamespace(content=content))
    return Trial(
        f"a response with {finish_reason=} and {content=}", lambda f: f(SimpleNamespace(choices=[choice])), gives
    )


def on_revisions(first: str, revisions: dict[str, str], max_rounds: int, gives: tuple[str, bool]) -> Trial:
    return Trial(
        f"{first!r}, a critic that revises as {revisions}, {max_rounds=}",
        lambda f: f(first, revisions.__getitem__, max_rounds),
        gives,
    )


def on_call(name: str, arguments: str, gives: str) -> Trial:
    tools = {"percent": lambda void, chip: f"{100 * void // chip}%"}
    return Trial(
        f"{name!r}, {arguments!r}, with a tool percent(void, chip)", lambda f: f(name, arguments, tools)[:6], gives
    )


def on_mcp_call(void_px: int, chip_px: int, gives: str) -> Trial:
    async def call(register: Function) -> str:
        server = MCPServer("exercise", log_level="CRITICAL")
        register(server)
        async with Client(server) as client:
            result: Any = await client.call_tool("void_percent", {"void_px": void_px, "chip_px": chip_px})
        text = result.content[0].text
        return "an error that mentions chip_px" if result.is_error and "chip_px" in text else text

    def run(register: Function) -> str:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs an event loop
            return thread.submit(asyncio.run, call(register)).result()

    return Trial(f"a client's call of void_percent({void_px=}, {chip_px=})", run, gives)


def on_log(ticks: dict[str, list[int]], gives: list[str]) -> Trial:
    return Trial(f"a log with the columns {ticks}", lambda f: list(f(pd.DataFrame(ticks))), gives)


EXERCISES: dict[str, list[Trial]] = {
    # 01
    "largest_void_share": [
        on(grid("1101 1100") > 0, grid("1111 1111") > 0, gives=0.5),
        on(grid("1000 0011") > 0, grid("1100 1100") > 0, gives=0.25),
        on(grid("0000") > 0, grid("0110") > 0, gives=0.0),
    ],
    "my_verdict": [
        on([(10, 100), (20, 100)], 0.3, gives="OK"),
        on([(0, 1000), (40, 100)], 0.3, gives="FLAGGED"),
        on([(25, 100)], 0.25, gives="OK"),
        on([(26, 100)], 0.25, gives="FLAGGED"),
        on([], 0.3, gives="UNMEASURABLE"),
    ],
    # 02
    "read_verdict": [
        on("That is plausible.", gives="plausible"),
        on("Not plausible: blame containment.", gives="not plausible"),
        on("This mask is implausible.", gives="not plausible"),
        on("Plausible. The void fits.", gives="plausible"),
        on("I cannot tell.", gives="unparseable"),
    ],
    "revise_until_stable": [
        on_revisions("A", {"A": "B", "B": "B"}, 3, gives=("B", True)),
        on_revisions("A", {"A": "A"}, 1, gives=("A", True)),
        on_revisions("A", {"A": "B", "B": "A"}, 3, gives=("B", False)),
        on_revisions("A", {"A": "B", "B": "C", "C": "C"}, 2, gives=("C", False)),
    ],
    # 03
    "pick_for_review": [
        on({"a": 0.1, "b": 0.5, "c": 0.3, "d": 0.2}, 0.5, gives=["b", "c"]),
        on({"a": 0.1, "b": 0.2, "c": 0.3}, 0.1, gives=["c"]),
        on({"a": 0.1, "b": 0.2}, 0.0, gives=[]),
    ],
    "after_review": [
        on("OK", "not plausible", gives="REVIEW"),
        on("OK", "plausible", gives="OK"),
        on("FLAGGED", "plausible", gives="FLAGGED"),
        on("REVIEW", "plausible", gives="REVIEW"),
        on("FLAGGED", "not plausible", gives="FLAGGED"),
        on("OK", None, gives="REVIEW"),
    ],
    # 04
    "count_voids": [
        on_mask_file("1111111 1221121 1111111", gives="voids=2"),
        on_mask_file("0110 0110", gives="voids=0"),
        Trial("the question: does its schema describe the tool and every parameter?", is_described, True),
    ],
    "final_answer": [
        on_response("stop", "It needs a review.", gives="It needs a review."),
        on_response("tool_calls", None, gives="OUT OF TURNS"),
        on_response("tool_calls", "Let me check the mask.", gives="OUT OF TURNS"),
    ],
    # 05
    "safe_call": [
        on_call("percent", '{"void": 1, "chip": 4}', gives="25%"),
        on_call("percent", '{"void": 1, "chip": 0}', gives="Error:"),
        on_call("percnet", '{"void": 1, "chip": 4}', gives="Error:"),
        on_call("percent", '{"void": 1,', gives="Error:"),
    ],
    "is_stuck": [
        on([("check", {"path": "a"}), ("check", {"path": "a"})], gives=True),
        on([("check", {"path": "a"}), ("check", {"path": "b"})], gives=False),
        on([("check", {"path": "a"}), ("list", {}), ("check", {"path": "a"})], gives=True),
        on([], gives=False),
    ],
    # 06
    "add_void_percent": [
        on_mcp_call(412, 1000, gives="41.2%"),
        on_mcp_call(5, 0, gives="an error that mentions chip_px"),
    ],
    "is_inside": [
        on("scans", "lot2/a.tif", gives=True),
        on("scans", "../secret.txt", gives=False),
        on("scans", "../scans_old/a.tif", gives=False),
        on("scans", "lot2/../a.tif", gives=True),
        on("scans", "/elsewhere/a.tif", gives=False),
    ],
    # 07
    "void_iou": [
        on(grid("1221"), grid("1121"), gives=0.5),
        on(grid("1111"), grid("1221"), gives=0.0),
        on(grid("0110"), grid("0111"), gives=1.0),
        on(grid("1233"), grid("1211"), gives=1.0),
    ],
    "rank_components": [
        on_log({"normalization": [0, 0, 1], "postprocessing": [1, 1, 0]}, gives=["postprocessing", "normalization"]),
        on_log(
            {"normalization": [0, 0], "postprocessing": [1, 0], "my_own": [1, 1]}, gives=["my_own", "postprocessing"]
        ),
    ],
    # 08
    "judge_rates": [
        on([True, True, False, False], [True, True, True, False], gives=(1.0, 0.5)),
        on([True, True, True, True, False], [True, False, True, True, False], gives=(0.75, 1.0)),
    ],
    "corrected_rate": [
        on(0.66, 0.9, 0.7, gives=0.6),
        on(0.95, 0.9, 0.8, gives=1.0),
        on(0.1, 0.9, 0.8, gives=0.0),
        on(0.5, 0.6, 0.4, gives=None),
    ],
    # 09
    "fixed_and_broken": [
        on({"a", "b", "c"}, {"c", "d"}, gives=(2, 1)),
        on({"a"}, {"b"}, gives=(1, 1)),
        on(set(), set(), gives=(0, 0)),
    ],
    "bottleneck": [
        on({"unet": 0.2, "critic": 1.5}, {"critic": 1.0}, gives="critic"),
        on({"unet": 0.2, "critic": 1.5}, {"critic": 0.1}, gives="unet"),
        on({"unet": 0.2, "critic": 1.5, "person": 30}, {"critic": 0.1, "person": 0.02}, gives="person"),
    ],
    # 10
    "split_by_lot": [
        on(["lot1/a.tif", "lot2/a.tif", "lot1/b.tif"], "lot1", gives=(["lot2/a.tif"], ["lot1/a.tif", "lot1/b.tif"])),
        on(["lot1/a.tif", "lot12/a.tif"], "lot1", gives=(["lot12/a.tif"], ["lot1/a.tif"])),
    ],
    "bias_and_spread": [
        on([0.12, 0.22, 0.32], [0.10, 0.20, 0.30], gives=(2.0, 0.0)),
        on([0.08, 0.19, 0.30], [0.10, 0.20, 0.30], gives=(-1.0, 1.0)),
    ],
}
