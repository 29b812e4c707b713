"""Holds calls back from an engine whose slots share one context, until there is room for them.

Such an engine checks each prompt against the whole context, and then starts it whatever the other slots hold. If they
overflow it together, all of their calls fail, and the engine dies if it was reading an image.
"""

import asyncio
from dataclasses import dataclass, field

from pydantic_core import to_json

from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.prediction import Prediction

UNLIMITED_ANSWER_TOKENS = 4096  # An answer without `max_tokens` is reckoned at this, or calls would all go one by one.
ABORT_SECONDS = 2.0  # The engine looks once a second whether the client of a call has left.


@dataclass(frozen=True)
class Share:
    """What one call may take of a model's context, in tokens."""

    model: str
    tokens: int
    context: int


def share_of(call: EngineCall) -> Share | None:
    """Returns None if the call need not wait for others."""
    plan, model = call.plan, call.plan.model
    context, choice = plan.limits.context, plan.settings.slot_context
    is_shared = model.shares_context if choice == "auto" else choice == "shared"
    if not (is_shared and context and plan.generates):
        return None
    if plan.has_unpriced_parts or (plan.visuals and not (model.knows_cost or model.measured)):
        return Share(model.name, context, context)
    prediction = Prediction.of(plan)
    text = len(to_json(plan.fields.get("prompt"))) if plan.is_raw_prompt else prediction.most_text
    answers = plan.reply_rules.choices * (plan.max_tokens or UNLIMITED_ANSWER_TOKENS)
    return Share(model.name, min(prediction.image_tokens + text + answers, context), context)


@dataclass
class SharedContext:
    """The room in one model's context. Calls get it in the order in which they ask."""

    _held: dict[object, int] = field(default_factory=dict)
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _has_shrunk: asyncio.Event = field(default_factory=asyncio.Event)

    async def enter(self, call: object, share: Share) -> None:
        async with self._turn:
            while sum(self._held.values()) + share.tokens > share.context:
                self._has_shrunk.clear()
                await self._has_shrunk.wait()
            self._held[call] = share.tokens

    def leave(self, call: object) -> None:
        """The engine has finished the call. It does no harm to say so twice."""
        self._held.pop(call, None)
        self._has_shrunk.set()

    def abort(self, call: object) -> None:
        """The call's connection is closed. If it was unfinished, its room is free once the engine has noticed."""
        if call in self._held:
            asyncio.get_running_loop().call_later(ABORT_SECONDS, self.leave, call)
