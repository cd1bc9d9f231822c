import ast
import re
import statistics
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest

from helpers.course import check
from helpers.course.challenge import Challenge
from helpers.course.exercises import EXERCISES
from helpers.course.review import ReviewWidget, load_decisions
from helpers.imaging.masks import Masks

ROOT = Path(__file__).parents[1]
LESSONS = {path.stem: nbformat.read(path, 4).cells for path in sorted(ROOT.glob("notebooks/[01]*.ipynb"))}
# The typical mistake in each exercise, as an edit to its solution.
MISTAKES = {
    "largest_void_share": ("void & chip", "void"),
    "my_verdict": (
        "max(void_px / area_px for void_px, area_px in joints)",
        "sum(j[0] for j in joints) / sum(j[1] for j in joints)",
    ),
    "read_verdict": (' or "implausible" in text', ""),
    "revise_until_stable": ("return answer, False", "return answer, True"),
    "pick_for_review": ("math.ceil", "int"),
    "after_review": ('status == "OK" and ', ""),
    "count_voids": ("        mask_path: Path to the mask PNG.\n", ""),
    "final_answer": ('choice.finish_reason == "tool_calls"', "not choice.message.content"),
    "safe_call": ("except Exception", "except ZeroDivisionError"),
    "is_stuck": ("calls[:n]", "calls[:n][-1:]"),
    "add_void_percent": ("ToolError", "ValueError"),
    "is_inside": (
        "(Path(root) / name).resolve().is_relative_to(Path(root).resolve())",
        "str((Path(root) / name).resolve()).startswith(str(Path(root).resolve()))",
    ),
    "void_iou": ("== 2", "> 0"),
    "rank_components": ("ascending=False", ""),
    "judge_rates": ("(~passed[~good])", "passed[~good]"),
    "corrected_rate": ("min(1.0, ", "min(9.0, "),
    "fixed_and_broken": ("len(failed_after - failed_before)", "max(0, len(failed_after) - len(failed_before))"),
    "bottleneck": (" * shares.get(step, 1)", ""),
    "split_by_lot": ("Path(path).parent.name == test_lot", "path.startswith(test_lot)"),
    "bias_and_spread": ("ddof=1", ""),
}


def exercises(cells):
    """Each exercise's name, the imports above it, its stub and its folded solution."""
    imports = []
    for cell, after in zip(cells, cells[1:], strict=False):
        if cell.cell_type == "code" and not cell.source.startswith("%%"):
            statements = ast.parse(cell.source).body
            imports += [ast.unparse(s) for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]
        if "exercise" in cell.metadata.get("tags", []):
            assert "<summary>Hint</summary>" in after.source
            name, solution = (
                re.search(r"check\((\w+)\)", cell.source)[1],
                re.search(r"```python\n(.*)```", after.source, re.DOTALL)[1],
            )
            yield name, ("\n".join(imports), cell.source, solution)


FOUND = {name: parts for cells in LESSONS.values() for name, parts in exercises(cells)}


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_and_the_stub_and_a_typical_mistake_fail(name):
    imports, stub, solution = FOUND[name]

    def outcome(source):
        scope = {}
        exec(f"{imports}\n{source}", scope)
        return check(scope[name])

    assert outcome(solution).passed, outcome(solution)
    assert not outcome(stub).passed
    mistaken = outcome(solution.replace(*MISTAKES[name]))
    assert not mistaken.passed and all(word in mistaken.message for word in ("input:", "expected:", "actual:"))


@pytest.mark.parametrize("lesson", LESSONS)
def test_each_lesson_has_the_frame_and_a_clean_saved_run(lesson):
    cells = LESSONS[lesson]
    code, prose = ([cell for cell in cells if cell.cell_type == kind] for kind in ("code", "markdown"))
    outputs = [output for cell in code for output in cell.outputs]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert any(kind.startswith("image/") for output in code[0].outputs for kind in output.get("data", {}))
    assert "minutes" in prose[0].source and "## Key points" in prose[-1].source and "**Next:**" in prose[-1].source
    lengths = [len(cell.source.splitlines()) for cell in code]
    assert statistics.median(lengths) <= 8 and max(lengths) <= 35
    if not lesson.startswith("00"):
        assert len(list(exercises(cells))) in (2, 3)
    assert lesson[:2] in ("00", "10") or any("## On your data" in cell.source for cell in prose)


def test_a_failing_cell_fails_the_suite_even_with_an_exception_group(tmp_path):
    sources = ["1 + 1", "raise ValueError", "raise ExceptionGroup('tasks', [AssertionError()])", "%no_such_magic"]
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources]), tmp_path / "n.ipynb"
    )
    (tmp_path / "conftest.py").write_text((ROOT / "conftest.py").read_text())
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env"]
    assert "3 failed, 1 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


def test_decisions_outlive_the_widget_but_not_the_mask(tmp_path):
    image, path = np.arange(64).reshape(8, 8), tmp_path / "decisions.jsonl"
    scans = {name: (image, Masks.from_labels(image % 3)) for name in "ab"}
    widget = ReviewWidget(scans, path)
    widget.note.value = "Décalé <b>"
    widget.reject.click()
    assert (load_decisions(path)["a"].decision, load_decisions(path)["a"].note) == ("reject", "Décalé <b>")
    assert ReviewWidget(scans, path).choice.value == "b"
    assert ReviewWidget({**scans, "a": (image, Masks.from_labels(image % 2))}, path).choice.value == "a"


def test_the_challenge_rewards_the_right_repairs():
    challenge = Challenge("Blue")
    assert challenge.reveal() == Challenge(" blue").reveal()
    start = challenge.score()
    for component in challenge.reveal():
        challenge.repair(component)
    solved = challenge.score()
    challenge.repair("confidence_estimation")
    assert solved > start + 20 and challenge.score() == solved - 15
