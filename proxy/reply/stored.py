"""A response that the engine stores is fetched later, maybe through another proxy, and must be filtered all the same.

The proxy keeps no state, so the rules for that travel in a note in the response's `metadata`. Clients never see it.
"""

import re
from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from proxy.core.conversation import Json, Size, StoredScale
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.json_values import dig
from proxy.models.coordinate_forms import Forms
from proxy.reply.channel import ReplyRules
from proxy.reply.coordinates import CoordinateRules, Scale

RESPONSE_ID = re.compile(r"\w[\w.:-]{0,255}", re.ASCII)  # An id becomes part of a URL of the engine's.
_KEY = "vlm_proxy"


class Note(BaseModel):
    """Whose a response is, and how it is filtered."""

    owner: str = ""
    stops: list[str] = []
    keeps_stop: bool = False
    escaped: list[str] = []
    hidden: list[str] = []
    wrappers: list[str] = []
    scale: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] | None = None
    is_declared: bool = False
    is_unclear: bool = False  # The model's forms alone do not settle its coordinates.

    @property
    def stored_scale(self) -> StoredScale | None:
        if not self.scale or self.scale[:2] == self.scale[2:]:
            return None
        return StoredScale(Size(*self.scale[:2]), Size(*self.scale[2:]), self.is_unclear)

    @property
    def reply_rules(self) -> ReplyRules:
        return ReplyRules(
            enforced_stops=list(filter(None, self.stops)),
            keeps_stop=self.keeps_stop,
            escaped=list(filter(None, self.escaped)),
            hidden_tokens=list(filter(None, self.hidden)),
            wrappers=list(filter(None, self.wrappers)),
        )

    def coordinate_rules(self, forms: Forms) -> CoordinateRules | None:
        if not (stored := self.stored_scale):
            return None
        scales = (Scale(stored.source, stored.target),)
        is_declared = self.is_declared and not self.is_unclear
        return CoordinateRules(scales, scales, forms, is_declared=is_declared, forms_need_a_look=self.is_unclear)


def with_note(request: Json, rules: ReplyRules, coordinates: CoordinateRules | None, owner: str) -> Json:
    """Returns the request for the engine. Without keys, most need no note: their reply is the client's as it is."""
    note = Note(
        owner=owner,
        stops=rules.enforced_stops,
        keeps_stop=rules.keeps_stop and bool(rules.enforced_stops),
        escaped=rules.escaped,
        hidden=rules.hidden_tokens,
        wrappers=rules.wrappers,
    )
    if coordinates:
        note.scale, note.is_declared = (*coordinates.scale.source, *coordinates.scale.target), coordinates.is_declared
        needs_more = coordinates.forms_need_a_look and not coordinates.is_declared
        note.is_unclear = needs_more or len(coordinates.scales) > 1 or coordinates.is_sizing_known is False
    if request.get("store") is False or note == Note():
        return request
    if dig(request, "metadata", _KEY) is not None:
        problem = f"The proxy keeps its own note under metadata.{_KEY}. Choose another key."
        raise ProxyError(ErrorCode.INVALID_REQUEST, problem, "metadata")
    metadata = {**(request.get("metadata") or {}), _KEY: note.model_dump_json(exclude_defaults=True)}
    return request | {"metadata": metadata}


def note_in(response: Any) -> Note:
    return _parsed_note(response) or Note()


def remove_note(response: Json) -> None:
    if _parsed_note(response):
        response["metadata"] = {key: value for key, value in response["metadata"].items() if key != _KEY} or None


def _parsed_note(response: Any) -> Note | None:
    try:
        return Note.model_validate_json(dig(response, "metadata", _KEY) or "")
    except ValidationError:
        return None  # There is none, or the key is the client's own.
