import pytest

from proxy.models import gguf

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
