"""What the library returns and raises."""

import copy
import json
from dataclasses import dataclass, field
from typing import Any

from proxy.core import inline_files
from proxy.reply.channel import Channel, Kind, ReplyRules
from proxy.reply.choices import ReplyFilter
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

    def filter_text(self, text: str) -> str:
        """The model's answer without its end of turn, with escaped tokens restored and coordinates mapped."""
        return Channel(self._rules, Kind.ANSWER).feed(text, last=True)

    def filter_completion(self, completion: dict[str, Any]) -> dict[str, Any]:
        """The same for a whole chat completion, its reasoning and tool calls included. It returns a new one."""
        filtered = copy.deepcopy(completion)
        ReplyFilter(self._rules).apply(filtered, whole=True)
        return filtered


def result_of(call: EngineCall) -> Result:
    rules = call.plan.reply_rules
    fixes = filter(None, [*call.fixes, call.reply_fix(is_mapped=rules.scale is not None)])
    request = json.loads(b"".join(inline_files.pieces(inline_files.to_json_segments(call.body))))
    return Result(request, [Fix(fix.code.value, fix.path, fix.detail) for fix in fixes], rules)
