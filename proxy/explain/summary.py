"""The opening of a report: what the model gets that differs from what the client sent, and why, in a few sentences."""

from collections import Counter

from proxy.core.fixes import Fix, FixCode
from proxy.explain.reasons import REASONS
from proxy.sanitize.plan import Plan

# These fixes change what the model sees or may write. Each has its words for one part and for several.
_HEADLINES = {
    FixCode.DETAIL_LOST: ("image may be unreadable", "images may be unreadable"),
    FixCode.DOCUMENT_SPLIT: ("request is split, and this is its first call", "requests are split"),
    FixCode.FONT_MISSING: ("page loses text", "pages lose text"),
    FixCode.IMAGE_EVICTED: ("older image is left out", "older images are left out"),
    FixCode.AUDIO_EVICTED: ("older recording is left out", "older recordings are left out"),
    FixCode.FILE_EVICTED: ("older file is left out", "older files are left out"),
    FixCode.AUDIO_CUT: ("recording is cut into parts", "recordings are cut into parts"),
    FixCode.PDF_TEXT_SENT: ("PDF is sent as text", "PDFs are sent as text"),
    FixCode.FILE_READ: ("file is sent as text", "files are sent as text"),
    FixCode.IMAGE_EXTRACTED: ("image is taken from a tool's text", "images are taken from a tool's text"),
    FixCode.MEDIA_UNREADABLE: ("attachment cannot be read", "attachments cannot be read"),
    FixCode.PAGES_SELECTED: ("document is sent in part", "documents are sent in part"),
    FixCode.VIDEO_CONVERTED: ("video is converted", "videos are converted"),
    FixCode.VIDEO_SAMPLED: ("video loses frames", "videos lose frames"),
    FixCode.IMAGE_SLICED: ("image is cut into slices", "images are cut into slices"),
    FixCode.IMAGE_RESIZED: ("image is resized", "images are resized"),
    FixCode.MAX_TOKENS_CLAMPED: ("limit on the answer is lowered", "limits on the answer are lowered"),
    FixCode.FIELD_DROPPED: ("field is dropped", "fields are dropped"),
}


def reason_for(plan: Plan, fix: Fix) -> str:
    """A new size has the causes that the stages gave for it. Any other fix has the reason of its kind."""
    causes = plan.resize_causes.get(fix.path) if fix.code is FixCode.IMAGE_RESIZED else None
    return " ".join(dict.fromkeys(causes)) if causes else REASONS[fix.code]


def summarize(plan: Plan) -> list[str]:
    """Returns one entry for each kind of change and its cause, the gravest first."""
    entries = []
    for code, (one, several) in _HEADLINES.items():
        causes = Counter(_cause(plan, fix) for fix in plan.fixes if fix.code is code)
        entries += [f"{count} {one if count == 1 else several}. {cause}" for cause, count in causes.items()]
    return entries


def _cause(plan: Plan, fix: Fix) -> str:
    if fix.code in (FixCode.IMAGE_RESIZED, FixCode.IMAGE_SLICED):
        return reason_for(plan, fix)
    if fix.code in (FixCode.MAX_TOKENS_CLAMPED, FixCode.FIELD_DROPPED) and "[" not in fix.path:
        return f"{fix.path}: {fix.detail}."  # Those of messages and parts are counted instead, as there can be many.
    return fix.detail[0].upper() + fix.detail[1:].rstrip(".") + "."
