"""Content parts, in every spelling that a client or an engine knows.

Whatever an engine could take for media must be recognised here, or it would get past the other stages.
"""

from typing import Any

from proxy.core.conversation import (
    FileLabel,
    Hints,
    Json,
    Opaque,
    Part,
    Standing,
    Text,
    UninspectedMedia,
    Unreadable,
    Visual,
)
from proxy.core.errors import ErrorCode, ProxyError, too_many_parts
from proxy.core.fixes import Fix, FixCode
from proxy.core.json_values import without
from proxy.formats.schema import SIZE_HINTS, HintFields, malformed, validate
from proxy.media import data_url

# By type, the keys that may hold the content.
_TEXTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal", "thinking": "thinking"}
_IMAGES = {
    "image_url": ("image_url", "url"),
    "input_image": ("image_url",),
    "image": ("image", "source", "url", "image_url"),
}
_FILES = {
    "file": ("file", "url"),
    "input_file": ("file_data", "file_url"),
    "document": ("source",),
    "binary": ("binary", "url"),
}
_VIDEOS = {"video_url": ("video_url", "url"), "video": ("video", "video_url", "url"), "input_video": ("video_url",)}
_SOUNDS = {"audio_url": ("audio_url", "url"), "audio": ("audio", "audio_url", "url")}
_MEDIA = _IMAGES | _FILES | _VIDEOS | _SOUNDS
_REFUSED = (
    *("image_data", "image_pil", "image_embeds", "audio_embeds", "video_embeds", "prompt_embeds"),
    *("time_series", "time_series_url"),
)
_SOURCE_KEYS = ("url", "data", "file_data")
_TYPE_KEYS = ("media_type", "mediaType", "mime_type", "mimeType")
_LABELS = ("type", *_TYPE_KEYS, "filename", "file_id")
_LONGEST_NAME = 255  # characters
_MEDIA_KEYS = {key for keys in _MEDIA.values() for key in keys} | {*_SOURCE_KEYS, *_REFUSED, "input_audio"}
_PLACED = ("image_url", "image", "video_url", "video", "audio_url", "audio", *_REFUSED)  # These keys hold media.
_UNTYPED = (*_PLACED, "input_audio", "text")
_BOTH = "A part holds either text or media. Send them as two"


class PartReader:
    """Reads the content parts of one request, and counts their media against the limit.

    Without `is_chat`, a part is not reported for being spelled unlike the chat route's. With `is_batch`, the media of
    the history count too, since evicting from each conversation would not bound them all together.
    """

    def __init__(
        self, fields: Json, max_media_parts: int, fixes: list[Fix], *, is_chat: bool = True, is_batch: bool = False
    ) -> None:
        self._shared_hints = _shared_hints(fields)
        self._most = max_media_parts
        self._count = 0
        self._fixes = fixes
        self._is_chat = is_chat
        self._is_batch = is_batch

    def dropped(self, path: str, reason: str) -> None:
        self._fixes.append(Fix(FixCode.FIELD_DROPPED, path, reason))

    def rewritten(self, path: str, reason: str) -> None:
        self._fixes.append(Fix(FixCode.PART_NORMALIZED, path, reason))

    def read(self, raw: Any, path: str, standing: Standing) -> Part:
        """A bad part is refused only if it is editable. Otherwise it is kept as `Unreadable`."""
        try:
            return self._part(raw, path, standing)
        except ProxyError as error:
            if standing is Standing.EDITABLE or self._count > self._most:
                raise
            return Unreadable(path, error.message)

    def _part(self, raw: Any, path: str, standing: Standing) -> Part:
        if isinstance(raw, str):
            self._normalized(path)
            return Text(raw)
        if not isinstance(raw, dict):
            raise malformed(path, "Expected an object with a type")
        kind = raw.get("type") or next((key for key in _UNTYPED if raw.get(key) is not None), None)
        if not isinstance(kind, str):
            raise malformed(f"{path}.type", "Expected a string such as 'text' or 'image_url'")
        if kind in _TEXTS:
            return self._text(raw, kind, path)
        return self._media(raw, kind, path, standing) if kind in _MEDIA else self._other(raw, kind, path, standing)

    def listed_image(self, raw: Any, path: str, standing: Standing) -> Part:
        """Reads an entry of a message's `images`: base64 or a URL, or a whole part as some gateways write it."""
        if isinstance(raw, dict):
            self._normalized(path)
            return self.read(raw, path, standing)
        return self.read({"type": "image", "image": raw}, path, standing)

    def _other(self, raw: Json, kind: str, path: str, standing: Standing) -> Opaque:
        if kind in _REFUSED or _holds_media(raw):
            message = "Media in a part of this type cannot be checked. Send it as an image_url part of its own."
            raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message).at(path)
        if not raw.get("type"):
            self._normalized(path)
        return Opaque({**raw, "type": kind}, path, standing)

    def _text(self, raw: Json, kind: str, path: str) -> Text:
        key = _TEXTS[kind]
        if not isinstance(text := raw.get(key), str):
            raise malformed(f"{path}.{key}", "Expected a string")
        if _holds_media(raw):
            raise malformed(path, _BOTH)
        # Datasets give every part every key, as null. Templates ask only whether a key is there.
        extra = without(raw, "type", key, *_PLACED)
        if raw.get("type") != key or len(raw) > len(extra) + 2:
            self._normalized(path)
        return Text(text, key, extra if self._is_chat else {})  # Other routes' annotations mean nothing in chat.

    def _media(self, raw: Json, kind: str, path: str, standing: Standing) -> Part:
        key = next((key for key in (*_MEDIA[kind], "data") if raw.get(key)), _MEDIA[kind][0])
        if raw.get("text"):
            raise malformed(path, _BOTH)
        holder = raw.get(key)
        inner = holder if isinstance(holder, dict) else {"url": holder}
        source_key = next((name for name in _SOURCE_KEYS if inner.get(name)), "url")
        if not inner.get(source_key) and (raw.get("file_id") or inner.get("file_id")):
            message = "The proxy stores no files, so a file_id means nothing to it. Send the data or a URL."
            raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message).at(path)
        if kind == "document" and inner.get("type") == "text" and isinstance(text := inner.get("data"), str):
            self._normalized(path)
            return Text(
                "\n".join(piece for piece in (raw.get("title"), raw.get("context"), text) if isinstance(piece, str))
            )
        source_path = f"{path}.{key}" + (f".{source_key}" if isinstance(holder, dict) else "")
        sources = self._sources(inner.get(source_key), source_path, kind in _VIDEOS, standing)

        beside = without(raw, *_MEDIA_KEYS, *_LABELS, "text")
        options = without(inner, *_SOURCE_KEYS, *_LABELS)
        moved = {name: beside.pop(name) for name in HintFields.model_fields if name in beside}
        is_standard = raw.get("type") == key and key.endswith("_url") and isinstance(holder, dict) and "url" in holder
        if moved or not is_standard or isinstance(inner[source_key], list) or len(raw) > len(beside) + 2:
            self._normalized(path)
        if kind in _SOUNDS:
            return UninspectedMedia(path, "audio_url", sources[0], standing)
        label = _file_label(raw | inner, sources[0]) if kind in _FILES else None
        is_named = label and label.mime and not label.mime.startswith(("application/pdf", "image/"))
        if not self._is_chat and (beside.get("context") or (beside.get("title") and not is_named)):
            self.dropped(path, "a file's context, and the title of an image or a PDF, are not shown to the model")
        options = moved | options
        given = validate(HintFields, self._shared_hints | options, f"{path}.{key}")
        hints = Hints(
            given.detail == "low",
            given.max_dynamic_patch or given.max_patches,
            given.min_pixels,
            given.max_pixels,
            bool(self._shared_hints),
        )
        extra = beside if self._is_chat else {}
        return Visual(path, sources, kind in _VIDEOS, standing, hints, options, extra, file_label=label)

    def _sources(self, value: Any, path: str, is_video: bool, standing: Standing) -> tuple[str, ...]:
        """A data URL may hold a sentinel here (see `exchange/extraction.py`), so only loading may judge its data."""
        if is_video and isinstance(value, str) and data_url.declared_type(value) == "video/jpeg":
            value = data_url.frame_sources(value, self._most)
        sources = value if is_video and isinstance(value, list) else [value]
        if standing is Standing.EDITABLE or self._is_batch:  # The others are evicted before they are loaded.
            self._count += len(sources)
        if (count := max(self._count, len(sources))) > self._most:
            raise too_many_parts(count, self._most)
        if not sources or not all(source and isinstance(source, str) for source in sources):
            expected = "a URL or a data URL or a list of them" if is_video else "a URL or a data URL"
            raise malformed(path, f"Expected {expected}")
        return tuple(sources)

    def _normalized(self, path: str) -> None:
        if self._is_chat:
            self.rewritten(path, "rewritten in the chat route's standard form")


def _file_label(keys: Json, source: str) -> FileLabel:
    def first(*names: str) -> str:
        return next((keys[name] for name in names if keys.get(name) and isinstance(keys[name], str)), "")

    return FileLabel(first("filename", "title")[:_LONGEST_NAME], data_url.header_of(source) or first(*_TYPE_KEYS))


def _shared_hints(fields: Json) -> Json:
    """The size hints in `mm_processor_kwargs` hold for every image."""
    kwargs = fields.get("mm_processor_kwargs") or {}
    nested = kwargs["image"] if isinstance(kwargs.get("image"), dict) else {}
    hints = {key: source[key] for source in (kwargs, nested) for key in SIZE_HINTS if key in source}
    if hints:
        validate(HintFields, hints, "mm_processor_kwargs")
    return hints


def is_known_part(kind: str) -> bool:
    """Whether a part of this type is text or media, be it media that is refused."""
    return kind in _TEXTS or kind in _MEDIA or kind in _REFUSED or kind == "input_audio"


def _holds_media(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("type") in _PLACED or any(map(value.get, _PLACED)) or any(map(_holds_media, value.values()))
    return isinstance(value, list) and any(map(_holds_media, value))
