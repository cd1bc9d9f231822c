"""`xraylab doctor`: try each part of the installation, and say how to mend what fails."""

import asyncio
import json
import tempfile
from collections.abc import Callable
from importlib.metadata import requires, version
from pathlib import Path

from packaging.requirements import Requirement

REINSTALL = "Delete .venv and run `python start.py` again."


def packages() -> str:
    wanted = [
        r
        for r in map(Requirement, requires("xray-agent-labs") or [])
        if not r.marker or r.marker.evaluate({"extra": ""})
    ]
    if wrong := [
        f"{r.name} is {version(r.name)}, not {r.specifier}" for r in wanted if version(r.name) not in r.specifier
    ]:
        raise ValueError("; ".join(wrong))
    return f"{len(wanted)} at their pinned versions"


def device() -> str:
    import torch

    from helpers.imaging.unet import fast_dtype, pick_device

    found = pick_device()
    torch.ones(8, 8, device=found, dtype=fast_dtype(found)).square().sum().item()
    return f"{found}, computing in {str(fast_dtype(found)).removeprefix('torch.')}"


def weights() -> str:
    from helpers.evals.metrics import PASSING_IOU, iou
    from helpers.imaging.pipeline import Pipeline
    from helpers.imaging.simulator import simulate_scan

    scan = simulate_scan(3, 384, "qfn", voiding=0.3, lifted=False)
    overlap = iou(Pipeline()(scan.image).masks.void, scan.masks.void)
    if overlap <= PASSING_IOU:
        raise ValueError(f"void IoU is only {overlap:.2f} on a simulated scan")
    return f"void IoU {overlap:.2f} on a simulated scan"


def model() -> str:
    from helpers.agents.connection import open_client
    from helpers.agents.settings import choose_model

    choices = dict.fromkeys([choose_model(), choose_model(critic=True)])
    for choice in choices:
        open_client(choice).chat.completions.create(choice.model, [{"role": "user", "content": "Hello"}], max_tokens=16)
    return " ".join(map(str, choices))


def mcp_server() -> str:
    from mcp import Client, StdioServerParameters

    from xraylab.mcp_hosts import editor_config

    async def list_tools(root: str) -> int:
        (entry,) = json.loads(editor_config("cursor", Path(root), None))["mcpServers"].values()
        async with Client(StdioServerParameters(**entry), read_timeout_seconds=60) as client:
            return len((await client.list_tools()).tools)

    with tempfile.TemporaryDirectory() as root:
        return f"starts and lists {asyncio.run(list_tools(root))} tools"


CHECKS: dict[str, tuple[Callable[[], str], str]] = {
    "Packages": (packages, REINSTALL),
    "Device": (device, "Update the GPU driver, or set CUDA_VISIBLE_DEVICES=-1 to use the CPU."),
    "Weights": (weights, "Restore helpers/imaging/unet.safetensors from a fresh download of the course."),
    "Model": (model, "The model settings are in .env; with none, the built-in model answers."),
    "MCP server": (mcp_server, "Run `xraylab mcp --root .` to see why it stops."),
}


def run_checks() -> bool:
    """Print a line per check. Each imports what it needs, so that one broken package fails only its own."""
    healthy = True
    for name, (check, remedy) in CHECKS.items():
        try:
            print(f"ok    {name}: {check()}", flush=True)
        except Exception as error:
            healthy = False
            print(f"FAIL  {name}: {str(error).rstrip('.')}. {remedy}", flush=True)
    return healthy
