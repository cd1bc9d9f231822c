"""The package installed outside the checkout. Its dependencies are borrowed from this environment, to save minutes."""

import asyncio
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_inspect_ask_and_mcp_work_when_installed(tmp_path, source):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, "clone")
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./clone")
        (wanted,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env")
    python, xraylab = tmp_path / "env/bin/python", tmp_path / "env/bin/xraylab"
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", wanted)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(tmp_path) in run(python, "-c", "import helpers; print(helpers.__file__)")

    shutil.copy(ROOT / "data/scan_0451.tif", tmp_path)
    assert "1 FLAGGED" in run(xraylab, "inspect", "scan_0451.tif", "--out", "out")
    assert "FLAGGED" in run(xraylab, "ask", "Inspect scan_0451.tif.", "--root", ".").splitlines()[-1]

    async def inspect_over_mcp(log):
        server = StdioServerParameters(command=str(xraylab), args=["mcp", "--root", str(tmp_path)])
        async with Client(stdio_client(server, errlog=log)) as client:
            return await client.call_tool("inspect_xray", {"image_path": "scan_0451.tif"})

    with (tmp_path / "log").open("w") as log:
        assert asyncio.run(inspect_over_mcp(log)).structured_content["status"] == "FLAGGED"
