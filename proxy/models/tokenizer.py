"""The model's own tokenizer, where its files have one."""

from tokenizers import Tokenizer

from proxy.models.files import ModelFiles


class LocalTokenizer:
    """Counts text without asking the engine, and lists the tokens that were added to the vocabulary."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._tokenizer = tokenizer
        added = tokenizer.get_added_tokens_decoder()
        self.added_ids = {str(token.content): int(i) for i, token in added.items()}
        self.special_tokens = frozenset(str(token.content) for token in added.values() if token.special)

    def encode(self, text: str) -> list[int]:
        # The batch form is the one that releases the GIL.
        return list(self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids)


def load(files: ModelFiles) -> LocalTokenizer | None:
    """Loads `tokenizer.json` only. Other forms need remote code, or load as an empty vocabulary when incomplete."""
    if files.folder is None:
        return None
    try:
        return LocalTokenizer(Tokenizer.from_file(str(files.folder / "tokenizer.json")))
    except Exception:  # The library raises nothing more specific.
        return None
