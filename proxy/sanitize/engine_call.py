"""An `EngineCall` is the result of sanitizing a request."""

from dataclasses import dataclass
from functools import cached_property

from proxy.core.conversation import Json, Route, Size, is_sound, media_in
from proxy.core.fixes import Fix
from proxy.discovery.limits import Limits
from proxy.engines.capabilities import Prefill
from proxy.reply.channel import ReplyRules
from proxy.reply.coordinates import CoordinateRules
from proxy.sanitize.plan import Plan
from proxy.sanitize.prediction import Prediction, image_tokens_saved
from proxy.sanitize.stages import slices


@dataclass(slots=True)
class CallSummary:
    """All that a call's reply is checked, filtered and reported by. It has none of the request's text or media."""

    route: Route
    fixes: list[Fix]
    limits: Limits
    prediction: Prediction
    rules: list[ReplyRules]  # This and the next have one entry for each prompt.
    coordinates: list[CoordinateRules | None]
    images: list[tuple[str, Size, Size]]  # Each has its path, and its size before and after.
    image_tokens_saved: int
    max_tokens: int | None
    is_streamed: bool  # The client wants a stream.
    wants_usage: bool  # The client's stream is to end with the usage.
    hides_usage: bool  # Only the proxy has asked for it.
    takes_prefill: bool
    has_tool_calls: bool
    has_old_media: bool  # These and the old sounds are those that the client cannot take back.
    old_sounds: int
    is_squeezed: bool
    may_point_at_slices: bool  # It has slices, and the model can answer with points and boxes.


@dataclass(frozen=True)
class EngineCall:
    """One call to an engine: what to send where, and the plans that it was written from."""

    plans: tuple[Plan, ...]  # There is one for each prompt in it.
    route: Route  # It is the engine's, which need not be the client's.
    body: Json  # Its files are `InlineFile`s, which `to_json_segments` spells out.

    @cached_property
    def plan(self) -> Plan:
        """The only plan, or of a batch the one that is nearest to the limits."""
        if len(self.plans) == 1:
            return self.plans[0]
        return max(self.plans, key=lambda plan: plan.cost(plan.visuals) + plan.text.tokens)

    @property
    def fixes(self) -> list[Fix]:
        """The changes to the request."""
        return [fix for plan in self.plans for fix in plan.fixes]

    def summary(self) -> CallSummary:
        plan, plans = self.plan, self.plans
        with_media = [each for each in plans if each.came_with_media]
        old_media = [part for part in media_in(plan.messages) if not part.is_editable] if with_media else []
        wants_usage = bool(plan.stream_options.get("include_usage"))
        return CallSummary(
            route=self.route,
            fixes=self.fixes,
            limits=plan.limits,
            prediction=Prediction.of(plan),
            rules=[each.reply_rules for each in plans if each.generates],
            coordinates=[each.coordinates for each in plans],
            images=[(visual.path, visual.unscaled, visual.size) for each in with_media for visual in each.visuals],
            image_tokens_saved=sum(map(image_tokens_saved, with_media)),
            max_tokens=plan.max_tokens,
            is_streamed=bool(plan.fields.get("stream")),
            wants_usage=wants_usage,
            hides_usage=not wants_usage and bool(plan.coordinates and plan.coordinates.is_sizing_known is None),
            takes_prefill=plan.model.dialect.capabilities.prefill is not Prefill.UNSUPPORTED,
            has_tool_calls=any("tool_calls" in message.fields for each in plans for message in each.messages),
            has_old_media=bool(old_media),
            old_sounds=sum(map(is_sound, old_media)),
            is_squeezed=any(each.is_squeezed for each in plans),
            may_point_at_slices=slices.may_be_pointed_at(plan),
        )
