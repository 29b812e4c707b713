"""Finds where two outcomes differ, and fails on what no edit explains."""

import math
import re
from dataclasses import dataclass, replace

import pytest

from tests.support.requests import USUAL_FIXES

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
CONTEXT_SHOWN = 100  # characters before the first one that differs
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
        direct, proxied = _shortened(self.direct), _shortened(self.proxied)
        first = next((at for at, letter in enumerate(direct) if letter != proxied[at : at + 1]), len(direct))
        start = max(0, first - CONTEXT_SHOWN)
        shown = slice(start, start + 4 * CONTEXT_SHOWN)
        return f"{self.place}\n    direct:  {direct[shown]}\n    proxied: {proxied[shown]}"


def unexplained(direct, proxied, edit=None):
    """Returns the differences, but for an edit that the case spelled out and the proxy reported."""
    if direct.status != proxied.status:
        return [Difference("status", f"{direct.status} {direct.error}", f"{proxied.status} {proxied.error}")]
    if edit and edit.code in proxied.fixes - USUAL_FIXES:
        found = unexplained(edit.applied_to(direct), proxied)
        return [difference for difference in found if not re.fullmatch(TOKEN_COUNTS, difference.place)]
    return [*_walk("prompts", direct.prompts, proxied.prompts), *_walk("reply", direct.reply, proxied.reply)]


def fail_on(differences, proxied):
    if differences:
        lines = [f"The proxy reported {sorted(proxied.fixes)}, which does not explain:", *map(str, differences)]
        pytest.fail("\n".join(lines), pytrace=False)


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
    """To a client, a null is the same as a field that is left out. So is reasoning without any text."""
    value = fields.get(name)
    if value is None or (value == "" and name in ("reasoning", "reasoning_content")):
        return ABSENT
    if value and name in UNREPEATABLE:
        return "(present)"
    return value


def _shortened(value):
    return re.sub(r"(<[\w|]+>)\1{3,}", lambda run: f"{run[1]}*{run[0].count(run[1])}", repr(value))
