"""Finds where two outcomes differ, and which of those differences a fix explains."""

import math
import re
from dataclasses import dataclass, replace

EXPLAIN_NOTHING = {"stop_tokens_added", "loop_guard_added"}  # nearly every request gets them
# The places that each fix may change. For any other code, a case has to spell the change out as a `PromptEdit`.
EXPLAINED_BY = {
    # The direct call is made with the photo at the size that the proxy reported, so only the file's bytes may differ.
    "image_resized": r"prompts\[\d+\]\.media\[\d+\]",
}
# These fields have a new value in every reply, so only their presence is compared.
UNREPEATABLE = {
    "id",
    "call_id",
    "item_id",
    "previous_response_id",
    "signature",
    "created",
    "created_at",
    "completed_at",
    "timings",
}
ABSENT = "(absent)"
TOLERANCE = 1e-4  # the engine's arithmetic varies with what it has cached and batched
TOKEN_COUNTS = r"prompts\[\d+\]\.tokens|reply\.usage(_at_start)?\.input_tokens"


@dataclass(frozen=True)
class PromptEdit:
    """A change that a fix makes to the prompt on purpose. It explains just that, and the token counts that follow."""

    code: str
    pattern: str
    replacement: str

    def applied_to(self, outcome):
        edited = [each | {"text": re.sub(self.pattern, self.replacement, each["text"])} for each in outcome.prompts]
        return replace(outcome, prompts=edited)


@dataclass(frozen=True)
class Difference:
    """One place at which the outcomes disagree."""

    place: str
    direct: object
    proxied: object

    def __str__(self):
        return f"{self.place}\n    direct:  {_shortened(self.direct)}\n    proxied: {_shortened(self.proxied)}"

    def is_explained_by(self, fixes):
        if ABSENT in (self.direct, self.proxied):
            return False
        return any(re.fullmatch(EXPLAINED_BY[code], self.place) for code in fixes & EXPLAINED_BY.keys())


def unexplained(direct, proxied, declared, edit=None):
    """Returns the differences, but for those of a fix that the case declared and the proxy reported."""
    if direct.status != proxied.status:
        return [Difference("status", f"{direct.status} {direct.error}", f"{proxied.status} {proxied.error}")]
    if edit and edit.code in proxied.fixes - EXPLAIN_NOTHING:
        found = unexplained(edit.applied_to(direct), proxied, declared)
        return [difference for difference in found if not re.fullmatch(TOKEN_COUNTS, difference.place)]
    found = [*_walk("prompts", direct.prompts, proxied.prompts), *_walk("reply", direct.reply, proxied.reply)]
    return [difference for difference in found if not difference.is_explained_by(proxied.fixes & set(declared))]


def _walk(place, direct, proxied):
    if isinstance(direct, dict) and isinstance(proxied, dict):
        for name in sorted(direct.keys() | proxied.keys()):
            yield from _walk(f"{place}.{name}", _field(direct, name), _field(proxied, name))
    elif isinstance(direct, list) and isinstance(proxied, list) and len(direct) == len(proxied):
        for index, pair in enumerate(zip(direct, proxied, strict=True)):
            yield from _walk(f"{place}[{index}]", *pair)
    elif isinstance(direct, float) and isinstance(proxied, float):
        if not math.isclose(direct, proxied, abs_tol=TOLERANCE):
            yield Difference(place, direct, proxied)
    elif place.endswith(".cache_read_input_tokens") and (direct, proxied) == (ABSENT, 0):
        return  # both say that nothing came from the cache
    elif direct != proxied:
        yield Difference(place, direct, proxied)


def _field(fields, name):
    """To a client, a null is the same as a field that is left out."""
    value = fields.get(name)
    if value is None:
        return ABSENT
    if value and name in UNREPEATABLE:
        return "(present)"
    return value


def _shortened(value):
    text = re.sub(r"(<[\w|]+>)\1{3,}", lambda run: f"{run[1]}*{run[0].count(run[1])}", repr(value))
    return text if len(text) <= 700 else f"{text[:350]} ... {text[-350:]}"
