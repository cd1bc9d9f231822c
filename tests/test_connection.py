import json
import socket
from pathlib import Path

import numpy as np
import pytest
from aisuite.provider import LLMError

from helpers import connect
from helpers.agents.loop import run_agent
from helpers.agents.reflection import review_overlay
from helpers.agents.settings import BUILT_IN, choose_model
from helpers.agents.traces import append_trace, load_traces

HELLO = [{"role": "user", "content": "Hello"}]
PICTURE = np.zeros((8, 8, 3), np.uint8)


def halve(number: float, digits: int = 2) -> float:
    """Halve a number."""
    if number < 0:
        raise ValueError("number must not be negative")
    return np.round(np.float32(number) / 2, digits)


def test_a_key_alone_selects_nothing(no_settings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://example.invalid/v1")
    assert choose_model().model == choose_model(critic=True).model == BUILT_IN
    assert "stay on this machine" in str(choose_model())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_env_file_from_windows_is_found_from_a_subfolder(no_settings, monkeypatch, encoding):
    Path(".env").write_text(
        'XRAYLAB_MODEL = "openai:gpt-4o-mini" \nOPENAI_API_KEY=k # mine\n', encoding=encoding, newline="\r\n"
    )
    Path("deep").mkdir()
    monkeypatch.chdir("deep")
    assert (choose_model().model, choose_model().api_key) == ("openai:gpt-4o-mini", "k")
    assert "LEAVE this machine" in str(choose_model())


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b"XRAYLAB_MODEL=openai:gpt-4o-mini", "OPENAI_API_KEY"),
        (b"XRAYLAB_MODEL=anthropic:claude", "ANTHROPIC_API_KEY"),
        (b"XRAYLAB_MODEL=gpt-4o-mini", "provider:model"),
        (b"XRAYLAB_MODEL=vllm:qwen", "openai:NAME"),
        (b"XRAYLAB_BASE_URL=http://localhost:1/v1", "XRAYLAB_MODEL"),
        (b"XRAYLAB_MODEL=openai:q\nXRAYLAB_BASE_URL=localhost:8000", "in full"),
        (b"XRAYLAB_MODEL=openai:q\nXRAYLAB_BASEURL=http://localhost:1/v1\nOPENAI_API_KEY=k", "XRAYLAB_BASEURL"),
        (b"XRAYLAB_MODEL=openai:q\nset XRAYLAB_BASE_URL=http://localhost:1/v1\nOPENAI_API_KEY=k", "line 2"),
        ("XRAYLAB_MODEL=ollama:q".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_setting_gives_one_line(no_settings, text, named):
    Path(".env").write_bytes(text)
    with pytest.raises(ValueError, match=named) as raised:
        connect()
    assert "\n" not in str(raised.value)


def test_own_server_gets_neither_the_provider_key_nor_a_proxy(mock_model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{dead_proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        client, model = connect()
        mock_model.says("Hi")
        assert client.chat.completions.create(model, HELLO).choices[0].message.content == "Hi"
    assert mock_model.headers[0]["authorization"] == "Bearer none"


def test_a_critic_stays_on_the_users_server(mock_model, monkeypatch):
    monkeypatch.setenv("XRAYLAB_CRITIC_MODEL", "openai:bigger")
    assert (choose_model(critic=True).model, choose_model(critic=True).base_url) == (
        "openai:bigger",
        f"{mock_model.url}/v1",
    )


def test_ollama_gets_the_image_the_schema_and_a_long_timeout(mock_model, monkeypatch):
    monkeypatch.setenv("XRAYLAB_MODEL", "ollama:qwen3-vl:8b")
    mock_model.says('{"verdict": "plausible", "reason": "Fine."}')
    client, model = connect()
    assert review_overlay(client, model, PICTURE).answer.verdict == "plausible"
    (request,) = mock_model.requests
    assert request["model"] == "qwen3-vl:8b" and request["response_format"]["json_schema"]["strict"]
    assert request["messages"][1]["content"][1]["image_url"]["url"].startswith("data:image/png;base64,")
    assert float(mock_model.headers[0]["x-stainless-read-timeout"]) == 300


def test_a_server_that_ignores_response_format_is_also_asked_in_words(mock_model):
    mock_model.says('```json\n{"verdict": "not plausible", "reason": "Shifted."}\n```')
    assert review_overlay(*connect(), PICTURE).answer.verdict == "not plausible"
    _, asked = mock_model.requests[0]["messages"]
    assert '"enum": ["plausible", "not plausible"]' in asked["content"][-1]["text"]


@pytest.mark.parametrize(
    ("status", "message", "remedy"),
    [
        (401, "bad key", "XRAYLAB_API_KEY"),
        (404, "no model", "/v1"),
        (400, "mock is not a multimodal model", "cannot read images"),
        (400, "too\nlong", "too long"),
    ],
)
def test_server_errors_give_one_line(mock_model, status, message, remedy):
    mock_model.script.append((status, {"error": {"message": message}}))
    with pytest.raises(LLMError, match=remedy):
        review_overlay(*connect(), PICTURE)


@pytest.mark.parametrize(
    "reply", ["implausible", '{"verdict": "implausible", "reason": ""}', '{"verdict": "plaus', None]
)
def test_an_unparseable_reply_is_no_verdict(mock_model, reply):
    mock_model.says(reply)
    assert review_overlay(*connect(), PICTURE).answer is None


@pytest.fixture
def anthropic(mock_model, monkeypatch):
    monkeypatch.setenv("XRAYLAB_MODEL", "anthropic:mock")
    monkeypatch.setenv("XRAYLAB_BASE_URL", mock_model.url)

    def says(*blocks):
        usage = {"input_tokens": 5, "output_tokens": 5}
        mock_model.script += [
            (200, {"role": "assistant", "content": [b], "stop_reason": "end_turn", "usage": usage}) for b in blocks
        ]
        return mock_model.requests

    return says


@pytest.mark.parametrize("automatic", [True, False])
def test_anthropic_keeps_its_system_prompt_and_makes_one_call_at_a_time(anthropic, automatic):
    requests = anthropic(
        {"type": "tool_use", "id": "c", "name": "abs_of", "input": {"x": -4}}, {"type": "text", "text": "4"}
    )

    def abs_of(x: int) -> int:
        """Drop the sign."""
        return abs(x)

    client, model = connect()
    if automatic:
        client.chat.completions.create(
            model, [{"role": "system", "content": "Rules"}, *HELLO], tools=[abs_of], max_turns=3, seed=1
        )
    else:
        assert run_agent(client, model, "Hello", [abs_of], system="Rules").answer == "4"
    assert [request["system"] for request in requests] == ["Rules", "Rules"]
    assert requests[0]["tool_choice"]["disable_parallel_tool_use"]
    assert requests[1]["messages"][-1]["content"][0]["content"] == "4"


def test_anthropic_is_asked_for_json_in_words(anthropic):
    requests = anthropic({"type": "text", "text": '```json\n{"verdict": "not plausible", "reason": "No."}\n```'})
    assert review_overlay(*connect(), PICTURE).answer.verdict == "not plausible"
    asked = requests[0]["messages"][-1]["content"][-1]["text"]
    assert "only JSON" in asked and "not plausible" in asked
    assert requests[0]["messages"][0]["content"][1]["type"] == "image"


def test_the_loop_is_bounded(mock_model):
    mock_model.says(calls=[("halve", '{"number": 1}')])
    trace = run_agent(*connect(), "Go", [halve], max_turns=3)
    assert (trace.outcome, trace.answer, len(mock_model.requests)) == ("out_of_turns", None, 3)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (("halve", '{"number": -1}'), "negative"),
        (("double", "{}"), "double"),
        (("halve", '{"number": "x"}'), "number"),
        (("halve", '{"number": 1, "digit": 0}'), "Unknown argument digit"),
        (("halve", '{"number":'), "Expecting"),
        (("halve", "[1]"), "JSON object"),
        (("halve", ""), "required"),
    ],
)
def test_errors_go_back_to_the_model_and_into_the_trace(mock_model, call, named):
    mock_model.says(calls=[call, ("halve", '{"number": 3}')]).says("Done")
    trace = run_agent(*connect(), "Go", [halve])
    failed, worked = mock_model.requests[1]["messages"][-2:]
    assert failed["content"].startswith("Error: ") and named in failed["content"] and "1.5" in worked["content"]
    assert [step.tokens for step in trace.steps] == [10, 0, 10]
    append_trace(trace, "t.jsonl")
    assert load_traces("t.jsonl") == [trace]


def test_ask_shows_steps_stays_in_its_root_and_keeps_no_key(mock_model, lab, xraylab, monkeypatch):
    monkeypatch.setenv("XRAYLAB_API_KEY", "sk-secret")
    mock_model.says(calls=[("normalize_xray", '{"image_path": "../other.tif"}')])
    status, printed = xraylab("ask", "Normalize it", "--root", lab, "--max-turns", 2)
    assert status == 1 and "outside the data folder" in printed and "Out of turns" in printed
    saved = (lab / "xraylab_out/traces.jsonl").read_text()
    assert json.loads(saved)["outcome"] == "out_of_turns" and "sk-secret" not in saved


def test_the_built_in_models_own_name_never_goes_to_a_server(mock_model, monkeypatch):
    monkeypatch.setenv("XRAYLAB_MODEL", "openai:smolvlm-256m-xraylab")
    assert choose_model().base_url is None
