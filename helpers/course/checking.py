"""Checking an exercise by what it does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from helpers.course.exercises import EXERCISES


@dataclass(frozen=True)
class Outcome:
    passed: bool
    message: str

    def __repr__(self) -> str:
        return self.message


def same(actual: Any, expected: Any) -> bool:
    if isinstance(expected, list | tuple):
        listed = isinstance(actual, list | tuple | np.ndarray)
        return listed and len(actual) == len(expected) and all(map(same, actual, expected))
    if isinstance(expected, float):
        return isinstance(actual, int | float | np.number) and bool(np.isclose(actual, expected, atol=1e-4))
    return np.ndim(actual) == 0 and bool(actual == expected)


def check(function: Callable[..., Any]) -> Outcome:
    """Try your function, and show the first input on which it is wrong. It never stops the notebook."""
    trials = EXERCISES.get(function.__name__)
    if trials is None:
        return Outcome(False, f"There is no exercise called {function.__name__}. Keep the stub's name.")
    for trial in trials:
        try:
            actual = trial.run(function)
        except NotImplementedError:
            return Outcome(False, f"Not solved yet. For {trial.given}, it should give {trial.expected!r}.")
        except Exception as error:
            shown = f"{type(error).__name__}: {error}"
        else:
            if same(actual, trial.expected):
                continue
            shown = repr(actual)
        return Outcome(
            False, f"Not yet.\n  input:    {trial.given}\n  expected: {trial.expected!r}\n  actual:   {shown}"
        )
    return Outcome(True, f"Correct on all {len(trials)} checks.")
