import asyncio
import base64
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from threading import Thread

import httpx
import numpy as np
import pytest
import tifffile
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from helpers.agents.tools import Toolbox
from helpers.agents.workspace import Workspace
from xraylab.mcp_hosts import CONFIG_FILES, http_app
from xraylab.mcp_server import make_server

TOOLS = {"list_scans", "normalize_xray", "check_void_ratio", "inspect_xray", "inspect_folder", "view_overlay"}
TOKEN = "a-test-token-of-some-length"


@pytest.fixture
def server(lab):
    return make_server(Toolbox(Workspace(lab, confined=True)))


def talk(target, conversation):
    async def run():
        async with Client(target, read_timeout_seconds=120) as client:
            return await conversation(client)

    return asyncio.run(run())


def call(target, name, **arguments):
    return talk(target, lambda client: client.call_tool(name, arguments))


@contextmanager
def serving(app):
    """Whatever address the app is configured for, the test serves it on loopback only."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web.should_exit = True
        thread.join(10)


@pytest.mark.parametrize("editor", CONFIG_FILES)
def test_each_printed_config_starts_the_server_from_any_folder(lab, xraylab, tmp_path, editor):
    (tmp_path / "helpers.py").write_text("raise SystemExit('the editor has a helpers module of its own')")
    config, _ = json.JSONDecoder().raw_decode(xraylab("mcp-config", editor, "--root", ".")[1])
    entry = config["servers" if editor == "vscode" else "mcpServers"]["semiconductor-imaging-tools"]
    with (tmp_path / "log").open("w") as log:
        started = stdio_client(
            StdioServerParameters(command=entry["command"], args=entry["args"], cwd=tmp_path), errlog=log
        )
        assert "status=FLAGGED" in call(started, "inspect_xray", image_path="scan_0451.tif").content[0].text


def test_the_server_loads_no_language_model():
    code = "import sys, xraylab.mcp_server; sys.exit(bool({'transformers', 'aisuite'} & set(sys.modules)))"
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_tools_are_described_and_their_annotations_are_true(server, lab):
    tools = talk(server, lambda client: client.list_tools()).tools
    assert {tool.name for tool in tools} == TOOLS
    arguments = {"image_path": "scan_0451.tif", "mask_path": "scan_0451_mask.png"}
    for tool in tools:
        assert tool.description and tool.output_schema
        assert all(field["description"] for field in tool.input_schema["properties"].values())
        before = set(lab.rglob("*"))
        result = call(server, tool.name, **{name: arguments[name] for name in tool.input_schema.get("required", [])})
        assert not result.is_error and result.structured_content and result.content[0].text
        assert tool.annotations.read_only_hint == (set(lab.rglob("*")) == before), tool.name


def test_resource_and_prompt(server):
    assert "UNMEASURABLE" in talk(server, lambda c: c.read_resource("xray://verdicts")).contents[0].text
    assert (
        "a.tif" in talk(server, lambda c: c.get_prompt("review_scan", {"image_path": "a.tif"})).messages[0].content.text
    )


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("normalize_xray", {"image_path": "scan_451.tif"}, "Did you mean scan_0451.tif"),
        ("view_overlay", {"image_path": "../x.tif"}, "outside the data folder"),
        ("inspect_folder", {"folder": ".."}, "outside the data folder"),
        ("check_void_ratio", {"mask_path": "scan_0451_mask.png", "threshold": 30}, "0 to 1"),
    ],
)
def test_errors_tell_the_model_what_to_do(server, name, arguments, text):
    result = call(server, name, **arguments)
    assert result.is_error and text in result.content[0].text


def test_an_unmeasurable_record_passes_its_schema(server, lab):
    (lab / "empty.png").touch()
    record = call(server, "inspect_xray", image_path="empty.png").structured_content
    assert (record["status"], record["void_ratio"]) == ("UNMEASURABLE", None)


def test_a_folder_reports_progress(server):
    seen = []

    async def note(done, total, message):
        seen.append((done, total))

    result = talk(server, lambda client: client.call_tool("inspect_folder", {}, progress_callback=note))
    assert seen == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert result.structured_content["counts"] == {"FLAGGED": 2, "REVIEW": 1, "OK": 1}


def test_results_stay_small(server, lab):
    tifffile.imwrite("noise.tif", np.random.default_rng(0).integers(0, 65535, (700, 700), np.uint16))
    for n in range(5000):
        (lab / f"empty_{n}.tif").touch()
    picture = call(server, "view_overlay", image_path="noise.tif").content[1]
    assert base64.b64decode(picture.data).startswith(b"\xff\xd8") and len(picture.data) <= 60_000
    listed = call(server, "list_scans")
    assert listed.structured_content["total"] == 5005 and len(listed.content[0].text) < 2000


def test_eight_clients_at_once_over_http(server, lab):
    local = Toolbox(Workspace(lab, lab.parent / "reference"))
    jobs = [("check_void_ratio", {"mask_path": f"scan_045{n}_mask.png"}) for n in (1, 2, 3, 4)] * 2
    jobs += [("inspect_xray", {"image_path": f"scan_045{n}.tif"}) for n in (1, 2)]
    expected = [str(getattr(local, name)(**arguments)) for name, arguments in jobs]

    async def one_client(url, start):
        async with Client(url) as client:
            picks = [(start + n) % len(jobs) for n in range(25)]
            return [(await client.call_tool(*jobs[pick])).content[0].text == expected[pick] for pick in picks]

    async def all_clients(url):
        return await asyncio.gather(*(one_client(url, start) for start in range(8)))

    with serving(http_app(server, "127.0.0.1", None)) as url:
        assert asyncio.run(all_clients(url)) == [[True] * 25] * 8


def status_of(url, **headers):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    return httpx.post(
        url, json=body, headers={"Accept": "application/json, text/event-stream", **headers}, trust_env=False
    ).status_code


def test_loopback_checks_host_and_origin(server):
    with serving(http_app(server, "127.0.0.1", None)) as url:
        assert [
            status_of(url),
            status_of(url, Host="example.invalid"),
            status_of(url, Origin="https://example.invalid"),
        ] == [200, 421, 403]


def test_any_other_address_needs_a_token(server):
    for weak in (None, "short"):
        with pytest.raises(ValueError, match="XRAYLAB_MCP_TOKEN"):
            http_app(server, "0.0.0.0", weak)
    with serving(http_app(server, "0.0.0.0", TOKEN)) as url:
        assert [status_of(url), status_of(url, Authorization="Bearer wrong")] == [401, 401]
        assert status_of(url, Authorization=f"Bearer {TOKEN}", Host="xray.example.invalid") == 200
        assert status_of(url, Authorization=f"Bearer {TOKEN}", Origin="https://example.invalid") == 403
