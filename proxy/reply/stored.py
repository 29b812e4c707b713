"""A response that the engine stores is fetched later, maybe through another proxy, and must be filtered all the same.

The proxy keeps no state, so the rules for that travel in the response's own `metadata`. Clients never see them.
"""

from pydantic import BaseModel, PositiveInt, ValidationError

from proxy.conversation import Json, Size
from proxy.coordinates import Scale
from proxy.reply.channel import Rules

_KEY = "vlm_proxy"


class _Note(BaseModel):
    stops: list[str] = []
    keeps_stop: bool = False
    defused: list[str] = []
    scale: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] | None = None


def with_rules(request: Json, rules: Rules) -> Json:
    """The request for the engine. Most need no note: their reply is the client's as it is."""
    scale = rules.scale and (*rules.scale.source, *rules.scale.target)
    note = _Note(stops=rules.enforced_stops, keeps_stop=rules.keeps_stop, defused=rules.defused, scale=scale)
    if request.get("store") is False or not (note.stops or note.defused or note.scale):
        return request
    return request | {
        "metadata": {**(request.get("metadata") or {}), _KEY: note.model_dump_json(exclude_defaults=True)}
    }


def take_rules(response: Json) -> Rules | None:
    """Removes the note from a response, and returns its rules."""
    metadata = response.get("metadata")
    if not isinstance(metadata, dict) or _KEY not in metadata:
        return None
    try:
        note = _Note.model_validate_json(metadata[_KEY])
    except ValidationError:
        return None  # It is the client's own.
    response["metadata"] = {key: value for key, value in metadata.items() if key != _KEY} or None
    return Rules(
        enforced_stops=list(filter(None, note.stops)),
        keeps_stop=note.keeps_stop,
        defused=list(filter(None, note.defused)),
        scale=note.scale and Scale(Size(*note.scale[:2]), Size(*note.scale[2:])),
    )
