import json
import os
import shutil
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import settings

from xraylab import cli

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Reference images that are not ours to ship."""
    if not os.environ.get("XRAYLAB_TEST_DATA"):
        pytest.skip("XRAYLAB_TEST_DATA is not set")
    return Path(os.environ["XRAYLAB_TEST_DATA"]).resolve()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A working folder, with a space in its name, that holds the sample scans."""
    folder = tmp_path / "my scans"
    folder.mkdir()
    for sample in (ROOT / "data").glob("scan_*"):
        shutil.copy(sample, folder)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def xraylab(monkeypatch, capsys):
    """Run the command in this process. Returns its exit status and what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["xraylab", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run


class MockModel(ThreadingHTTPServer):
    """Answers each request with the next scripted (status, body), and repeats the last."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHandler)
        self.script, self.requests, self.headers = [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def says(self, content=None, calls=()):
        made = [
            {"id": f"c{n}", "type": "function", "function": {"name": f, "arguments": a}}
            for n, (f, a) in enumerate(calls)
        ]
        message = {"role": "assistant", "content": content, "tool_calls": made or None}
        usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
        self.script.append(
            (200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage})
        )
        return self


class MockHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        server.headers.append(self.headers)
        status, body = server.script.pop(0) if server.script[1:] else server.script[0]
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def no_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("XRAYLAB_", "OPENAI_", "ANTHROPIC_", "OLLAMA_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mock_model(no_settings, monkeypatch):
    with MockModel() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("XRAYLAB_MODEL", "openai:mock")
        monkeypatch.setenv("XRAYLAB_BASE_URL", f"{server.url}/v1")
        yield server
        server.shutdown()
