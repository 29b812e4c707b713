"""The model's own tokenizer, where its files have one."""

from tokenizers import Tokenizer

from proxy.models.files import ModelFiles


class LocalTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._tokenizer = tokenizer
        self.added_ids = {str(token.content): int(i) for i, token in tokenizer.get_added_tokens_decoder().items()}

    def encode(self, text: str) -> list[int]:
        # The batch form is the one that releases the GIL.
        return list(self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids)


def load(files: ModelFiles) -> LocalTokenizer | None:
    """Only from `tokenizer.json`: other forms need remote code, or load as an empty vocabulary when incomplete."""
    if files.folder is None:
        return None
    try:
        return LocalTokenizer(Tokenizer.from_file(str(files.folder / "tokenizer.json")))
    except Exception:  # the library raises nothing more specific
        return None
