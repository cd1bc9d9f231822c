"""The bounded tool loop that lesson 05 builds."""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import aisuite
from aisuite.provider import LLMError
from aisuite.utils.tools import Tools

from helpers.agents.builtin.prompt import Json
from helpers.agents.providers import as_dict
from helpers.agents.traces import Step, Trace

ASSISTANT = "You are a pipeline assistant for X-ray inspection. Use the tools, and never guess a number."


def tokens_used(response: Any) -> int:
    return int(response.usage.total_tokens or 0) if response.usage else 0


def run_call(toolkit: Tools, call: Any) -> Step:
    """Run one call. A failure is kept as text for the model, which may be able to correct it."""
    step = Step(tool=call.function.name, arguments=call.function.arguments)
    try:
        arguments = json.loads(call.function.arguments or "{}")
        if not isinstance(arguments, dict):
            raise ValueError("The arguments must be a JSON object.")
        step.arguments = arguments
        known = {tool["name"]: tool["parameters"]["properties"] for tool in toolkit.tools(format="plain")}
        # aisuite ignores a misspelt optional argument, and the default would pass for what was asked.
        if unknown := set(arguments) - set(known.get(step.tool, arguments)):
            raise ValueError(f"Unknown argument {', '.join(sorted(unknown))}. Use {', '.join(known[step.tool])}.")
        (result,) = toolkit.execute({"function": {"name": step.tool, "arguments": arguments}})
        step.result = result if isinstance(result, str) else json.dumps(result, default=str)
    except Exception as error:
        step.error = str(error)
    return step


def run_agent(
    client: aisuite.Client,
    model: str,
    question: str,
    tools: Sequence[Callable[..., object]],
    max_turns: int = 5,
    system: str | None = ASSISTANT,
    on_step: Callable[[Step], None] = lambda step: None,
    **options: Any,
) -> Trace:
    """Let the model call `tools` until it answers or has had `max_turns` turns. `options` go to the model."""
    toolkit, trace = Tools(list(tools)), Trace(question=question, model=model)
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": question})
    for _ in range(max_turns):
        started = time.perf_counter()
        try:
            response = client.chat.completions.create(model, messages, tools=toolkit.tools(), **options)
        except LLMError as error:
            trace.steps.append(Step(error=str(error), seconds=time.perf_counter() - started))
            trace.outcome = "model_error"
            break
        reply, tokens = response.choices[0].message, tokens_used(response)
        messages.append(as_dict(reply))
        for call in reply.tool_calls or [None]:
            step = run_call(toolkit, call) if call else Step(result=reply.content or "")
            step.seconds, step.tokens = round(time.perf_counter() - started, 3), tokens
            started, tokens = time.perf_counter(), 0
            trace.steps.append(step)
            if call is None:
                trace.answer, trace.outcome = step.result, "answered"
                return trace
            on_step(step)
            content = step.result if step.error is None else f"Error: {step.error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "name": step.tool, "content": content})
    return trace
