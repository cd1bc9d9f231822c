"""What the adapter is trained on must be what the server will show it, and let it say."""

from random import Random

import llguidance
import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from tokenizers import Tokenizer
from transformers import LlamaConfig, LlamaModel

from helpers.agents.builtin.files import base_model_folder
from helpers.agents.builtin.grammar import reply_grammar
from helpers.agents.builtin.prompt import CALL, CHECK, END, render
from training.examples.free_talk import COURSE_TOOLS, free_examples
from training.examples.tool_talk import conditional, tool_example
from training.examples.wording import check_line
from training.packing import BATCH_TOKENS, Encoded, pack, run_tree
from training.quick_lora import QuickLora
from training.score_model import load_cases
from training.train_adapter import branches

WRITTEN = [example for kit in free_examples(Random(0)) for example in kit]


def test_no_scored_request_is_trained_on():
    names = ("tool_use", "unseen_tools", "restraint")
    cases = [case for name in names for split in ("dev", "test") for case in load_cases(name, split)]
    trained = {m["content"].lower() for example in WRITTEN for m in example.messages if m["role"] == "user"}
    assert len(trained) > 5_000 and not trained & {case["request"].lower() for case in cases}


def test_the_unseen_tools_are_not_trained_on():
    rng = Random(0)
    examples = WRITTEN + [tool_example(rng) for _ in range(1_000)]
    trained = {tool["name"] for example in examples for tool in example.tools}
    dev, test = ({name for case in load_cases("unseen_tools", s) for name in case["tools"]} for s in ("dev", "test"))
    assert len(test) > 20 and trained & test == dev & test == set(COURSE_TOOLS)


def test_the_grammar_allows_the_replies_that_are_taught():
    rng, tokenizer = Random(0), Tokenizer.from_file(str(base_model_folder() / "tokenizer.json"))
    vocabulary = llguidance.LLTokenizer(tokenizer.to_str(), eos_token=tokenizer.token_to_id(END))
    examples = rng.sample(WRITTEN, 60) + [tool_example(rng, conditional) for _ in range(20)]
    replies = []
    for example in (branch for whole in examples for branch in branches(whole)):
        taught = "".join(piece.text for piece in render(example.messages, example.tools) if piece.reply_to_learn)
        for reply in taught.split(END)[:-1]:
            matcher = llguidance.LLMatcher(vocabulary, reply_grammar(example.tools, False, None))
            assert matcher.consume_tokens(tokenizer.encode(reply, add_special_tokens=False).ids), reply
            assert matcher.is_accepting(), reply
            replies.append(reply)
    assert any(CHECK in reply and CALL in reply for reply in replies) and any("null" in reply for reply in replies)


@pytest.mark.parametrize(
    ("condition", "ending"),
    [
        (("over", 200, 137), "less. No."),
        (("over", 0.3, 0.3), "the same. No."),
        (("at most", 5, 5), "the same. Yes."),
        (("is not", "OK", "REVIEW"), "different. Yes."),
    ],
)
def test_checks_are_right(condition, ending):
    assert check_line(*condition).endswith(ending)


def test_packed_conversations_are_read_as_if_each_were_alone():
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 32, "num_attention_heads": 6, "num_key_value_heads": 2}
    model = LlamaModel(LlamaConfig(vocab_size=50, num_hidden_layers=2, initializer_range=0.3, **sizes))
    shared, *ends = torch.randint(50, (4, 150)).tolist()
    texts = [shared + ends[0], shared + ends[1], ends[2]]
    (tree,) = pack(Encoded(tokens, [0.0] * (len(tokens) - 1) + [1.0]) for tokens in texts)
    assert len(tree.tokens) < 4 * 150
    padded = torch.tensor(tree.tokens + [0] * (BATCH_TOKENS - len(tree.tokens)))
    packed = run_tree(model, model.embed_tokens(padded), tree.ancestry())
    for tokens, (node, target) in zip(texts, tree.targets, strict=True):
        assert target == tokens[-1]
        assert torch.allclose(packed[node], model(torch.tensor([tokens[:-1]])).last_hidden_state[0, -1], atol=1e-3)


def test_two_pictures_share_no_tokens():
    (tree,) = pack(Encoded([1, 2, 3], [0, 0, 1], torch.full((1,), level)) for level in (0, 1))
    assert tree.tokens == [1, 2, 1, 2] and len(tree.features) == 2


def test_the_quick_layer_has_the_gradients_of_pefts():
    torch.manual_seed(0)
    layer = torch.nn.Sequential(torch.nn.Linear(64, 32, bias=False))
    inject_adapter_in_model(LoraConfig(r=4, lora_alpha=4, target_modules=["0"], init_lora_weights=False), layer)
    x, gradient = torch.randn(24, 64, requires_grad=True), torch.randn(24, 32)
    inputs = [x, *(p for p in layer.parameters() if p.requires_grad)]
    exact, quick = (torch.autograd.grad(form(x), inputs, gradient) for form in (layer, QuickLora(layer[0])))
    assert len(exact) == 3 and all((a - b).norm() < 0.02 * a.norm() for a, b in zip(exact, quick, strict=True))
