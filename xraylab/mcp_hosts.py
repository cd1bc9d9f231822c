"""Reaching the MCP server: an editor's configuration for stdio, or HTTP."""

import json
import secrets
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

LOOPBACK = ("127.0.0.1", "localhost", "::1")
SHORTEST_TOKEN = 16


CONFIG_FILES = {
    "claude-code": ".mcp.json in your project",
    "cursor": ".cursor/mcp.json in your project",
    "vscode": ".vscode/mcp.json in your project",
    "claude-desktop": "claude_desktop_config.json (Settings, Developer, Edit Config)",
}


def editor_config(editor: str, root: Path, out: Path | None) -> str:
    """An editor starts the server from a folder and a PATH of its own, so every path is absolute."""
    if editor not in CONFIG_FILES:
        raise ValueError(f"Choose one of {', '.join(CONFIG_FILES)}, not {editor!r}.")
    # -P keeps a `helpers` module in the editor's working folder from shadowing ours.
    arguments = [
        "-P",
        "-m",
        "xraylab",
        "mcp",
        "--root",
        str(root.resolve()),
        *(["--out", str(out.resolve())] if out else []),
    ]
    entry = {"command": sys.executable, "args": arguments}
    servers = {"semiconductor-imaging-tools": {"type": "stdio", **entry} if editor == "vscode" else entry}
    return json.dumps({"servers" if editor == "vscode" else "mcpServers": servers}, indent=2)


def require_token(app: ASGIApp, token: str) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("authorization", "") if scope["type"] != "lifespan" else None
        if given is None or secrets.compare_digest(given.encode(), f"Bearer {token}".encode()):
            await app(scope, receive, send)
        else:
            await PlainTextResponse("Send the bearer token.", 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    return guarded


def http_app(server: "MCPServer", host: str, token: str | None) -> ASGIApp:
    """Off loopback the server has names that we cannot know, so the token takes the Host check's place."""
    if (host not in LOOPBACK or token) and len(token or "") < SHORTEST_TOKEN:
        raise ValueError(
            f"To serve on {host}, set XRAYLAB_MCP_TOKEN to a bearer token of at least {SHORTEST_TOKEN} characters."
        )
    names = ["127.0.0.1:*", "localhost:*", "[::1]:*"]
    security = TransportSecuritySettings(
        allowed_hosts=names, allowed_origins=[f"http://{n}" for n in names], validate_host=host in LOOPBACK
    )
    app = server.streamable_http_app(transport_security=security, host=host)
    return require_token(app, token) if token else app


def serve_http(server: "MCPServer", host: str, port: int, token: str | None) -> None:
    app = http_app(server, host, token)
    print(f"Serving MCP at http://{host}:{port}/mcp", file=sys.stderr)
    uvicorn.run(app, host=host, port=port, log_level="warning")
