import json
import subprocess
from pathlib import Path

from xraylab.mcp_hosts import editor_config

HERE = Path(__file__).parent


def test_the_official_typescript_client(tmp_path):
    (entry,) = json.loads(editor_config("cursor", HERE.parent / "data", tmp_path))["mcpServers"].values()
    seen = json.loads(subprocess.check_output(["node", HERE / "client.mjs", json.dumps(entry)], timeout=180))
    assert (seen["server"], seen["tools"], seen["resources"], seen["prompts"]) == (
        "semiconductor-imaging-tools",
        6,
        1,
        1,
    )
    assert seen["overlay"]["structuredContent"]["status"] == "FLAGGED"
    assert [part["type"] for part in seen["overlay"]["content"]] == ["text", "image"]
    assert seen["missing"]["isError"] and "scan_0451.tif" in seen["missing"]["content"][0]["text"]
