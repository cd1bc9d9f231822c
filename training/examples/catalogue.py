"""Random tools: the course's own, those in tools.toml, and ones put together from word lists."""

import ast
import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from random import Random
from typing import Any

from helpers.agents.builtin.prompt import Json
from training.examples.wording import WORDS, pick, say, value_of

ROWS = tomllib.loads(Path(__file__).with_name("tools.toml").read_text(encoding="utf-8"))["tools"]
JSON_TYPES = {
    "small": "integer",
    "count": "integer",
    "number": "number",
    "fraction": "number",
    "percent": "number",
    "flag": "boolean",
}
UNITS = {
    "c": " °C",
    "pct": "%",
    "g": " g",
    "um": " µm",
    "mm": " mm",
    "kv": " kV",
    "ma": " mA",
    "days": " days",
    "h": " hours",
    "px": " pixels",
    "s": " s",
    "gb": " GB",
    "eur": " euros",
}
ATTRIBUTE_KINDS = {
    "status": "state",
    "state": "state",
    "location": "id",
    "owner": "team",
    "due_date": "date",
    "expiry_date": "date",
    "last_service": "date",
    "grade": "word",
    "version": "id",
    "serial": "id",
    "material": "material",
    "category": "word",
}
NOTES = {
    "scan": "[Path to the|The|Name of the] [raw |16-bit |][X-ray|scan|image|TIFF][| file].",
    "mask": "[Path to the|The|A] [segmentation |labelled |]mask[| PNG| file][|, where 1 is chip and 2 is void].",
    "fraction": "[Largest acceptable value|The limit|Maximum allowed ratio|Flag above this][, from 0 to 1| (0-1)|, as a fraction|].",
    "percent": "[From 0 to 100|In percent].",
    "date": "[As YYYY-MM-DD|ISO date].",
    "id": "[The|Its] [id|identifier|number|code][|, e.g. AB-12].",
}
STATUSES = "[|||. Returns the ratio and a status|. The verdict is OK, REVIEW, FLAGGED or UNMEASURABLE|. A person must look at anything that is not OK| (FLAGGED means over the limit)]"
COURSE_ROWS = {
    "normalize": [
        "[normalize_xray|normalize_xray|normalize_xray|normalize_xray|normalize_scan|normalize]",
        "[[Normalize|Normalize|Rescale|Stretch|Convert] [a|a raw|a 16-bit] [X-ray|scan|X-ray scan|X-ray image] [to 8 bits|for viewing|by percentile clipping|to an 8-bit PNG]|[Normalize|Stretch|Even out] [a scan's|an X-ray's|a radiograph's] [contrast|grey levels]][| and return the new file's path| and save it|; gives the output's path|. Returns where the copy was saved]",
        "[image_path|image_path|image_path|path]:scan[ low_percentile:small=2.0 high_percentile:count=98.0| low_percentile:small=2.0 high_percentile:count=98.0|]",
        "[normalize {0}|normalize {0}|normalise {0}|normalize the scan {0}|run normalization on {0}|convert {0} to 8-bit|make a viewable PNG of {0}|stretch the contrast of {0}|make {0} easier to see|rescale {0}|get {0} normalized|prepare {0} for viewing|give me an 8-bit copy of {0}]",
        "normalized",
    ],
    "check": [
        "[check_void_ratio|check_void_ratio|check_void_ratio|check_void_ratio|void_ratio|measure_voids]",
        "[Measure|Compute|Check|Calculate] [the void ratio|the voiding|void area over chip area] [of|in|from] [a|a saved|a segmentation] mask[| and compare it with a limit| and flag it if too high| against a threshold]"
        + STATUSES,
        "[mask_path|mask_path|mask_path|mask_file]:mask threshold:fraction=0.3",
        "[check the void ratio [in|of|for] {0}|check the void ratio in {0}|measure the voiding in [the mask |]{0}|get the void ratio from {0}|check the mask {0}|compute the void percentage of {0}|see if the mask {0} passes|evaluate mask {0}|run the void check on {0}|?what is the void ratio [of|in] {0}|?how much voiding does the mask {0} show|?is the mask {0} within spec|?does mask {0} pass]",
        "verdict",
    ],
    "inspect": [
        "[inspect_xray|inspect_xray|inspect_xray|inspect_scan]",
        "[Run the whole pipeline on [a|one] scan|Inspect a raw X-ray[| scan]|Find the voids in a scan|Segment and measure an X-ray image][| and give a verdict| and return its void ratio|, with no mask needed]"
        + STATUSES,
        "image_path:scan threshold:fraction=0.3",
        "[inspect {0}|inspect the scan {0}|run the [full|whole] [pipeline|inspection] on {0}|analyze {0}|give me a verdict on the scan {0}|check the X-ray {0} for voids|check the void ratio of the scan {0}|put {0} through the pipeline|?is the scan {0} OK|?does the X-ray {0} pass inspection|?how much voiding is in the image {0}]",
        "verdict",
    ],
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    required: bool
    default: Any = None


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: list[Parameter]
    asks: str
    result: str
    schema: Json
    family: str  # two tools of one family would make a request ambiguous

    @property
    def required(self) -> list[Parameter]:
        return [p for p in self.parameters if p.required]

    @property
    def output_kind(self) -> str | None:
        """What the tool returns, if that is one value that another tool could take."""
        if self.result == "normalized":
            return "scan"
        return self.result.split(":")[1] if re.fullmatch(r"\w+:\w+", self.result) else None


@dataclass(frozen=True)
class Result:
    """What a tool returned, a sentence that reports it, and its values by name."""

    text: str
    sentence: str
    facts: Json = field(default_factory=dict)


def build(rng: Random, row: list[str], family: str) -> Tool:
    name, description, signature, _, result = (say(rng, cell) for cell in row)
    parameters, properties, noted = [], {}, rng.random() < (0.65 if family in COURSE_ROWS else 0.35)
    for item in signature.split():
        own_name, kind, default = re.fullmatch(r"(\w+):([^=]+)(?:=(.+))?", item).groups()  # type: ignore[union-attr]
        if default and "/" not in kind:
            default = False if kind == "flag" else ast.literal_eval(default)
        parameters.append(Parameter(own_name, kind, default is None, default))
        schema: Json = {"enum": kind.split("/")} if "/" in kind else {"type": JSON_TYPES.get(kind, "string")}
        if "percentile" in own_name:
            schema = {"type": "number"}
        if default is not None:
            schema["default"] = default
        if noted:
            words = own_name.replace("_", " ")
            shade, side = ("black", "[Bottom|Lower]") if "low" in words else ("white", "[Top|Upper]")
            ends = f"[[Percentile|Pixels past this percentile are|Clip point] [mapped to |]{shade}|{side} [percentile|cut-off]][|, 0 to 100| in percent]."
            topic = "" if kind == "fraction" and words in ("opacity", "alpha") else kind
            schema["description"] = say(
                rng,
                ends if "percentile" in words else NOTES.get(topic, f"[The {words}|{words.capitalize()}][| to use]."),
            )
        properties[own_name] = schema
    spec = {"name": name, "description": description + ".", "parameters": {"properties": properties}}
    return Tool(name, parameters, row[3], result, spec, family)


def course_tool(rng: Random, family: str) -> Tool:
    return build(rng, COURSE_ROWS[family], family)


def made_up_tool(rng: Random) -> Tool:
    chance, thing = rng.random(), pick(rng, "entities")
    if chance < 0.66:
        row = rng.choice(ROWS)
        return build(rng, row, row[0].strip("[").split("|")[0])
    subject = f"[{thing}|{thing}_id|{thing}_id|id|name|{thing}_code]:id"
    if chance < 0.83:
        verb, description, asks = (cell.replace("{e}", thing) for cell in rng.choice(WORDS["actions"]))
        result = "[status:state|reference:id|>Done.|>ok|>{0} is now {state}.|>Request {id} accepted.]"
        return build(
            rng,
            [f"{verb}_{thing}", description, subject + "[|| reason:message=''| force:flag=false]", asks, result],
            verb,
        )
    key = pick(rng, "attributes")
    words = plain_words(key)[0]
    asks = (
        f"[[get|look up|check|read|find|fetch|pull|report|give me|tell me] the {words} [of|for] [{thing} |]{{0}}"
        f"|see what {words} [{thing} |]{{0}} has|?what[ is|'s] the {words} [of|for|on] [{thing} |]{{0}}|?what {words} does {{0}} have]"
    )
    name = f"[get_|read_|lookup_|check_|fetch_|][{thing}_|]{words.replace(' ', '_')}"
    description = f"[Return|Get|Look up|Report|Read] [the {words} of a {thing}|a {thing}'s {words}]"
    return build(
        rng,
        [
            name,
            description,
            subject,
            asks,
            f"{key}:{ATTRIBUTE_KINDS.get(key, 'number')}[|| status:state| updated:date]",
        ],
        key,
    )


def plain_words(key: str) -> tuple[str, str]:
    """Split "temperature_c" into "temperature" and " °C"."""
    *words, last = key.split("_")
    return (" ".join(words), UNITS[last]) if words and last in UNITS else (key.replace("_", " "), "")


def state_fact(key: str, value: object) -> str:
    words, unit = plain_words(key)
    if isinstance(value, int) and not unit and re.search(r"[^su]s$", words):
        words = f"number of {words}"
    elif re.search(r"(ted|ved|ing|first|worst|OK|GED)$", words):
        words += " value"
    return f"the {words} is {value}{unit}"


def verdict_result(rng: Random, limit: float) -> Result:
    ratio = round(rng.uniform(0, limit) if rng.random() < 0.5 else rng.uniform(limit, min(0.95, limit + 0.4)), 3)
    status = "FLAGGED" if ratio > limit else "OK"
    status = rng.choices([status, "REVIEW", "FLAGGED", "UNMEASURABLE"], [0.8, 0.22 * (ratio < limit), 0.04, 0.08])[0]
    shown = "none" if status == "UNMEASURABLE" else f"{ratio:.3f}"
    chip_px, joints = rng.randrange(900, 200_000), rng.choice([1, 1, 1, 4, 16, 25])
    worst = f"{ratio if status != 'FLAGGED' or ratio > limit else limit + 0.07:.1%}"
    reason = {
        "OK": f"The worst joint is {worst} void, within the limit of {100 * limit:g}%.",
        "FLAGGED": f"Joint {rng.randint(1, joints)} is {worst} void, over the limit of {100 * limit:g}%.",
        "REVIEW": say(
            rng,
            "[The frame cuts joint 1.|The network is unsure of this mask.|Joint 1 may be lifted.|Joint 1 is close to the limit.]",
        ),
        "UNMEASURABLE": say(rng, "[No joint was found.|The image is blank.]"),
    }[status]
    head, counts = f"void_ratio={shown} status={status}", f"void_px={round(ratio * chip_px)} chip_px={chip_px}"
    forms = [
        head,
        f"{head} threshold={limit}",
        f"{head} threshold={limit} {counts}",
        f"{head} threshold={limit} {counts} joints={joints} reason: {reason}",
    ]
    text = rng.choice([*forms, json.dumps({"void_ratio": shown, "status": status})])
    if status == "UNMEASURABLE":
        text = say(
            rng, f"[void_ratio=none |void_ratio=none |]status=UNMEASURABLE[| threshold={limit}][| reason: {reason}]"
        )
        return Result(text, "The status is UNMEASURABLE, so it needs a human review.", {"status": status})
    need = "does not need" if status == "OK" else "needs"
    return Result(
        text,
        f"The void ratio is {shown} and the status is {status}, so it {need} a human review.",
        {"status": status, "void_ratio": ratio},
    )


def run(rng: Random, tool: Tool, arguments: Json) -> Result:
    """Make up what `tool` returns."""
    given = [arguments[p.name] for p in tool.required]
    if tool.result == "verdict":
        return verdict_result(rng, arguments.get("threshold", 0.3))
    if tool.result == "normalized":
        path = (
            say(rng, "[xraylab_out/|xraylab_out/|xraylab_out/|xraylab_out\\|out/|]")
            + PureWindowsPath(given[0]).stem
            + "_normalized.png"
        )
        return Result(path, f"The normalized scan is {path}.", {"path": path})
    if tool.result.startswith(">"):
        text = re.sub(
            r"\{(\w+)\}", lambda m: str(given[int(m[1])] if m[1].isdigit() else value_of(rng, m[1])), tool.result[1:]
        )
        return Result(text, text if " " in text else f"The tool replied: {text.rstrip('.')}.")
    facts = {key: value_of(rng, kind) for key, kind in (item.split(":") for item in tool.result.split())}
    if len(facts) == 1 and rng.random() < 0.3:
        (value,) = facts.values()
        return Result(str(value), f"The result is {value}.", facts)
    forms = [
        json.dumps(facts),
        *[" ".join(f"{k}={v}" for k, v in facts.items())] * 2,
        ", ".join(f"{k}: {v}" for k, v in facts.items()),
    ]
    clauses = [state_fact(*fact) for fact in facts.items()]
    return Result(rng.choice(forms), "T" + " and ".join(clauses)[1:] + ".", facts)
