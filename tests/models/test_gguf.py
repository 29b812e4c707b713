import pytest

from proxy.models import gguf, profile

TOKENS = ["<|end|>", "<think>", "a", "1", ".", "Ċ", "Ġ", "Ġa", "11", ".Ċ"]
METADATA = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.tokens": TOKENS,
    "tokenizer.ggml.token_type": [3, 4, *[1] * 8],
    "tokenizer.ggml.merges": ["Ġ a", "1 1", ". Ċ", "not there"],
    "tokenizer.ggml.eos_token_id": 0,
    "tokenizer.ggml.bos_token_id": 99,
}


@pytest.mark.parametrize(("family", "ending"), [("qwen2", [".Ċ"]), ("smollm", [".", "Ċ"])])
def test_text_is_split_as_its_family_splits_it(family, ending):
    tokenizer = gguf.tokenizer_of(METADATA | {"tokenizer.ggml.pre": family})
    tokens = [TOKENS[number] for number in tokenizer.encode("<think>a a11.\n<|end|>")]
    assert tokens == ["<think>", "a", "Ġa", "1", "1", *ending, "<|end|>"]


def test_an_unknown_family_has_special_tokens_but_no_tokenizer():
    assert gguf.tokenizer_of(METADATA | {"tokenizer.ggml.pre": "novel"}) is None
    files = gguf.files_of(METADATA)
    assert files.named_tokens == {"eos_token": "<|end|>"}
    assert (files.added_tokens, files.special_tokens) == ({"<|end|>": 0, "<think>": 1}, {"<|end|>"})


@pytest.mark.parametrize(
    ("architecture", "projector", "family"),
    [
        ("qwen2vl", "qwen2.5vl_merger", "qwen2.5-vl"),
        ("qwen2vl", "qwen2vl_merger", "qwen2-vl"),
        ("qwen2vl", None, "generic"),
        ("qwen25vl", None, "qwen2.5-vl"),
        ("gemma3", "qwen2vl_merger", "gemma3"),
    ],
)
def test_the_projector_tells_the_family_where_the_architecture_does_not(architecture, projector, family):
    names = gguf.family_names({"general.architecture": architecture}, {"clip.projector_type": projector})
    assert profile.choose(gguf.files_of({}), ["my-model:7b", *names], None, {})[0].name == family
