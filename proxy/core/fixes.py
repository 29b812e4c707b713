"""The record of what the proxy changed in a request."""

from dataclasses import dataclass
from enum import StrEnum, auto


class FixCode(StrEnum):
    """The codes in `x-vlm-proxy-fixes`. Public: see docs/codes.md."""

    TEXT_REPAIRED = auto()
    ARGUMENTS_REPAIRED = auto()
    PART_NORMALIZED = auto()
    FIELD_DROPPED = auto()
    FIELD_RENAMED = auto()
    IMAGE_POSITIONED = auto()
    TOKEN_DEFUSED = auto()
    PADS_COLLAPSED = auto()
    MEDIA_FETCHED = auto()
    MEDIA_UNREADABLE = auto()
    IMAGE_CONVERTED = auto()
    IMAGE_RESIZED = auto()
    IMAGE_SLICED = auto()
    DETAIL_LOST = auto()
    IMAGE_EVICTED = auto()
    AUDIO_EVICTED = auto()
    IMAGE_MOVED = auto()
    IMAGE_EXTRACTED = auto()
    ENGINE_BUG_AVOIDED = auto()
    PDF_RENDERED = auto()
    FONT_MISSING = auto()
    PAGES_SELECTED = auto()
    DOCUMENT_SPLIT = auto()
    VIDEO_CONVERTED = auto()
    VIDEO_SAMPLED = auto()
    VIDEO_UNBUDGETED = auto()
    ROLE_CHANGED = auto()
    MESSAGES_MERGED = auto()
    PARTS_MERGED = auto()
    COORDINATES_MAPPED = auto()
    COORDINATES_UNMAPPED = auto()
    WRAPPERS_STRIPPED = auto()
    DEFAULT_APPLIED = auto()
    LOOP_GUARD_ADDED = auto()
    MAX_TOKENS_CLAMPED = auto()
    STOP_TOKENS_ADDED = auto()
    STOP_ENFORCED = auto()
    TEMPLATE_INJECTED = auto()
    TEMPLATE_SKIPPED = auto()


@dataclass(frozen=True, slots=True)
class Fix:
    """One change, with its code, its place in the request and the reason. It never quotes the client's text."""

    code: FixCode
    path: str
    detail: str
