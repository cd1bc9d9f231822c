"""Conversations about whether a chip area, a void area and a component count are physically possible."""

import json
import re
import tomllib
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from random import Random
from string import Template

from helpers.agents.builtin.prompt import Json
from training.examples.wording import Example, say, turn, value_of

WRITTEN = tomllib.loads(Path(__file__).with_name("area_prompts.toml").read_text(encoding="utf-8"))
PARTS = tomllib.loads(Path(__file__).with_name("area_parts.toml").read_text(encoding="utf-8"))
PART_NOUNS = "[chip|chip|chip|chip|die|die|pad|joint]"
PIECE_NOUNS = "[components|components|voids|voids|islands|blobs|fragments|patches|regions|pieces|clusters|specks|spots|pockets|objects|segments]"
ROLE = "[You are|You're|Act as|Role:] [a|our] [semiconductor imaging QA reviewer|semiconductor imaging QA reviewer|QA reviewer for X-ray images|careful quality reviewer|solder inspection reviewer]."
CONTAINMENT = [
    "[A void|Every void|Each void] [lies|sits|is] [inside|within] [the|its] chip, so [the |]void area [cannot|can never|must not] [exceed|be larger than|be bigger than] [the |]chip area[| (containment)|; if it does, blame containment|. Containment enforces this].",
    "[Containment: |]void[ area|_area| pixels|s] [<=|must be at most|must fit in|stay within] chip[ area|_area| pixels].",
    "[If|When] [the void area is larger than the chip area|void > chip|there is more void than chip], [containment failed|the containment step was skipped|blame containment].",
    "Containment [clips voids to the chip|keeps only voids inside the chip|removes void pixels outside the chip].",
]
FILTERING = [
    "[More than|Over|Above] {} [components|separate voids|void components|blobs|regions] [means|indicates|suggests|is] [noise|noise specks|that specks were kept][| (component filtering)|: blame connected-component filtering|, a filtering fault].",
    "A [real|normal] joint has [at most|no more than|up to] {} [separate voids|components|voids][|; more are noise that component filtering should remove|. Otherwise filtering failed].",
    "[Component filtering|Connected-component filtering|The speck filter] [should leave at most|allows up to|keeps the count within] {}[| components| voids].",
    "[components|count|n_components] [<=|must not exceed|limit:|max] {}[|, else connected-component filtering].",
]
THRESHOLDING = [
    "[A chip area of 0|An empty chip mask|Zero chip pixels|No chip and no void] [means|shows] that [thresholding removed everything|the threshold was too high|thresholding failed].",
    "The chip area [must be above zero|cannot be 0][| (thresholding)|, or thresholding is at fault].",
]
QUESTIONS = [
    "Is [this|that|the result|this output] [physically |][plausible|possible|believable][?|, and which [postprocessing |]step is to blame[| if not]?|? If not, [which step failed|name the [postprocessing |]step to blame|what went wrong|which postprocessing step is responsible]?]",
    "[Does this make [physical |]sense|Can this be right|Could this be real|Do these numbers add up|Plausible or not]?[| Which step would you blame?| Name the faulty step, if any.| Explain briefly.]",
    "[Review|Check|Sanity-check|Assess] [this|these numbers|the measurement][| against the rules][.| and say which step is at fault.| and answer plausible or not plausible.]",
]
FOLLOW_UPS = [
    "[Check|Review|Re-read|Double-check|Critique|Verify|Reconsider|Go over|Reflect on] [your answer|that|what you said|your reply|your verdict][| again| once more| against the rules| against the numbers| carefully].[| Keep it if it is right, and correct it if not.| Fix any mistake.| Give your final answer.| Is it right?]",
    "[Are you sure|Is that right|Do you stand by that|Would you change anything|Does that hold up]?[| Look at the numbers again.| Compare the two areas.| Confirm or revise.| Think again.]",
    "[Take a second look|Have another go|One more pass, please|Now be your own critic][.| and give a final verdict.| before I log this.]",
]
STEP_WORDS = {
    "containment": "containment",
    "component_filtering": "component filtering",
    "thresholding": "thresholding",
}


@dataclass(frozen=True)
class Reading:
    chip_px: int
    void_px: int
    components: int | None
    most_components: int | None
    separator: str

    def show(self, number: int) -> str:
        return format(number, self.separator)

    @property
    def step(self) -> str:
        if self.void_px > self.chip_px:
            return "containment"
        if not self.chip_px:
            return "thresholding"
        return "component_filtering" if (self.components or 0) > (self.most_components or 10**9) else "none"

    def reason(self) -> str:
        """The numbers come side by side before the comparison, which is what lets a small model get it right."""
        if self.step == "thresholding":
            return "The chip area is 0, so nothing was found."
        text = f"The chip is {self.show(self.chip_px)} pixels and the void is {self.show(self.void_px)}, which is "
        if self.step == "containment":
            return text + "larger."
        if self.components is None or self.most_components is None:
            return text + "smaller."
        verdict = "more" if self.step != "none" else "not more"
        return (
            text
            + f"smaller; the limit is {self.show(self.most_components)} components and there are {self.show(self.components)}, which is {verdict}."
        )

    def answer(self) -> str:
        end = "plausible." if self.step == "none" else f"not plausible, and {STEP_WORDS[self.step]} is to blame."
        return f"{self.reason()} That is {end}"


def random_limit(rng: Random) -> int:
    return rng.choice([rng.randint(5, 99), rng.randint(5, 99), 5 * rng.randint(2, 30), 50 * rng.randint(2, 20)])


def random_reading(rng: Random, most: int | None = None) -> Reading:
    step = rng.choices(["none", "containment", "component_filtering", "thresholding"], [40, 35, 20, 5])[0]
    digits = rng.choice([0, 0, -1, -2, -2, -3])
    chip = max(1000, round(int(10 ** rng.uniform(3, 5.8)), digits))
    gap = rng.choice([rng.uniform(1.005, 1.12), rng.uniform(1.1, 2), rng.uniform(1.1, 4), rng.uniform(3, 14)])
    void = round(int(chip * gap if step == "containment" else chip / gap), digits)
    if void == chip or not void:
        return random_reading(rng, most)
    most = most or random_limit(rng)
    spread = rng.choice([rng.uniform(1, 1.3), rng.uniform(1.5, 4), rng.uniform(3, 20)])
    count = int(most * spread) + 1 if step == "component_filtering" else max(1, int(most / spread))
    if step == "thresholding":
        chip = void = count = 0
    if step == "none" and rng.random() < 0.15:  # a perfect joint
        void = count = 0
    needed = step == "component_filtering"
    return Reading(
        chip,
        void,
        count if needed or rng.random() < 0.75 else None,
        most if needed or rng.random() < 0.7 else None,
        rng.choice([",", "d"]),
    )


def state_numbers(rng: Random, reading: Reading) -> str:
    layout = rng.choice(
        ["prose", "prose", "labels", "labels", "table"] + ["keys", "keys", "json", "json"] * (reading.separator == "d")
    )
    values = {"chip": reading.chip_px, "void": reading.void_px, "count": reading.components}
    order = [
        key for key in rng.choice([list(values)] * 2 + [rng.sample(list(values), 3)] * 2) if values[key] is not None
    ]
    shown = {key: reading.show(values[key] or 0) for key in order}
    unit, area = say(rng, "[ pixels| px|]"), say(rng, "[ area| area| pixels| mask|]")
    if layout == "prose":
        forms = {
            "chip": f"[a chip of {{}}{unit}|a chip area of {{}}{unit}|{{}} chip pixels|a {{}}-pixel chip|{{}}{unit} of chip|a chip covering {{}}{unit}]",
            "void": f"[a void of {{}}{unit}|a void area of {{}}{unit}|{{}} void pixels|voids totalling {{}}{unit}|{{}}{unit} of void|{{}}{unit} marked as void]",
            "count": "[{} components|{} separate voids|{} connected components|{} void blobs|a component count of {}]",
        }
        lead = "[The pipeline reports|We measured|The mask has|I got|Segmentation found|This scan shows|My run gave]"
        if rng.random() < 0.4:
            lead = "[Here|In this scan|After postprocessing|This time]"
            forms = {
                "chip": f"the chip [is|covers|area is|measures] {{}}{unit}",
                "void": f"the [void is|voids cover|void area is|voids add up to] {{}}{unit}",
                "count": "[there are {} components|the count is {}|they form {} pieces]",
            }
        clauses = [say(rng, forms[key]).format(shown[key]) for key in order]
        return f"{say(rng, lead)} {', '.join(clauses[:-1])} and {clauses[-1]}."
    names = {
        "chip": "chip" + area,
        "void": "void" + area,
        "count": say(rng, "[components|void components|component count|separate voids|n components|blobs]"),
    }
    if layout == "json":
        return json.dumps({names[key].replace(" ", "_"): values[key] for key in order})
    if layout == "keys":
        return rng.choice([" ", ", ", "\n"]).join(f"{names[key].replace(' ', '_')}={shown[key]}" for key in order)
    if layout == "table":
        rows = [[names[key] for key in order], [shown[key] for key in order]]
        return "\n".join(
            "| " + " | ".join(row) + " |" for row in (rows if rng.random() < 0.6 else zip(*rows, strict=True))
        )
    bullet = say(rng, "[||- |* ]")
    return ("\n" if bullet else rng.choice(["\n", "; ", ". "])).join(
        f"{bullet}{names[key].capitalize()}: {shown[key]}{unit * (key != 'count')}" for key in order
    )


def state_rules(rng: Random, reading: Reading) -> str:
    rules = [say(rng, CONTAINMENT)] if rng.random() < 0.93 else []
    if reading.most_components:
        rules.append(say(rng, FILTERING).format(reading.show(reading.most_components)))
    if reading.step == "thresholding" or rng.random() < 0.35:
        rules.append(say(rng, THRESHOLDING))
    if rng.random() < 0.1:
        rules.append(
            say(
                rng,
                f"[Voids look bright.|Typical voiding is under {rng.randint(2, 8) * 5}%.|The steps are thresholding, containment and component filtering.]",
            )
        )
    if rng.random() < 0.3:
        rng.shuffle(rules)
    layouts = [
        " ".join(rules),
        "\n".join(f"- {rule}" for rule in rules),
        "\n".join(f"{i}. {rule}" for i, rule in enumerate(rules, 1)),
    ]
    return say(rng, "[|Rules:\n|Domain rules:\n|Remember:\n]") + rng.choice(layouts) if rules else ""


def json_answer(rng: Random, reading: Reading) -> tuple[Json, str]:
    """A reply schema, with field names as a learner might choose them, and the reply."""
    fine = reading.step == "none"
    fields: list[tuple[str, Json, object]] = [
        (say(rng, "[reason|reason|reason|explanation|why]"), {"type": "string"}, reading.reason()),
        ("plausible", {"type": "boolean"}, fine)
        if rng.random() < 0.3
        else ("verdict", {"enum": ["plausible", "not plausible"]}, "plausible" if fine else "not plausible"),
        (
            say(rng, "[step|step|blame|step_to_blame]"),
            {"enum": ["none", "thresholding", "containment", "component_filtering"]},
            reading.step,
        ),
    ]
    if rng.random() < 0.08:
        fields = [*fields[1:], fields[0]]
    return {"properties": {name: schema for name, schema, _ in fields}}, json.dumps(
        {name: value for name, _, value in fields}
    )


def draft_answer(rng: Random, reading: Reading, step: str) -> str:
    """An earlier answer that blames `step`, in another model's words."""
    if step == "none":
        return say(
            rng,
            f"[Plausible|This is plausible|Looks fine|Yes, that is possible][.|: the void fits inside the chip.|. No step is to blame.|, since {reading.show(reading.void_px)} is less than {reading.show(reading.chip_px)}.|. All rules hold.]",
        )
    why = {
        "containment": "The void is larger than the chip. ",
        "component_filtering": "There are too many components. ",
        "thresholding": "The mask is empty. ",
    }[step]
    return say(
        rng,
        f"[Not plausible|This is not plausible|That is impossible|Implausible]. [{why}|][Blame {STEP_WORDS[step]}|The {STEP_WORDS[step]} step failed|The fault is in {STEP_WORDS[step]}].",
    )


def decidable_reading(rng: Random, template: str, most: int | None = None) -> Reading:
    """Numbers that the rules in a model-written prompt can decide."""
    counted = "most" in Template(template).get_identifiers()
    while True:
        reading = random_reading(rng, most)
        if not counted:
            reading = replace(reading, components=None, most_components=None)
        elif reading.components is None or reading.most_components is None:
            continue
        if reading.step != "thresholding" or "hreshold" in template:
            break
    if re.search(r'[",:=] ?\$\{?(chip|void)\}?[,}]|,\$', template):  # a comma there would split the number
        return replace(reading, separator="d")
    return reading


def fill(template: str, reading: Reading, **nouns: str) -> str:
    numbers = zip(("chip", "void", "count", "most"), astuple(reading), strict=False)
    return Template(template).substitute({name: reading.show(number or 0) for name, number in numbers}, **nouns)


def written_opening(rng: Random) -> tuple[Reading, list[Json]]:
    prompt = rng.choice(WRITTEN["prompts"])
    reading = decidable_reading(rng, prompt)
    return reading, [turn("system", say(rng, ROLE))] * (rng.random() < 0.25) + [turn("user", fill(prompt, reading))]


def generated_opening(rng: Random) -> tuple[Reading, list[Json]]:
    reading = random_reading(rng)
    role, rules = say(rng, ROLE) if rng.random() < 0.7 else "", state_rules(rng, reading)
    numbers, question = state_numbers(rng, reading), say(rng, QUESTIONS)
    if rng.random() < 0.15:
        numbers = f"{value_of(rng, 'scan')}: {numbers}"
    parts = rng.choice(
        [[role, rules, numbers, question]] * 4 + [[role, numbers, rules, question], [role, rules, question, numbers]]
    )
    split = rng.choice([0, 1, 2 if parts[1] == rules else 1])
    system, user = (rng.choice(["\n", "\n\n", " "]).join(filter(None, half)) for half in (parts[:split], parts[split:]))
    return reading, [turn("system", system)] * bool(system) + [turn("user", user)]


def combined_openings(rng: Random) -> list[tuple[Reading, list[Json]]]:
    """One model-written set of rules, with three findings that are each worded in their own way."""
    counted = rng.random() < 0.88
    suffix = "" if counted else "_without_count"
    rules, most = rng.choice(PARTS["rules" + suffix]), random_limit(rng)
    nouns = {"part": say(rng, PART_NOUNS), "pieces": say(rng, PIECE_NOUNS)}
    role, gap, in_system = say(rng, f"[{ROLE} ||]"), rng.choice(["\n", " "]), rng.random() < 0.3
    openings = []
    for _ in range(3):
        finding, question = rng.choice(PARTS["findings" + suffix]), rng.choice(PARTS["questions"])
        reading = decidable_reading(rng, rules + gap + finding, most)
        if in_system:
            texts = {"system": role + rules, "user": finding + gap + question}
        else:
            orders = [[rules, finding, question]] * 4 + [[finding, rules, question]] * 3 + [[question, rules, finding]]
            texts = {"user": role + gap.join(rng.choice(orders))}
        openings.append((reading, [turn(who, fill(text, reading, **nouns)) for who, text in texts.items()]))
    return openings


def area_example(rng: Random, reading: Reading, messages: list[Json]) -> Example:
    schema, answer = json_answer(rng, reading) if rng.random() < 0.5 else (None, reading.answer())
    if rng.random() < 0.3:
        blamed = (
            reading.step
            if rng.random() < 0.5
            else rng.choice([s for s in ["none", "none", *STEP_WORDS] if s != reading.step])
        )
        draft = answer if blamed == reading.step and rng.random() < 0.4 else draft_answer(rng, reading, blamed)
        if rng.random() < 0.15:
            messages[-1]["content"] += say(
                rng,
                f"\n[Another reviewer said|A first reviewer wrote|Draft answer]: {draft} [Do you agree?|Check it.|Is that right?]",
            )
        else:
            messages += [
                turn("assistant", draft, weight=0),
                turn("user", say(rng, rng.choice([FOLLOW_UPS, WRITTEN["follow_ups"]]))),
            ]
    return Example([*messages, turn("assistant", answer)], reply_schema=schema)


def area_group(rng: Random) -> list[Example]:
    """Three conversations. Under the same rules, they share the cost of reading them."""
    if rng.random() < 0.4:
        openings = combined_openings(rng)
    else:
        openings = [opening(rng) for opening in rng.choices([written_opening, generated_opening], [8, 1], k=3)]
    return [area_example(rng, *opening) for opening in openings]
