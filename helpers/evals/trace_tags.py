"""Tagging an agent's traces with the first thing that went wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import comb
from typing import Any

from helpers.agents.traces import Trace


@dataclass(frozen=True)
class Expected:
    """A right run: these calls in order, and an answer that holds each of these strings.

    Each call is a tool's name and the arguments that matter. Other arguments are not checked.
    """

    calls: Sequence[tuple[str, dict[str, Any]]]
    answer_has: Sequence[str] = ()


def tag_trace(trace: Trace, expected: Expected) -> str:
    """One of ok, wrong_tool, wrong_argument, tool_error, out_of_turns, wrong_answer and model_error.

    A call that failed and was then corrected is no failure.
    """
    calls = trace.calls
    kept = [
        call for call, after in zip_longest(calls, calls[1:]) if not (call.error and after and after.tool == call.tool)
    ]
    for call, wanted in zip_longest(kept, expected.calls):
        if call is None and trace.outcome != "answered":
            break
        if call is None or wanted is None or call.tool != wanted[0]:
            return "wrong_tool"
        if isinstance(call.arguments, str) or any(
            call.arguments.get(name) != value for name, value in wanted[1].items()
        ):
            return "wrong_argument"
        if call.error:
            return "tool_error"
    if trace.outcome != "answered":
        return trace.outcome
    return "ok" if all(part.lower() in (trace.answer or "").lower() for part in expected.answer_has) else "wrong_answer"


def pass_hat_k(passes: Sequence[bool], k: int) -> float:
    """pass^k: the chance that k runs of one task all pass, from at least k real runs."""
    if not 1 <= k <= len(passes):
        raise ValueError(f"pass^{k} needs at least {max(k, 1)} runs and a k of 1 or more. Got {len(passes)} runs.")
    return comb(sum(passes), k) / comb(len(passes), k)
