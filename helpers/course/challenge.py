"""The team challenge: a pipeline with two hidden faults."""

from collections.abc import Callable
from random import Random
from typing import Any

from helpers.evals.cases import simulated_cases
from helpers.evals.faults import COMPONENT_OF, seeded
from helpers.evals.grading import run_case
from helpers.evals.metrics import rate
from helpers.imaging.pipeline import COMPONENTS, Pipeline

# Faults that fail often enough to be found in thirty scans.
HIDDEN = (("tight_clip", "heavy_denoising"), ("weak_weights", "thumbnail_model"), ("greedy_filter", "merged_voids"))
PENALTY = 15


def disguised(stage: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda given: stage(given)


class Challenge:
    """The team's name decides its faults, so the leader can work them out on another laptop."""

    def __init__(self, team: str) -> None:
        rng = Random(team.strip().lower())
        self._faults = [rng.choice(group) for group in rng.sample(HIDDEN, 2)]
        self._fresh_seed = rng.randrange(10_000, 20_000)
        self.cases = simulated_cases(30, seed=rng.randrange(20_000, 30_000))
        faulty = seeded(*self._faults)
        self.pipeline = Pipeline().swap(**{name: disguised(getattr(faulty, name)) for name in COMPONENTS})
        self.repaired: set[str] = set()

    def repair(self, component: str) -> None:
        """Put the shipped stage in. Repairing a stage that was sound costs points."""
        if component not in COMPONENTS:
            raise ValueError(f"Choose one of {', '.join(COMPONENTS)}.")
        self.repaired.add(component)
        self.pipeline = self.pipeline.swap(**{component: getattr(Pipeline(), component)})

    def score(self) -> int:
        """The percentage of 40 fresh scans that pass, less `PENALTY` for each needless repair."""
        passed = rate(not run_case(self.pipeline, case).failed for case in simulated_cases(40, self._fresh_seed))
        return round(100 * passed.value) - PENALTY * len(self.repaired - set(self.reveal()))

    def reveal(self) -> dict[str, str]:
        """The hidden faults by component."""
        return {COMPONENT_OF[fault]: fault for fault in self._faults}
