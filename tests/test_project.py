import ast
import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import mcp.client.stdio  # noqa: F401  It keeps the stderr of its import, and the one in a test has no file number
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["helpers.imaging", "helpers.agents", "helpers.evals", "helpers.course", "xraylab", "training"]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md")]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_one_way(layer):
    banned = (
        *LAYERS[LAYERS.index(layer) + 1 :],
        *(["aisuite", "mcp", "openai", "transformers"] if layer == LAYERS[0] else []),
    )
    files = list((ROOT / layer.replace(".", "/")).rglob("*.py"))
    assert files and not [(path.name, name) for path in files for name in imported_by(path) if name.startswith(banned)]


def test_the_public_names_load_no_torch():
    code = "import sys; from helpers import connect, inspect_xray; sys.exit('torch' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_requirements_are_exact_and_hold_the_packages_pins():
    listed = {line for line in (ROOT / "requirements.txt").read_text().splitlines() if line[:1].isalpha()}
    assert all("==" in line for line in listed)
    assert set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]) <= listed


@pytest.mark.parametrize(
    ("pattern", "most_mb"),
    [("data/**/*.*", 5), ("helpers/imaging/*.safetensors", 5), ("helpers/agents/builtin/*.safetensors", 12)],
)
def test_shipped_files_stay_small(pattern, most_mb):
    assert 0 < sum(path.stat().st_size for path in ROOT.glob(pattern)) <= most_mb * 1e6


def test_links_resolve():
    texts = {page: page.read_text(encoding="utf-8") for page in PAGES}
    texts |= {
        path: "\n".join(c.source for c in nbformat.read(path, 4).cells if c.cell_type == "markdown")
        for path in ROOT.glob("notebooks/*.ipynb")
    }
    texts = {page: re.sub(r"(?s)```.*?```", "", text) for page, text in texts.items()}  # f[i](x) in code is no link
    links = [(page, target) for page, text in texts.items() for target in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    assert links and not [(page.name, target) for page, target in links if not (page.parent / target).exists()]


def test_documented_commands_and_code_run(tmp_path, monkeypatch, xraylab):
    """Runs the blocks marked sh or python, in order. Those marked text need something that is not here."""
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    blocks = [
        block
        for page in sorted(PAGES)
        for block in re.findall(
            r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
        )
    ]
    commands = [
        line for kind, text in blocks if kind == "sh" for line in text.splitlines() if line.startswith("xraylab ")
    ]
    assert len(commands) >= 8
    for line in commands:
        status, printed = xraylab(*shlex.split(line, comments=True)[1:])
        assert status == 0, f"{line}\n{printed}"
    for text in (text for kind, text in blocks if kind == "python"):
        exec(text, {})


@pytest.fixture
def start(tmp_path):
    """start.py in an empty course folder."""
    for name in ("start.py", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    spec = importlib.util.spec_from_file_location("start", tmp_path / "start.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_start_refuses_an_old_python_in_syntax_that_it_can_read(start, monkeypatch):
    ast.parse((ROOT / "start.py").read_text(), feature_version=(3, 7))
    monkeypatch.setattr(start.sys, "version_info", (3, 9, 0))
    with pytest.raises(SystemExit, match="3.11 or later"):
        start.main([])


@pytest.mark.parametrize(
    ("failing", "remedy"), [("venv", "python3-venv"), ("pip", "network"), ("-c", "huggingface.co")]
)
def test_a_failed_step_gives_one_line_and_only_unfinished_work_is_repeated(start, monkeypatch, failing, remedy):
    ran = []

    def call(command, **_):
        start.PYTHON.parent.mkdir(parents=True, exist_ok=True)
        start.PYTHON.touch()
        ran.append(command)
        return int(failing in command)

    monkeypatch.setattr(start.subprocess, "call", call)
    with pytest.raises(SystemExit, match=remedy) as stopped:
        start.main(["test"])
    assert "\n" not in str(stopped.value)
    installed, failing = failing == "-c", None
    ran.clear()
    assert start.main(["test"]) == 0
    assert any("pip" in command for command in ran) != installed and "pytest" in ran[-1]


def test_doctor_names_what_is_broken(no_settings, xraylab, monkeypatch):
    monkeypatch.setenv("XRAYLAB_MODEL", "openai:gpt-4o-mini")
    status, printed = xraylab("doctor")
    assert status == 1 and [line[:4] for line in printed.splitlines()] == ["ok  ", "ok  ", "ok  ", "FAIL", "ok  "]
    assert "OPENAI_API_KEY" in printed
