"""The record of what the proxy changed in a request."""

from dataclasses import dataclass
from enum import StrEnum, auto


class FixCode(StrEnum):
    """The codes in `x-vlm-proxy-fixes`. They are public, and their docstrings become docs/reference/codes.md."""

    TEXT_REPAIRED = auto()
    """A lone surrogate became U+FFFD."""
    ARGUMENTS_REPAIRED = auto()
    """A tool call's cut-off arguments were made valid JSON."""
    PART_NORMALIZED = auto()
    """A part or a data URL was rewritten in the standard form, or as text if it has no such form."""
    FIELD_DROPPED = auto()
    """A field was removed because it is unsafe, the engine rejects it, or the proxy applied it itself."""
    FIELD_RENAMED = auto()
    """A field was sent under the name that this engine and version use."""
    IMAGE_POSITIONED = auto()
    """Images were put where their typed markers were."""
    TOKEN_DEFUSED = auto()
    """Text that would be read as a control token was escaped."""
    PADS_COLLAPSED = auto()
    """A run of pad tokens was cut to one."""
    MEDIA_FETCHED = auto()
    """A URL or a local file was read and sent inline."""
    MEDIA_UNREADABLE = auto()
    """A broken or unreachable attachment outside the last user message was replaced with placeholder text."""
    IMAGE_CONVERTED = auto()
    """An image's format, orientation, transparency, colour, depth or animation was converted, or a video's mirroring,
    pixel shape or edit list was applied."""
    IMAGE_RESIZED = auto()
    """An image was resized for the budget, a cap, a size hint or the model's range of sizes."""
    IMAGE_SLICED = auto()
    """An image whose print the model would see too small was followed by its slices, or a page was read in parts."""
    PAGE_TURNED = auto()
    """A page that was to be transcribed lay on its side or upside down, and was set upright."""
    DETAIL_LOST = auto()
    """The model sees an image's print too small to read. `explain` gives the size and the remedy."""
    IMAGE_EVICTED = auto()
    """An old image or video was replaced with placeholder text."""
    AUDIO_EVICTED = auto()
    """Old audio was replaced with placeholder text."""
    AUDIO_CUT = auto()
    """A recording that is longer than the model hears was sent in parts."""
    FILE_READ = auto()
    """A text or Office file was sent as its text. The pictures in an Office file are left out."""
    FILE_EVICTED = auto()
    """An older file's text was replaced with placeholder text, because the context is full."""
    IMAGE_MOVED = auto()
    """An image was moved from another role to a user turn."""
    IMAGE_EXTRACTED = auto()
    """Base64 in a tool's result became an image part."""
    ENGINE_BUG_AVOIDED = auto()
    """An image was reshaped to avoid a known bug of the engine."""
    PDF_RENDERED = auto()
    """A PDF became page images."""
    PDF_TEXT_SENT = auto()
    """Pages of a PDF were sent as their own text, because the model could not have read all of their images."""
    FONT_MISSING = auto()
    """Text of a PDF was left blank, because its font is neither embedded nor installed."""
    PAGES_SELECTED = auto()
    """Only the pages that the request names were sent."""
    DOCUMENT_SPLIT = auto()
    """The request became one engine call per page."""
    VIDEO_CONVERTED = auto()
    """A video was sent as labelled images, without its sound."""
    VIDEO_SAMPLED = auto()
    """Some of a video's frames were left out."""
    VIDEO_UNBUDGETED = auto()
    """A video file was passed on as it is, because the `video` extra is not installed."""
    ROLE_CHANGED = auto()
    """A message got a role that the template takes, or an empty user turn was added."""
    MESSAGES_MERGED = auto()
    """Neighbouring messages of one role became one message."""
    TOOLS_IN_PROMPT = auto()
    """Tools, calls or their results were written into the messages, because the chat template leaves them out."""
    PARTS_MERGED = auto()
    """A message's text was sent in one piece, with placeholders typed in where the engine needs them."""
    COORDINATES_MAPPED = auto()
    """Pixel coordinates in the history or the reply were mapped to match a resize."""
    COORDINATES_UNMAPPED = auto()
    """Coordinates are as the model wrote them, because its convention is unknown and an image was resized."""
    WRAPPERS_STRIPPED = auto()
    """`--strip-wrappers` removed tags from the reply."""
    DEFAULT_APPLIED = auto()
    """A value from `--defaults` or the model's profile filled a field."""
    LOOP_GUARD_ADDED = auto()
    """The engine's own option against repetition was set, on a call that the proxy cannot watch for loops."""
    MAX_TOKENS_CLAMPED = auto()
    """`max_tokens` was lowered to what is left of the context."""
    STOP_TOKENS_ADDED = auto()
    """The model's stop tokens, or those of `--stop`, were added."""
    STOP_ENFORCED = auto()
    """The proxy watches the reply for a client's stop that the engine may miss."""
    TEMPLATE_INJECTED = auto()
    """The template of `--chat-template`, or a shipped one, was applied."""
    TEMPLATE_SKIPPED = auto()
    """The engine would not take the template of `--chat-template`. The log names the flag."""


@dataclass(frozen=True, slots=True)
class Fix:
    """One change, with its code, its place in the request and the reason. It never quotes the client's text."""

    code: FixCode
    path: str
    detail: str
