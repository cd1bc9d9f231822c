"""Conversations in which the assistant calls tools, or rightly does not."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from helpers.agents.builtin.prompt import Json
from training.examples.catalogue import Result, Tool, course_tool, made_up_tool, plain_words, run, verdict_result
from training.examples.wording import (
    RELATIONS,
    WORDS,
    Example,
    call_turns,
    check_line,
    file_stem,
    say,
    spoken,
    turn,
    value_of,
)

BACK_REFERENCES = {
    "scan": "[the result|that image|the output|the new file|that file|the file you get]",
    "mask": "[the result|that mask|the resulting mask|it]",
    "file": "[it|that file|the result]",
    "id": "[it|that one|the one you find]",
    "team": "[them|that team]",
}


@dataclass(frozen=True)
class Step:
    """One call, and the clause that asks for it."""

    tool: Tool
    arguments: Json
    clause: str
    result: Result


@dataclass(frozen=True)
class Plan:
    """A request, the steps that it leads to, and tools that it names but that are not to be called."""

    request: str
    steps: list[Step]
    answer: str
    unused: tuple[Tool, ...] = ()
    check: str | None = None  # of a condition on the first result


def any_tool(rng: Random, wanted: Callable[[Tool], object] = bool, course: float = 0.3) -> Tool:
    while True:
        ours = rng.random() < course
        tool = course_tool(rng, rng.choice(["normalize", "check", "check", "inspect"])) if ours else made_up_tool(rng)
        if wanted(tool):
            return tool


def optional_part(rng: Random, tool: Tool, arguments: Json) -> str:
    """Set some optional arguments, and return the words that ask for them."""
    if "low_percentile" in (p.name for p in tool.parameters):
        low, high = rng.choice([0.1, 0.5, 1, 1, 3, 4, 5, 10]), rng.choice([90, 95, 96, 97, 99, 99, 99.5, 99.9])
        chance = rng.random()
        if chance < 0.2:
            arguments.update(low_percentile=low, high_percentile=high)
            return say(
                rng,
                f"[ with percentiles {low} and {high}| between the {low} and {high} percentiles|, clipping at {low}% and {high}%| using a {low}-{high} [clip|percentile window]| (low {low}, high {high})| from percentile {low} to {high}]",
            )
        if chance < 0.3:
            end, value = rng.choice([("low", low), ("high", high)])
            arguments[f"{end}_percentile"] = value
            word = say(rng, "[low|lower|bottom]" if end == "low" else "[high|upper|top]")
            return say(rng, f"[ with the {word} percentile at {value}|, {word} [clip|percentile] {value}]")
        return ""
    words = ""
    for parameter in tool.parameters:
        if not parameter.required and rng.random() < 0.4:
            value = arguments[parameter.name] = value_of(rng, parameter.kind)
            name, said = plain_words(parameter.name)[0], spoken(rng, parameter.kind, value)
            forms = WORDS["limits" if parameter.name == "threshold" else "options"]
            if "/" in parameter.kind:
                forms = [*forms, " [as|in|with] {value}", ", {value} {name}", " with {value} {name}"]
            elif parameter.kind in ("small", "count"):
                forms = [*forms, "[ with|,| using] {value} {name}"]
            elif parameter.kind == "flag":
                forms = [*forms, "[ with|,| and make it] {name}"]
            words += say(rng, forms).format(name=name, value=said)
    return words


def step(rng: Random, tool: Tool, first: tuple[object, str] | None = None, question: bool = False) -> Step:
    """Ask for one call. `first` fixes the first argument's value and the words that stand for it."""
    arguments = {p.name: value_of(rng, p.kind) for p in tool.required}
    said = [spoken(rng, p.kind, arguments[p.name]) for p in tool.required]
    if first:
        arguments[tool.required[0].name], said[0] = first
    while (ask := say(rng, tool.asks)).startswith("?") and not question:
        pass
    if first:  # "the scan it" is not English
        ask = re.sub(r"(the )?\b(scan|mask|image|X-ray|lot|board|part|unit|file) \{0\}", "{0}", ask)
    clause = ask.format(*said).replace("it's", "its") + optional_part(rng, tool, arguments)
    return Step(tool, arguments, clause, run(rng, tool, arguments))


def report(steps: list[Step]) -> str:
    return " ".join(s.result.sentence for s in steps)


def distinct_tools(rng: Random, count: int) -> list[Tool]:
    tools: list[Tool] = []
    while len(tools) < count:
        tools.append(any_tool(rng, lambda tool: all(tool.family != t.family for t in tools)))
    return tools


def single(rng: Random) -> Plan:
    tool = any_tool(rng)
    if tool.required and tool.required[0].kind in BACK_REFERENCES and rng.random() < 0.2:
        value = value_of(rng, tool.required[0].kind)
        only = step(rng, tool, (value, "it"))
        return Plan(
            f"!{say(rng, WORDS['mentions']).format(value)} {say(rng, '[|please |can you ]')}{only.clause}",
            [only],
            report([only]),
        )
    only = step(rng, tool, question=True)
    return Plan(only.clause, [only], report([only]))


def sequence(rng: Random) -> Plan:
    steps: list[Step] = []
    for tool in distinct_tools(rng, rng.choice([2, 2, 2, 3])):
        before = steps[-1] if steps else None
        shared = (
            before and before.tool.required and tool.required and before.tool.required[0].kind == tool.required[0].kind
        )
        if before and shared and tool.required[0].kind in BACK_REFERENCES and rng.random() < 0.6:
            steps.append(
                step(
                    rng,
                    tool,
                    (before.arguments[before.tool.required[0].name], say(rng, "[the same one|it too|the original]")),
                )
            )
        else:
            steps.append(step(rng, tool))
    if len(steps) == 2 and rng.random() < 0.2:
        steps[1] = step(rng, steps[1].tool, question=True)
        return Plan(
            f"{steps[0].clause}. {say(rng, '[also,|and|then]')} {steps[1].clause.lstrip('?')}", steps, report(steps)
        )
    form = say(rng, WORDS["two_steps" if len(steps) == 2 else "three_steps"])
    return Plan(form.format(*(s.clause for s in steps)), steps, report(steps))


def course_job(rng: Random) -> Plan:
    """Normalize a scan, then measure it or its mask."""
    first = step(rng, course_tool(rng, "normalize"))
    scan = next(iter(first.arguments.values()))
    if rng.random() < 0.5:
        mask = scan.rsplit(".", 1)[0] + "_mask.png" if rng.random() < 0.7 else value_of(rng, "mask")
        tool = course_tool(rng, "check")
        second = step(rng, tool, (mask, mask))
        unused: tuple[Tool, ...] = ()
    else:
        tool = replace(
            course_tool(rng, "inspect"),
            asks="[check its void ratio|check its void ratio|inspect it|measure its voids|get its void ratio|inspect the original]",
        )
        second, unused = step(rng, tool, (scan, "")), (course_tool(rng, "check"),)
    form = say(rng, WORDS["two_steps"][: 9 if not unused else 4])
    return Plan(form.format(first.clause, second.clause), [first, second], report([first, second]), unused)


def repeated(rng: Random) -> Plan:
    """One tool on two or three things."""
    tool = any_tool(rng, lambda t: len(t.required) == 1 and t.required[0].kind in BACK_REFERENCES, course=0.5)
    name, values = (
        tool.required[0].name,
        [value_of(rng, tool.required[0].kind) for _ in range(rng.choice([2, 2, 2, 3]))],
    )
    listed = say(rng, "[|both ]" if len(values) == 2 else "") + ", ".join(values[:-1]) + " and " + values[-1]
    asked = step(rng, tool, (values[0], listed))
    calls = [{**asked.arguments, name: value} for value in values]
    steps = [Step(tool, arguments, "", run(rng, tool, arguments)) for arguments in calls]
    return Plan(asked.clause, steps, " ".join(f"{v}: {s.result.sentence}" for v, s in zip(values, steps, strict=True)))


def chain(rng: Random) -> Plan:
    """The first call's result is an argument of the second."""
    first = step(rng, any_tool(rng, lambda t: t.output_kind in BACK_REFERENCES or "limit" in t.family, course=0.08))
    kind, (value,) = first.tool.output_kind, first.result.facts.values() or ("",)
    if kind == "fraction":
        second = step(rng, course_tool(rng, rng.choice(["check", "inspect"])))
        while "threshold" in second.arguments:
            second = step(rng, second.tool)
        arguments = {**second.arguments, "threshold": value}
        clause = second.clause + say(rng, " [against|with|using] [it|that limit|that value|that threshold]")
        second = Step(second.tool, arguments, clause, run(rng, second.tool, arguments))
    elif kind in BACK_REFERENCES:
        tool = any_tool(rng, lambda t: t.required and t.required[0].kind == kind and t.family != first.tool.family)
        found = not first.tool.required or first.tool.required[0].kind != kind
        second = step(rng, tool, (value, "it" if found and rng.random() < 0.6 else say(rng, BACK_REFERENCES[kind])))
    else:
        return chain(rng)
    return Plan(
        say(rng, WORDS["two_steps"][:4]).format(first.clause, second.clause), [first, second], report([first, second])
    )


def conditional(rng: Random) -> Plan:
    while True:
        first = step(rng, any_tool(rng, course=0.55))
        facts = {k: v for k, v in first.result.facts.items() if k == "status" or not isinstance(v, str)}
        if facts:
            break
    key = "status" if "status" in facts and rng.random() < 0.8 else rng.choice(list(facts))
    value, words = facts[key], plain_words(key)[0]
    bound: str | float
    if first.tool.result == "verdict" and key == "status":
        condition, relation, bound = rng.choice(
            [
                *[("[it is|it's|it comes back|the status is|it gets|that is] [flagged|FLAGGED]", "is", "FLAGGED")] * 3,
                ("[it fails|it is over the limit|the voiding is too high]", "is", "FLAGGED"),
                ("[it is not OK|it needs a review|it doesn't pass|it's anything but OK]", "is not", "OK"),
                ("[it is OK|it passes|it's fine|the status is OK]", "is", "OK"),
            ]
        )
    elif key == "status":
        named = value if rng.random() < 0.5 else value_of(rng, "state")
        condition, relation, bound = f"[it is|it's|the status is|it says] {named}", "is", named
    else:
        mark = float(f"{max(value, 0.02) * rng.choice([0.3, 0.5, 0.7, 1.4, 2, 3]):.1g}")
        said = spoken(rng, "fraction", mark) if key == "void_ratio" and mark < 1 else f"{mark:g}"
        relation, wording = rng.choice(
            [
                ("over", "[above|over|more than|higher than|greater than]"),
                ("under", "[below|under|less than|lower than]"),
            ]
        )
        condition = f"[it is|it's|the {words} is|that is] {wording} {said}"
        bound = int(mark) if mark.is_integer() else mark
    met, check = RELATIONS[relation](value, bound), check_line(relation, bound, value)

    def follow_up(taken: list[str]) -> Step:
        tool = any_tool(rng, lambda t: t.family not in taken, course=0.1)
        subject = first.tool.required[:1]
        if subject and tool.required and tool.required[0].kind == subject[0].kind in BACK_REFERENCES:
            return step(rng, tool, (first.arguments[subject[0].name], "it"))
        return step(rng, tool)

    then = follow_up([first.tool.family])
    if rng.random() < 0.2:
        otherwise = follow_up([first.tool.family, then.tool.family])
        request = say(rng, WORDS["either_or"]).format(
            first.clause, then.clause, otherwise.clause, c=say(rng, condition)
        )
        steps = [first, then if met else otherwise]
        return Plan(request, steps, report(steps), (then.tool, otherwise.tool), check)
    steps = [first, then] if met else [first]
    return Plan(
        say(rng, WORDS["conditions"]).format(first.clause, then.clause, c=say(rng, condition)),
        steps,
        report(steps),
        (then.tool,),
        check,
    )


def failure(rng: Random) -> Plan:
    """The first call fails. If the error names a fix the assistant tries it, and otherwise reports the error."""
    plan = rng.choice([single, single, single, course_job, chain])(rng)
    first = plan.steps[0]
    name, value = next(iter(first.arguments.items()), ("", "the device"))
    wrap = say(rng, ["Error: {}"] * 6 + ['{{"error": "{}"}}', "Error executing tool " + first.tool.name + ": {}"])
    if (
        isinstance(value, str)
        and len(value) > 4
        and value in plan.request
        and len(plan.steps) == 1
        and rng.random() < 0.5
    ):
        cut = rng.randrange(1, len(value) - 2)
        typo = value[:cut] + value[cut + 1 :]
        error = Result(wrap.format(say(rng, WORDS["hints"]).format(typo, value)), "")
        wrong = replace(first, arguments={**first.arguments, name: typo}, result=error)
        return Plan(
            plan.request.replace(value, typo), [wrong, first], f"{typo} was not found, so I used {value}. {plan.answer}"
        )
    error_text = say(rng, WORDS["errors"]).format(value)
    if not isinstance(value, str):
        error_text = say(
            rng, f"{name} [must be|has to be|should be] [between 1 and|at most|below] {rng.randrange(2, 500)}"
        )
    failed = replace(first, result=Result(wrap.format(error_text), ""))
    answer = f"{first.tool.name} failed with an error: {error_text.rstrip('.')}."
    return Plan(plan.request, [failed], answer, tuple(s.tool for s in plan.steps))


def no_call(rng: Random) -> Plan:
    chance = rng.random()
    if chance < 0.3:
        request, answer = rng.choice(WORDS["chat"])
        return Plan("=" + say(rng, request), [], answer)
    if chance < 0.7:
        term, answer = rng.choice(list(WORDS["glossary"].items()))
        return Plan("=" + say(rng, WORDS["questions"]).format(say(rng, term)), [], answer)
    return Plan(step(rng, made_up_tool(rng), question=True).clause, [], "None of my tools can do that.")


def polish(rng: Random, plan: Plan) -> str:
    """Turn clauses into a message. A leading ? marks a question, ! a whole sentence, and = finished text."""
    mark, text = (plan.request[0], plan.request[1:]) if plan.request[0] in "?!=" else ("", plan.request)
    if mark == "=":
        return text
    if not mark and rng.random() < 0.35 and not text.startswith(("before", "after", "once")):
        text = say(rng, WORDS["openers"]) + text
    if plan.steps and plan.steps[-1].tool.result == "verdict" and not mark and rng.random() < 0.5:
        text += say(rng, WORDS["review_closers"])
    else:
        text += "?" if mark == "?" or re.search(r"(?i)\b(can|could|would) you", text) else say(rng, "[.|.|.|]")
    if rng.random() < 0.85:  # capitalize words, but not file names
        text = re.sub(r"(^|[.?] )([a-z])(?=[a-z']*[ ,:])", lambda m: m[1] + m[2].upper(), text)
    if rng.random() < 0.12:
        text = f"{say(rng, WORDS['asides'])} {text}"
    if rng.random() < 0.15 and text[-1] in ".?":
        text += " " + say(rng, WORDS["closers"] + WORDS["asides"])
    return text


def mask_or_scan(rng: Random) -> Plan:
    """Both measuring tools are on offer, and often only the file's name tells which one fits."""
    tools = {family: course_tool(rng, family) for family in ("normalize", "check", "inspect")}
    stem = say(rng, f"[scan_{rng.randrange(9999):04}|scan_{rng.randrange(999)}|{file_stem(rng)}]")
    scan = stem + say(rng, "[.tif|.tif|.tif|.png|.jpg]")
    family, name = rng.choice([("check", f"{stem}_mask.png")] * 3 + [("inspect", scan)] * 2)
    asks = "[check the void ratio [in|of|for] {0}|measure the voiding [in|of] {0}|see if {0} passes|?is {0} OK|?what is the void ratio of {0}]"
    tool = replace(tools[family], asks=asks) if rng.random() < 0.75 else tools[family]
    if rng.random() < 0.6:
        only = step(rng, tool, (name, name), question=True)
        return Plan(only.clause, [only], report([only]), tuple(tools.values()))
    steps = [step(rng, tools["normalize"], (scan, scan)), step(rng, tool, (name, name))]
    request = say(rng, WORDS["two_steps"][:4]).format(*(s.clause for s in steps))
    return Plan(request, steps, report(steps), tuple(tools.values()))


PLANS = {single: 22, sequence: 19, course_job: 8, repeated: 4, chain: 10, conditional: 19, failure: 8, no_call: 10}


def tool_example(rng: Random, make_plan: Callable[[Random], Plan] | None = None) -> Example:
    plan = (make_plan or rng.choices(list(PLANS), list(PLANS.values()))[0])(rng)
    offered = {tool.family: tool for tool in (*plan.unused, *(s.tool for s in plan.steps))}
    for _ in range(max(rng.choice([0, 0, 1, 1, 1, 2]), 2 - len(offered))):
        extra = any_tool(
            rng, lambda t: t.family not in offered and all(t.name != o.name for o in offered.values()), course=0.35
        )
        offered[extra.family] = extra
    messages = [turn("system", say(rng, WORDS["roles"]))] if rng.random() < 0.3 else []
    messages.append(turn("user", polish(rng, plan)))
    checks = {1: plan.check}
    for number, done in enumerate(plan.steps):
        messages += call_turns(done.tool.name, done.arguments, done.result.text, checks.get(number))
    return Example(
        [*messages, turn("assistant", plan.answer, reasoning_content=checks.get(len(plan.steps)))],
        [t.schema for t in rng.sample(list(offered.values()), len(offered))],
    )


def close_call_example(rng: Random) -> Example:
    """The choices that the lessons lean on, and that a small model loses first."""
    return tool_example(rng, rng.choices([mask_or_scan, course_job, conditional], [3, 3, 6])[0])


def closing_example(rng: Random) -> Example:
    """With tool_choice "none", the results are there but the tools are not. Only the answer is learnt."""
    *messages, answer = tool_example(rng, rng.choice([sequence, chain, conditional])).messages
    shown = [{**message, "reasoning_content": None, "weight": 0} for message in messages]
    return Example([*shown, turn("assistant", answer["content"])])


def chat_example(rng: Random) -> Example:
    """No tools: a question about a term, or a result to put into words."""
    messages = [turn("system", say(rng, WORDS["roles"]))] if rng.random() < 0.5 else []
    if rng.random() < 0.5:
        term, answer = rng.choice(list(WORDS["glossary"].items()))
        return Example(
            [*messages, turn("user", say(rng, WORDS["questions"]).format(say(rng, term))), turn("assistant", answer)]
        )
    result = verdict_result(rng, value_of(rng, "fraction"))
    ask = say(
        rng,
        "[Explain this [|inspection ]result[| in one sentence| to an operator].|What does this mean?|Does this scan need a human review?|Put this in plain words.|Summarize:]",
    )
    request = rng.choice([f"{ask}\n{result.text}", f"{ask} {result.text}", f"{result.text}\n{ask}"])
    return Example([*messages, turn("user", request), turn("assistant", result.sentence)])
