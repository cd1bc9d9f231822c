"""JupyterLab and the report, in headless Chromium."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from helpers.course.review import load_decisions
from helpers.imaging.recipe import Recipe
from xraylab.batch import inspect_paths

ROOT = Path(__file__).parents[1]
WIDGET = """from helpers.course.review import ReviewWidget
from helpers.imaging.simulator import simulate_scan
scan = simulate_scan(1, 128)
ReviewWidget({"first": (scan.image, scan.masks), "second": (scan.image, scan.masks)})"""
expect.set_options(timeout=180_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1200, "height": 9000})
        browser.close()


@pytest.fixture
def run_in_lab(tmp_path, page):
    """Open cells, without their saved outputs, and choose Run All."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root", "--IdentityProvider.token=test"]
    options += [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    home = {name: str(tmp_path / "home") for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")}
    log = tmp_path / "lab.log"
    with log.open("w") as file:
        lab = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=os.environ | home, stderr=file
        )

    def run(cells):
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "lesson.ipynb")
        while "is running at" not in log.read_text():
            assert lab.poll() is None, log.read_text()
            page.wait_for_timeout(200)
        page.goto(f"http://127.0.0.1:{port}/lab/tree/lesson.ipynb?token=test")
        expect(page.get_by_text("| Idle")).to_be_visible()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()

    yield run
    lab.terminate()
    lab.wait(60)


def test_lesson_00_runs(run_in_lab, page):
    saved = nbformat.read(ROOT / "notebooks/00_start_here.ipynb", 4).cells
    cells = [nbformat.v4.new_code_cell(cell.source) if cell.cell_type == "code" else cell for cell in saved]
    run_in_lab([*cells, nbformat.v4.new_code_cell("print('reached', 'the end')")])
    expect(page.get_by_text("reached the end")).to_be_visible()
    expect(page.locator(".jp-OutputArea img")).to_have_count(2)
    expect(page.locator(".jp-OutputArea").nth(1)).to_contain_text("Model:    ")
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)


def test_the_review_widget_saves_a_decision(run_in_lab, page, tmp_path):
    run_in_lab([nbformat.v4.new_code_cell(WIDGET)])
    page.get_by_placeholder("What is wrong").press_sequentially("missed one", delay=100)
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("1 of 2 reviewed")).to_be_visible()
    made = load_decisions(tmp_path / "decisions.jsonl")["first"]
    assert (made.decision, made.note) == ("reject", "missed one")


def test_the_report_is_whole_offline_and_names_stay_text(page, tmp_path):
    name = "<img src=x onerror=document.title=1>"
    shutil.copy(ROOT / "data/scan_0451.tif", tmp_path / f"{name}.tif")
    inspect_paths([tmp_path], tmp_path / "out", Recipe())
    page.set_content((tmp_path / "out/report.html").read_text())
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    expect(page.locator("img")).to_have_js_property("naturalWidth", 720)
    assert page.title() == "X-ray void inspection"
    assert json.loads((tmp_path / "out/run.json").read_text())["format_version"] == 1
