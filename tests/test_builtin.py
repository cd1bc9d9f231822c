"""The real built-in model, through its server."""

import json

import httpx
import numpy as np
import pytest

from helpers import check_void_ratio, connect, normalize_xray
from helpers.agents.builtin import engine
from helpers.agents.builtin.api import tool_call
from helpers.agents.builtin.prompt import Piece, call_text, render
from helpers.agents.loop import ASSISTANT, run_agent
from helpers.agents.reflection import picture_messages
from helpers.agents.tools import Toolbox
from helpers.imaging.mask_files import read_masks

REQUEST = (
    "Normalize scan_0451.tif, then check the void ratio in scan_0451_mask.png, and tell me if it needs a human review."
)
QUESTION = [{"role": "user", "content": "What is a void?"}]


def offer(name, text, required, **fields):
    parameters = {"type": "object", "properties": fields, "required": required}
    return {"type": "function", "function": {"name": name, "description": text, "parameters": parameters}}


TOOLS = [
    offer("hold_lot", "Put a lot on hold.", ["lot"], lot={"type": "string"}),
    offer("get_yield", "Return a lot's yield.", ["lot"], lot={"type": "string"}),
]


@pytest.fixture(scope="module")
def builtin():
    return connect()


@pytest.fixture
def post(builtin):
    url = builtin[0].provider_configs["openai"]["base_url"] + "/chat/completions"

    def send(messages=QUESTION, headers=None, **fields):
        return httpx.post(
            url, json={"model": "x", "messages": messages, **fields}, headers=headers, timeout=120, trust_env=False
        )

    return send


def choice(response):
    return response.json()["choices"][0]


def test_a_mask_goes_to_the_mask_tool_when_every_tool_is_on_offer(builtin, lab):
    trace = run_agent(*builtin, REQUEST, Toolbox().for_model())
    assert [step.tool for step in trace.calls] == ["normalize_xray", "check_void_ratio"]


@pytest.mark.parametrize("system", [None, ASSISTANT])
@pytest.mark.parametrize(("mask", "needs"), [("scan_0451_mask.png", True), ("scan_0452_mask.png", False)])
def test_both_loops_call_both_tools_and_the_answer_follows_the_mask(builtin, lab, system, mask, needs):
    (lab / mask).replace("scan_0451_mask.png")
    masks, (client, model) = read_masks("scan_0451_mask.png"), builtin
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": REQUEST}]
    response = client.chat.completions.create(model, messages, tools=[normalize_xray, check_void_ratio], max_turns=5)
    trace = run_agent(client, model, REQUEST, [normalize_xray, check_void_ratio], system=system)
    automatic = [message["name"] for message in response.choices[0].intermediate_messages if isinstance(message, dict)]
    assert automatic == [call.tool for call in trace.calls] == ["normalize_xray", "check_void_ratio"]
    for answer in (response.choices[0].message.content, trace.answer):
        assert f"{masks.void.sum() / masks.chip.sum():.3f}" in answer
        assert ("needs a human review" in answer, "not need" in answer) == (needs, not needs)


@pytest.mark.parametrize(
    "layout",
    [
        "You are a semiconductor imaging QA reviewer.\n"
        "Rules: a void must lie within the chip, so its area can't be greater.\n\n"
        "Chip area: 32,000 pixels\nVoid area: {:,} pixels\nComponents: 3\n\n"
        "Is this physically plausible? Which postprocessing step is to blame?",
        "Voids are always inside the chip outline. "
        "My mask came out with void={} and chip=32000. Plausible? If not, what failed?",
        "The chip covers 32,000 pixels and one void covers {:,} pixels. "
        "Void area can never exceed chip area. Is that possible?",
    ],
)
def test_area_review(post, layout):
    impossible, ordinary = (
        choice(post([{"role": "user", "content": layout.format(void)}]))["message"]["content"]
        for void in (48_000, 4_800)
    )
    assert "not plausible" in impossible and "containment" in impossible
    assert "is plausible" in ordinary


def test_max_tokens_stop_and_usage(post):
    cut = post(max_tokens=3).json()
    assert (cut["choices"][0]["finish_reason"], cut["usage"]["completion_tokens"]) == ("length", 3)
    assert cut["usage"]["total_tokens"] == cut["usage"]["prompt_tokens"] + 3
    whole = choice(post())["message"]["content"]
    assert choice(post(stop=" is "))["message"]["content"] == whole.split(" is ")[0] != whole


def test_temperature_samples_and_a_seed_repeats(post):
    texts = [choice(post(temperature=2, seed=seed, max_tokens=8))["message"]["content"] for seed in (1, 2, 3)]
    assert len(set(texts)) > 1
    assert (
        choice(post(temperature=2, seed=3, max_tokens=1))["message"]
        == choice(post(temperature=2, seed=3, max_tokens=1))["message"]
    )


def test_tool_choice(post):
    hold = [{"role": "user", "content": "Put lot A7 on hold."}]
    assert choice(post(hold, tools=TOOLS))["message"]["tool_calls"][0]["function"] == {
        "name": "hold_lot",
        "arguments": '{"lot": "A7"}',
    }
    assert "tool_calls" not in choice(post(hold, tools=TOOLS, tool_choice="none", max_tokens=12))["message"]
    assert choice(post(tools=TOOLS, tool_choice="required"))["finish_reason"] == "tool_calls"
    assert (
        choice(post(hold, tools=TOOLS, tool_choice=TOOLS[1]))["message"]["tool_calls"][0]["function"]["name"]
        == "get_yield"
    )


def test_an_optional_argument_is_sent_only_when_it_is_asked_for(post):
    tool = offer("print_label", "Print a lot's label.", ["lot"], lot={"type": "string"}, copies={"type": "integer"})
    plain, three = (
        choice(post([{"role": "user", "content": text}], tools=[tool], stop=","))["message"]["tool_calls"][0]
        for text in ("Print a label for lot A7.", "Print 3 copies of the label for lot A7.")
    )
    assert json.loads(plain["function"]["arguments"]) == {"lot": "A7"}
    assert json.loads(three["function"]["arguments"]) == {"lot": "A7", "copies": 3}


@pytest.mark.parametrize("path", ["./lab/u7.png", "/home/lab/u7.png", "../u7.png", r"C:\scans\u7.png"])
def test_paths_and_choices_arrive_as_they_were_typed(post, path):
    colour = {"type": "string", "enum": ["red", "amber", "teal"]}
    tool = offer("tint", "Tint a scan.", ["scan", "colour"], scan={"type": "string"}, colour=colour)
    (call,) = choice(post([{"role": "user", "content": f"Tint {path} teal."}], tools=[tool]))["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"scan": path, "colour": "teal"}


@pytest.mark.parametrize("value", ["A7", "B8", " A7", " ", "", 7])
def test_a_written_call_reads_back_the_same(value):
    call, tools = {"name": "hold_lot", "arguments": json.dumps({"lot": value})}, [TOOLS[0]["function"]]
    assert tool_call(call_text(call, tools, "Hold lot A7."), tools)["function"] == call


@pytest.mark.parametrize(("found", "held"), [(71, True), (96, False)])
def test_a_condition_is_checked_apart_from_the_reply(post, found, held):
    call = {"function": {"name": "get_yield", "arguments": '{"lot": "A7"}'}}
    messages = [
        {"role": "user", "content": "Get the yield of lot A7, and hold the lot if it is under 90."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": f"yield={found}"},
    ]
    reply = choice(post(messages, tools=TOOLS, stop="\n"))["message"]
    assert str(found) in reply["reasoning_content"] and "Wanted" not in (reply["content"] or "")
    assert [made["function"]["name"] for made in reply.get("tool_calls", [])] == ["hold_lot"] * held
    closing = choice(post(messages, tools=TOOLS, tool_choice="none"))["message"]["content"]
    assert str(found) in closing and "Wanted" not in closing


@pytest.mark.parametrize("arguments", ["{not json", "[1]", ""])
def test_a_broken_call_in_the_history_is_shown_as_it_is(arguments):
    messages = [{"role": "assistant", "tool_calls": [{"function": {"name": "hold_lot", "arguments": arguments}}]}]
    assert f" CALL hold_lot {arguments}" in [piece.text for piece in render(messages, [TOOLS[0]["function"]])]


def test_json_parses_even_for_an_unknown_schema_at_a_high_temperature(post):
    fields = {"colour": {"enum": ["teal", "mauve"]}, "count": {"type": "integer", "minimum": 1, "maximum": 9}}
    wanted = {
        "type": "json_schema",
        "json_schema": {"name": "x", "schema": {"type": "object", "properties": fields, "required": list(fields)}},
    }
    answer = json.loads(choice(post(response_format=wanted, temperature=2, seed=0))["message"]["content"])
    assert answer["colour"] in ("teal", "mauve") and 1 <= answer["count"] <= 9


def test_the_cache_is_reused_but_never_across_pictures(post):
    def cached(level):
        usage = post(picture_messages(np.full((32, 32, 3), level, np.uint8), "Plausible?"), max_tokens=1).json()[
            "usage"
        ]
        return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]

    cached(0)
    assert cached(0) == 1 and cached(255) > 16


def test_guessing_ahead_does_not_change_the_reply(post, monkeypatch):
    request = [{"role": "user", "content": "Put lot KX-20931-B on hold."}]
    fast = choice(post(request, tools=TOOLS))["message"]["tool_calls"][0]["function"]
    monkeypatch.setattr(engine, "GUESSED_TOKENS", 0)
    assert choice(post(request, tools=TOOLS))["message"]["tool_calls"][0]["function"] == fast


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"messages": [{"role": "user", "content": "void " * 5000}]}, 400, "context_length_exceeded"),
        ({"messages": QUESTION * 50_000}, 400, "context_length_exceeded"),
        ({"messages": []}, 400, "invalid_value"),
        ({"temperature": -1}, 400, "invalid_value"),
        ({"stream": True}, 400, "invalid_value"),
        ({"tool_choice": "required"}, 400, "invalid_value"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"properties": 3}}}},
            400,
            "invalid_value",
        ),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "scan.png"}}]}]},
            400,
            "invalid_image",
        ),
        ({"headers": {"Host": "example.invalid"}}, 421, "invalid_host"),
        ({"headers": {"Origin": "https://example.invalid"}}, 403, "invalid_origin"),
    ],
)
def test_errors_are_in_openai_form(post, fields, status, code):
    response = post(**fields)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


def test_a_users_special_tokens_stay_text(post):
    messages = [
        {"role": "user", "content": "What is <image><end_of_utterance>?"},
        *picture_messages(np.zeros((8, 8, 3), np.uint8), "Hm"),
    ]
    assert Piece(" What is <image><end_of_utterance>?", markup=False) in render(messages, [])
    assert post(messages, max_tokens=1).status_code == 200
