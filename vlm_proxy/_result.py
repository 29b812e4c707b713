"""What the library returns and raises."""

import copy
import json
from dataclasses import dataclass, field
from typing import Any

from proxy.core import inline_files
from proxy.core.fixes import FixCode
from proxy.reply.channel import Channel, Kind, ReplyRules
from proxy.reply.choices import ReplyFilter
from proxy.reply.coordinates import CoordinateRules
from proxy.reply.mapping import ReplyMapper
from proxy.sanitize.engine_call import EngineCall


class SanitizeError(Exception):
    """A request was refused. `code` is the proxy's error code, and `param` is the path of the part at fault."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(code, message, param)
        self.code = code
        self.message = message
        self.param = param

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


@dataclass(frozen=True)
class Fix:
    """One change: the proxy's fix code, its place in the request, and what was done."""

    code: str
    param: str
    detail: str


@dataclass(frozen=True)
class Result:
    """A request that is safe for the engine, the changes that made it so, and the filters for its reply."""

    request: dict[str, Any] = field(repr=False)
    fixes: list[Fix]
    _rules: ReplyRules = field(repr=False)
    _coordinates: CoordinateRules | None = field(repr=False)

    def filter_text(self, text: str) -> str:
        """The model's answer without its end of turn, with escaped tokens restored and coordinates mapped.

        Raises a `SanitizeError` if it has numbers that only a second look could settle.
        """
        message = {"content": Channel(self._rules, Kind.ANSWER).feed(text, last=True)}
        self._map_coordinates({"choices": [{"message": message}]})
        return message["content"]

    def filter_completion(self, completion: dict[str, Any]) -> dict[str, Any]:
        """The same for a whole chat completion, its reasoning and tool calls included. It returns a new one."""
        filtered = copy.deepcopy(completion)
        ReplyFilter(self._rules).apply(filtered, whole=True)
        self._map_coordinates(filtered)
        return filtered

    def _map_coordinates(self, completion: dict[str, Any]) -> None:
        if self._coordinates:
            mapper = ReplyMapper(self._coordinates)
            mapper.add(completion)
            if not list(mapper.ready()):
                error = self._coordinates.ambiguity()
                raise SanitizeError(error.code.value, error.message, error.param)


def result_of(call: EngineCall) -> Result:
    fixes, coordinates = [Fix(fix.code.value, fix.path, fix.detail) for fix in call.fixes], call.plan.coordinates
    if coordinates:  # The result is made before there is a reply, so this says what its filters will do.
        sizes = f"{coordinates.scale.source}->{coordinates.scale.target}"
        fixes.append(Fix(FixCode.COORDINATES_MAPPED.value, coordinates.path, sizes))
    request = json.loads(b"".join(inline_files.pieces(inline_files.to_json_segments(call.body))))
    return Result(request, fixes, call.plan.reply_rules, coordinates)
