"""A model's config, processor and tokenizer files, from a folder or the hub. Any of them may be missing."""

import json
import re
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from proxy.core.conversation import Json

HUB_TIMEOUT = 20.0  # seconds
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_IMAGE_SETTINGS = ("config.json", "preprocessor_config.json", "processor_config.json")
_DOCUMENTS = (*_IMAGE_SETTINGS, "tokenizer_config.json", "added_tokens.json", "chat_template.json")
_WANTED = [*_DOCUMENTS, "chat_template.jinja", "tokenizer.json"]


@dataclass(frozen=True)
class ModelFiles:
    """The small files of a model that could be read. `problems` says what went wrong with the others."""

    folder: Path | None = None
    documents: dict[str, Json] = field(default_factory=dict)
    jinja: str | None = None
    problems: tuple[str, ...] = ()
    special_in_tokenizer: frozenset[str] = frozenset()

    @property
    def config(self) -> Json:
        return self.documents.get("config.json", {})

    @property
    def backbone(self) -> str | None:
        return self._language_config.get("model_type")

    @property
    def vision_type(self) -> str | None:
        vision = self.config.get("vision_config")
        return vision.get("model_type") if isinstance(vision, dict) else None

    @property
    def context_length(self) -> int | None:
        length = self._language_config.get("max_position_embeddings") or self.config.get("max_position_embeddings")
        return length if isinstance(length, int) else None

    @property
    def image_settings(self) -> list[tuple[str, Json]]:
        """The files that can state the geometry, the most specific last."""
        settings = [(name, self.documents[name]) for name in _IMAGE_SETTINGS if name in self.documents]
        nested = self.documents.get("processor_config.json", {}).get("image_processor")
        return [*settings, ("processor_config.json", nested)] if isinstance(nested, dict) else settings

    @property
    def chat_template(self) -> str | None:
        template = self.jinja or self.documents.get("chat_template.json", {}).get("chat_template")
        template = template or self._tokenizer_config.get("chat_template")
        if isinstance(template, list):
            template = next((entry["template"] for entry in template if entry.get("name") == "default"), None)
        return template if isinstance(template, str) else None

    @property
    def named_tokens(self) -> dict[str, str]:
        """`bos_token`, `eos_token` and the like, which templates use."""
        values = {key: value for key, value in self._tokenizer_config.items() if key.endswith("_token")}
        values = {key: value.get("content") if isinstance(value, dict) else value for key, value in values.items()}
        return {key: value for key, value in values.items() if isinstance(value, str)}

    @property
    def added_tokens(self) -> dict[str, int]:
        listed = self._tokenizer_config.get("added_tokens_decoder") or {}
        return self.documents.get("added_tokens.json", {}) | {token["content"]: int(i) for i, token in listed.items()}

    @property
    def special_tokens(self) -> set[str]:
        """The added tokens that are marked as not being text."""
        listed = self._tokenizer_config.get("added_tokens_decoder") or {}
        marked = {token["content"] for token in listed.values() if token.get("special")}
        return marked | self.special_in_tokenizer | set(self.named_tokens.values())

    def with_tokens(self, added: dict[str, int], special: frozenset[str]) -> Self:
        """These files, with the tokens that the tokenizer itself lists."""
        documents = self.documents | {"added_tokens.json": self.added_tokens | added}
        return replace(self, documents=documents, special_in_tokenizer=special)

    @property
    def _tokenizer_config(self) -> Json:
        return self.documents.get("tokenizer_config.json", {})

    @property
    def _language_config(self) -> Json:
        nested = (self.config.get(key) for key in ("llm_config", "text_config", "language_config"))
        return next((config for config in nested if isinstance(config, dict)), {})


def is_source(source: str) -> bool:
    return Path(source).expanduser().is_dir() or bool(_HUB_ID.fullmatch(source))


def read(source: str) -> ModelFiles:
    """Never fails: what goes wrong is listed in `problems`. Blocks for at most `HUB_TIMEOUT` on the hub."""
    if not is_source(source):
        return ModelFiles(problems=(f"{source} is neither a folder here nor a hub id",))
    folder = Path(source).expanduser()
    if not folder.is_dir():
        try:
            folder = _from_hub(source)
        except Exception as error:  # The hub's client raises a dozen kinds, and all mean the same to us.
            return ModelFiles(problems=(f"{source} could not be had from the hub ({type(error).__name__})",))
    contents: dict[str, Any] = {}
    problems = []
    for name in (*_DOCUMENTS, "chat_template.jinja"):
        try:
            text = (folder / name).read_text(encoding="utf-8-sig")
            contents[name] = dict(json.loads(text)) if name in _DOCUMENTS else text
        except FileNotFoundError:
            continue
        except (OSError, ValueError, TypeError) as error:
            problems.append(f"{folder / name} is unreadable ({error})")
    if not contents:
        problems.append(f"{source} holds no model files")
    jinja = contents.pop("chat_template.jinja", None)
    return ModelFiles(folder, contents, jinja, tuple(problems))


def _from_hub(repository: str) -> Path:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(repository, "config.json")
    if not isinstance(config, str):
        return _download(repository, None)
    # What the engine has cached is what it serves, even if the hub has moved on since.
    cached = Path(config).parent
    if not all(
        any(cached.glob(name)) for name in ("tokenizer.json", "tokenizer_config.json", "*processor_config.json")
    ):
        # Another worker may be halfway through the download, or the model may have no such files.
        with suppress(Exception):
            return _download(repository, cached.name)
    return cached


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    result: Future[Any] = Future()

    def download() -> None:
        try:
            result.set_result(snapshot_download(repository, revision=revision, allow_patterns=_WANTED))
        except Exception as error:
            result.set_exception(error)

    # The thread is a daemon, since the client's own timeouts and retries can add up to minutes behind a firewall.
    threading.Thread(target=download, daemon=True).start()
    return Path(result.result(HUB_TIMEOUT))
