import json

import numpy as np
import pandas as pd
import pytest

from helpers.agents.traces import Step, Trace
from helpers.course.failures import five_failures
from helpers.evals.cases import simulated_cases
from helpers.evals.components import component_evals
from helpers.evals.faults import COMPONENT_OF, seeded
from helpers.evals.grading import grade, run_case
from helpers.evals.judge import correct_pass_rate
from helpers.evals.metrics import Rate, compare_paired, iou
from helpers.evals.tag_sheet import load_error_log, save_error_log
from helpers.evals.tagging import COLUMNS, error_log, tag_failure
from helpers.evals.trace_tags import Expected, pass_hat_k, tag_trace
from helpers.imaging.masks import Masks
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.postprocessing import Prediction, postprocess

SQUARE = np.pad(np.ones((4, 4), bool), 2)


@pytest.fixture(scope="module")
def sound_cases():
    return [case for case in simulated_cases(12, seed=5, size=256) if not run_case(Pipeline(), case).failed]


def test_iou():
    assert iou(SQUARE, np.roll(SQUARE, 2, 0)) == 1 / 3
    assert iou(SQUARE & False, SQUARE & False) == 1.0
    assert json.dumps([iou(SQUARE, SQUARE), iou(SQUARE, SQUARE) > 0.7]) == "[1.0, true]"


@pytest.mark.parametrize("wrong", [SQUARE.astype(np.uint8) * 2, SQUARE * 0.9, SQUARE[..., None]])
def test_iou_refuses_labels_probabilities_and_other_shapes(wrong):
    with pytest.raises(ValueError, match="boolean|shape"):
        iou(wrong, SQUARE)


def test_wilson_interval_and_paired_test():
    assert Rate(8, 10).interval == pytest.approx((0.490, 0.943), abs=0.001)
    change = compare_paired([False] * 6 + [True] * 20, [True] * 26)
    assert (change.fixed, change.broken, change.p_value) == (6, 0, pytest.approx(2 / 64))


@pytest.mark.parametrize(
    "fault",
    [
        "tight_clip",
        "wrapped_to_8_bits",
        "heavy_denoising",
        "weak_weights",
        "brightness_threshold",
        "thumbnail_model",
        "strict_threshold",
        "greedy_filter",
        "merged_voids",
    ],
)
def test_a_seeded_fault_is_blamed_on_its_component(sound_cases, fault):
    assert set(error_log(seeded(fault), sound_cases[:7])["root_cause_component"]) == {COMPONENT_OF[fault]}


def test_the_five_failures_fail_as_lesson_07_says():
    found = {
        name: (
            grade(f.case, f.result, f.pipeline.recipe).failure_mode,
            tag_failure(f.pipeline, f.case, f.result).root_cause,
        )
        for name, f in five_failures().items()
    }
    assert found == {
        "A": ("false_positive_void", "postprocessing"),
        "B": ("void_missed_entirely", "segmentation_model"),
        "C": ("chip_boundary_wrong", "segmentation_model"),
        "D": ("void_missed_entirely", "normalization"),
        "E": ("void_ratio_too_low", "confidence_estimation"),
    }
    gate = five_failures()["E"]
    assert tag_failure(gate.pipeline, gate.case, gate.result).guilty == ("segmentation_model", "confidence_estimation")


def test_a_users_own_stages_are_tagged(sound_cases):
    def finds_nothing(image):
        return Prediction(image * 0, image * 0, image * 0)

    def loses_the_chip(prediction):
        return Masks.from_labels(np.roll(postprocess(prediction).to_labels(), 60, 0))

    def blamed(**stages):
        return set(error_log(Pipeline().swap(**stages), sound_cases[:2])["root_cause_component"])

    assert blamed(segmentation_model=finds_nothing) == {"segmentation_model"}
    assert blamed(segmentation_model=finds_nothing, postprocessing=loses_the_chip) == {"postprocessing"}
    assert blamed(normalization=lambda image: np.zeros(image.shape, np.float32), postprocessing=loses_the_chip) == {
        "several"
    }


def test_a_failure_that_does_not_repeat_is_unexplained(sound_cases):
    glitch = Pipeline(segmentation_model=lambda image: Prediction(image * 0, image * 0, image * 0))(sound_cases[0].scan)
    assert tag_failure(Pipeline(), sound_cases[0], glitch).root_cause == "unexplained"


@pytest.mark.parametrize("fault", ["tight_clip", "weak_weights", "skipped_containment", "greedy_filter"])
def test_only_the_faulty_components_eval_drops(sound_cases, fault):
    sound, faulty = (component_evals(pipeline, sound_cases[:5]) for pipeline in (Pipeline(), seeded(fault)))
    dropped = {check.split(":")[0] for check in sound if faulty[check].hits < sound[check].hits}
    assert dropped == {COMPONENT_OF[fault]}


def log_of(*rows):
    return pd.DataFrame(
        [[name, "void_missed_entirely", "segmentation_model", 0, 1, 0, 0, note] for name, note in rows], columns=COLUMNS
    )


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_edited_tags_survive_later_runs(tmp_path, separator, encoding):
    path = tmp_path / "error_log.csv"
    save_error_log(log_of(("=a.tif", "old"), ("b.tif", "old"), ("c.tif", "old"), ("d.tif", "old")), path)
    assert "'=a.tif" in path.read_text(encoding="utf-8-sig")
    sheet = pd.read_csv(path).assign(fixture=["", "", "x", ""])
    sheet.loc[0, ["root_cause_component", "notes"]] = "Étiquette", "label; is wrong,\nsee lot"
    sheet.iloc[::-1].to_csv(path, sep=separator, index=False, encoding=encoding, lineterminator="\r\n")
    for _ in range(2):
        save_error_log(log_of(("=a.tif", "new"), ("b.tif", "new")), path)
    log = load_error_log(path).set_index("image_id")
    assert log["notes"].to_dict() == {"=a.tif": "label; is wrong,\nsee lot", "b.tif": "new", "c.tif": "old"}
    assert log.loc["=a.tif", "root_cause_component"] == "Étiquette" and log.loc["c.tif", "fixture"] == "x"


@pytest.mark.parametrize(
    ("saved", "named"),
    [("image_id,notes\né,x".encode("cp1252"), "UTF-8"), (b"image_id,notes\na,x", "root_cause_component")],
)
def test_a_sheet_that_cannot_be_read_is_not_overwritten(tmp_path, saved, named):
    (tmp_path / "log.csv").write_bytes(saved)
    with pytest.raises(ValueError, match=named):
        save_error_log(log_of(("a.tif", "new")), tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_bytes() == saved


def test_the_corrected_interval_covers_the_truth():
    rng, known = np.random.default_rng(0), np.arange(100) < 50

    def verdicts(good):
        return rng.random(len(good)) < np.where(good, 0.9, 0.2)

    studies = [correct_pass_rate(known, verdicts(known), verdicts(rng.random(100) < 0.6), seed) for seed in range(600)]
    assert 0.92 <= np.mean([low <= 0.6 <= high for low, high in (study.interval for study in studies)]) <= 0.98
    assert np.mean([study.estimate for study in studies]) == pytest.approx(0.6, abs=0.015)


@pytest.mark.parametrize("passed", [[True] * 20, [False] * 10 + [True] * 10, [True] * 6 + [False] * 9 + [True] * 5])
def test_a_judge_no_better_than_chance_is_refused(passed):
    with pytest.raises(ValueError, match="chance"):
        correct_pass_rate([True] * 10 + [False] * 10, passed, [True, False])


RIGHT = Step(tool="check", arguments={"path": "a"}, result="0.4")


@pytest.mark.parametrize(
    ("steps", "answer", "tag"),
    [
        ([RIGHT], "It is 0.4", "ok"),
        ([Step(tool="check", arguments={"path": "b"}, error="No file"), RIGHT], "0.4", "ok"),
        ([], "It is 0.4", "wrong_tool"),
        ([Step(tool="list"), RIGHT], "0.4", "wrong_tool"),
        ([Step(tool="check", arguments={"path": "b"})], "0.4", "wrong_argument"),
        ([Step(tool="check", arguments={"path": "a"}, error="Locked")], "Sorry", "tool_error"),
        ([RIGHT], "It is 0.2", "wrong_answer"),
        ([RIGHT], None, "out_of_turns"),
    ],
)
def test_trace_tags(steps, answer, tag):
    trace = Trace(question="", model="", steps=steps, answer=answer, outcome="answered" if answer else "out_of_turns")
    assert tag_trace(trace, Expected([("check", {"path": "a"})], ["0.4"])) == tag


def test_pass_hat_k():
    assert [pass_hat_k([True, True, True, False], k) for k in (1, 2, 4)] == [0.75, 0.5, 0]
    with pytest.raises(ValueError, match="at least 5"):
        pass_hat_k([True] * 4, 5)
