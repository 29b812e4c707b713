"""A response that the engine stores is fetched later, maybe through another proxy, and must be filtered all the same.

The proxy keeps no state, so the rules for that travel in the response's own `metadata`. Clients never see them.
"""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from proxy.core.conversation import Json, Route, Size, StoredScale
from proxy.core.json_values import dig
from proxy.engines.base import EngineQuery
from proxy.models.coordinate_forms import Forms
from proxy.reply.channel import ReplyRules
from proxy.reply.coordinates import Scale

RESPONSE_ID = re.compile(r"\w[\w.:-]{0,255}", re.ASCII)  # An id becomes part of a URL of the engine's.
_KEY = "vlm_proxy"


class _Note(BaseModel):
    stops: list[str] = []
    keeps_stop: bool = False
    escaped: list[str] = []
    hidden: list[str] = []
    wrappers: list[str] = []
    scale: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] | None = None
    bare: bool = False

    @property
    def stored_scale(self) -> StoredScale | None:
        return StoredScale(Size(*self.scale[:2]), Size(*self.scale[2:]), self.bare) if self.scale else None


def with_rules(request: Json, rules: ReplyRules) -> Json:
    """The request for the engine. Most need no note: their reply is the client's as it is."""
    scale = rules.scale and (*rules.scale.source, *rules.scale.target)
    bare = rules.scale is not None and rules.scale.forms.bare
    note = _Note(
        stops=rules.enforced_stops,
        keeps_stop=rules.keeps_stop,
        escaped=rules.escaped,
        hidden=rules.hidden_tokens,
        wrappers=rules.wrappers,
        scale=scale,
        bare=bare,
    )
    if request.get("store") is False or not (note.stops or note.escaped or note.hidden or note.wrappers or note.scale):
        return request
    return request | {
        "metadata": {**(request.get("metadata") or {}), _KEY: note.model_dump_json(exclude_defaults=True)}
    }


def take_rules(response: Json, forms: Forms) -> ReplyRules | None:
    """Removes the note from a response, and returns its rules."""
    if (note := _note_in(response)) is None:
        return None
    response["metadata"] = {key: value for key, value in response["metadata"].items() if key != _KEY} or None
    scale = note.stored_scale
    return ReplyRules(
        enforced_stops=list(filter(None, note.stops)),
        keeps_stop=note.keeps_stop,
        escaped=list(filter(None, note.escaped)),
        hidden_tokens=list(filter(None, note.hidden)),
        wrappers=list(filter(None, note.wrappers)),
        scale=Scale(scale.source, scale.target, forms.with_bare(note.bare)) if scale else None,
    )


async def previous_scale(request: Mapping[str, Any], query: EngineQuery) -> StoredScale | None:
    """If the request continues a stored conversation, how its last reply was mapped."""
    previous = request.get("previous_response_id")
    if not previous or not RESPONSE_ID.fullmatch(previous):
        return None
    _, response = await query(f"{Route.RESPONSES}/{previous}")
    note = _note_in(response)
    return note.stored_scale if note else None


def _note_in(response: Any) -> _Note | None:
    try:
        return _Note.model_validate_json(dig(response, "metadata", _KEY) or "")
    except ValidationError:
        return None  # There is none, or the key is the client's own.
