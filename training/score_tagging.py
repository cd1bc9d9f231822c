"""How often automatic tagging names a seeded fault's component: python -m training.score_tagging"""

from collections.abc import Iterator
from itertools import product

import pandas as pd
import typer

from helpers.evals.cases import simulated_cases
from helpers.evals.faults import COMPONENT_OF, FAULTS, seeded
from helpers.evals.grading import grade, run_case
from helpers.evals.metrics import rate
from helpers.evals.tagging import CONFIDENCE, Tag, tag_failure
from helpers.imaging.labels import Case
from helpers.imaging.pipeline import Pipeline


def tags(pipeline: Pipeline, cases: list[Case], only_passed: bool = False) -> Iterator[Tag]:
    for case in cases:
        result = pipeline(case.scan)
        if grade(case, result, pipeline.recipe).failed and (result.verdict.status == "OK" or not only_passed):
            yield tag_failure(pipeline, case, result)


def main(seed: int = 400) -> None:
    """A fault caused a failure if the shipped pipeline passes that scan or, for a gate, holds its bad result back."""
    sound = [case for case in simulated_cases(45, seed, 320) if not run_case(Pipeline(), case).failed]
    hard = [(case, run_case(Pipeline(), case)) for case in simulated_cases(80, seed + 1, 320, artefact="mixed")[1::2]]
    held_back = [case for case, graded in hard if graded.failed and graded.verdict == "REVIEW"]
    rows = [
        (component, tag.root_cause)
        for fault, component in COMPONENT_OF.items()
        for tag in tags(seeded(fault), held_back if component == CONFIDENCE else sound, component == CONFIDENCE)
    ]
    found = pd.DataFrame(rows, columns=["seeded", "blamed"])
    print(pd.crosstab(found["seeded"], found["blamed"]).to_string())
    print("One fault, right component:", rate(found["seeded"] == found["blamed"]))

    names = [[fault.__name__ for fault in faults] for component, faults in FAULTS.items() if component != CONFIDENCE]
    pairs = [pair for a, b in ((0, 1), (0, 2), (1, 2)) for pair in product(names[a], names[b])]
    double = [
        ({COMPONENT_OF[fault] for fault in pair}, set(tag.guilty))
        for number, pair in enumerate(pairs)
        for tag in tags(seeded(*pair), sound[number % 8 :: 8])
    ]
    print("Two faults, only guilty ones ticked:", rate(ticked and ticked <= truth for truth, ticked in double))
    print("Two faults, both ticked:", rate(ticked == truth for truth, ticked in double))


if __name__ == "__main__":
    typer.run(main)
