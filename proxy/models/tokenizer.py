"""The model's own tokenizer, where its files have one."""

import threading
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from blake3 import blake3
from tokenizers import Tokenizer

from proxy.models.files import ModelFiles

_loading = threading.Lock()
_by_digest: WeakValueDictionary[bytes, "LocalTokenizer"] = WeakValueDictionary()
# This keeps each source's tokenizer alive during a reload, while no replica uses it.
_latest: dict[Hashable, "LocalTokenizer"] = {}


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
    path = files.folder / "tokenizer.json"
    try:
        content = path.read_bytes()
        return shared(path, content, lambda: LocalTokenizer(Tokenizer.from_buffer(content)))
    except Exception:  # The library raises nothing more specific.
        return None


def shared(source: Hashable, content: bytes, build: Callable[[], LocalTokenizer]) -> LocalTokenizer:
    """Returns the process's one tokenizer for this content, and builds it if there is none.

    A large tokenizer takes a hundred megabytes. Building it holds the GIL, which stops every stream for half a second.
    """
    digest = blake3(content).digest()
    with _loading:
        _latest[source] = _by_digest[digest] = _by_digest.get(digest) or build()
        return _latest[source]
