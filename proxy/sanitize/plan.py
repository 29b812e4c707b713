"""The value that the stages work on, and that rendering, the dialect and the reply filters then follow."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from proxy.core.conversation import (
    COUNTING,
    GENERATING,
    SCORING,
    TOOL_ROLES,
    Attachment,
    Conversation,
    Features,
    Json,
    Message,
    Opaque,
    Part,
    Route,
    Size,
    Standing,
    StoredScale,
    Text,
    UninspectedMedia,
    Visual,
    is_sound,
    parts_of,
)
from proxy.core.fixes import Fix, FixCode
from proxy.core.request_options import RequestOptions
from proxy.discovery.limits import Limits
from proxy.discovery.model_info import ModelInfo
from proxy.engines.prompting import TemplateBehavior
from proxy.models.geometry import Geometry
from proxy.reply.channel import ReplyRules
from proxy.reply.coordinates import CoordinateRules
from proxy.sanitize.split import Split
from proxy.settings.schema import SanitizerSettings


class Certainty(Enum):
    """How a number of tokens relates to the true one."""

    AT_MOST = auto()
    COUNTED = auto()
    AT_LEAST = auto()  # counting stopped once the context was exceeded
    ESTIMATED = auto()


@dataclass(frozen=True)
class TextSize:
    """The prompt's tokens apart from images."""

    tokens: int
    certainty: Certainty


@dataclass
class Plan:
    """One prompt on its way through the pipeline. Each stage changes it in place, and reports what it changed."""

    model: ModelInfo
    settings: SanitizerSettings
    limits: Limits
    prompting: TemplateBehavior
    messages: list[Message]
    fields: Json
    fixes: list[Fix]
    route: Route
    came_with_media: bool
    has_new_question: bool  # The user has spoken last, rather than a tool.
    features: Features
    native: Mapping[str, Any]  # the request by its own route's names, where those are not the chat route's
    stored_scale: StoredScale | None
    options: RequestOptions
    split: Split | None = None  # If it is set, each page is planned as a request of its own, and this plan ends.
    text: TextSize = TextSize(0, Certainty.ESTIMATED)
    counted_labels: list[str] | None = None  # These labels of images are in `text`, if it was counted.
    most_beside_text: int = 0  # Tools and the like take at most this many of the text's tokens.
    is_squeezed: bool = False  # It has given up something that a longer context might have kept.
    room_share: float = 1.0  # Earlier images take only this share of their room, since later turns will add more.
    hinted_geometries: dict[str, Geometry] = field(default_factory=dict)  # by the visual's path
    resize_causes: dict[str, list[str]] = field(default_factory=dict)  # whole sentences, by the visual's path
    reply: ReplyRules = field(default_factory=ReplyRules)  # The stages fill it in, and `reply_rules` completes it.
    escaped: set[str] = field(default_factory=set)  # tokens whose escaped spelling the reply may repeat
    coordinates: CoordinateRules | None = None  # These say how to map the pixels in the reply.
    assembles: bool = False  # A plain call is streamed from the engine, and put together again.
    is_long: bool = False  # Its stages then run in a thread, so that other clients' streams go on meanwhile.
    engine_route: Route = Route.CHAT  # The last stage sets this and the body.
    body: Json = field(default_factory=dict)
    _searched: list[Message] = field(default_factory=list, init=False, repr=False, compare=False)
    _visuals: list[Visual] = field(default_factory=list, init=False, repr=False, compare=False)  # those of `_searched`

    @classmethod
    def of(cls, request: Conversation, model: ModelInfo, settings: SanitizerSettings, limits: Limits) -> "Plan":
        behavior = model.prompting
        if behavior.injection:  # Whether a template is injected is for the template stage to say.
            behavior = replace(behavior, injection=None)
        parts = (part for message in request.messages for part in message.parts)
        others = [part for part in parts if not isinstance(part, Text)]
        return cls(
            model=model,
            settings=settings,
            limits=limits,
            prompting=behavior,
            messages=[*request.messages],
            fields={**request.fields},
            fixes=[*request.fixes],
            route=request.route,
            came_with_media=any(not isinstance(part, Opaque) or is_sound(part) for part in others),
            has_new_question=_user_spoke_last(request.messages),
            features=request.features,
            native=request.native,
            stored_scale=request.stored_scale,
            options=request.options,
        )

    @property
    def generates(self) -> bool:
        """Whether the model is to write an answer."""
        return self.route in GENERATING

    @property
    def is_raw_prompt(self) -> bool:
        """Whether there is no conversation. One on the Responses route may lie wholly in the engine's store."""
        return not self.messages and self.route is not Route.RESPONSES

    @property
    def leaves_room_for_answer(self) -> bool:
        """A request that only counts tokens is planned as the one that it stands for."""
        return self.generates or self.route in COUNTING

    @property
    def may_overflow(self) -> bool:
        """Whether the engine has an answer for text beyond its context: it truncates it, or only counts it."""
        return self.route in (*COUNTING, *SCORING, Route.COHERE_EMBED) or self.native.get("truncation") == "auto"

    @property
    def engine_streams(self) -> bool:
        return bool(self.fields.get("stream")) or self.assembles

    @property
    def stream_options(self) -> Json:
        """As the client would have them."""
        return {"include_usage": True} if self.assembles else self.fields.get("stream_options") or {}

    @property
    def stripped_wrappers(self) -> list[str]:
        return list(self.model.profile.reply_wrappers) if self.settings.strip_wrappers and self.generates else []

    @property
    def reply_rules(self) -> ReplyRules:
        """What the stages have arranged for the reply."""
        keeps_stop = bool(self.fields.get("include_stop_str_in_output"))
        shows_special_tokens = self.fields.get("skip_special_tokens") is False and not self.reply.hidden_tokens
        prompt = self.fields.get("prompt") if self.route is Route.COMPLETIONS else None
        prompts = len(prompt) if isinstance(prompt, list) and prompt and not isinstance(prompt[0], int) else 1
        return replace(
            self.reply,
            # With a slow tokenizer, vLLM writes a space before a token that it should have skipped.
            end_of_turn=[*self.reply.end_of_turn, *(" " + text for text in self.reply.end_of_turn)],
            keeps_end_of_turn=keeps_stop and shows_special_tokens,
            wrappers=self.stripped_wrappers,
            keeps_stop=keeps_stop,
            escaped=sorted(self.escaped),
            is_chat=self.route is not Route.COMPLETIONS,
            choices=prompts * (self.fields.get("n") or 1),
        )

    def report(self, code: FixCode, path: str, detail: str) -> None:
        self.fixes.append(Fix(code, path, detail))

    @property
    def visuals(self) -> list[Visual]:
        if not self.came_with_media:
            return []
        # The stages ask often. Comparing the messages is far quicker than searching them again.
        if self._searched != self.messages:
            self._searched, self._visuals = [*self.messages], parts_of(self.messages, Visual)
        return [*self._visuals]

    def swap_visuals(self, successors: Iterable[Part]) -> None:
        """Replaces the visuals, in order."""
        if (listed := list(successors)) != self.visuals:
            new = iter(listed)
            self.map_parts(lambda part: next(new) if isinstance(part, Visual) else part)

    def resized(self, visual: Visual, size: Size, cause: str) -> Visual:
        """Returns the visual at this size. If that is a change, the cause is kept for `explain`."""
        if size != visual.size:
            self.resize_causes.setdefault(visual.path, []).append(cause)
        return visual.sized(size)

    def map_parts(self, change: Callable[[Part], Part]) -> None:
        self.messages = [message.with_parts(map(change, message.parts)) for message in self.messages]

    def image_count(self, visuals: Iterable[Visual]) -> int:
        return sum(map(self.model.image_count, visuals))

    def must_send(self, part: Attachment) -> bool:
        """Whether an answer without this part would be worthless, so that the request is refused instead."""
        return part.is_editable or (part.standing is Standing.NEWEST_TURN and not self.has_new_question)

    def geometry_of(self, visual: Visual) -> Geometry:
        """How the engine sizes this visual, under those of the client's hints that it follows."""
        return self.hinted_geometries.get(visual.path) or self.model.geometry

    def frame_cost(self, visual: Visual, images: int) -> int:
        tokens = self.geometry_of(visual).tokens(visual.size, images)
        assert tokens is not None, "shapes.bring_into_range runs first"
        return tokens

    def is_priced(self, visual: Visual) -> bool:
        """A clip's cost is only an estimate, so nothing is done about it until the engine has found it too much."""
        return self.limits.prices_clips or not self.model.is_clip(visual)

    def cost(self, visuals: list[Visual]) -> int:
        """What the priced ones take from the context, if these are all of the prompt's visuals."""
        if not visuals:
            return 0
        images = self.image_count(visuals)
        predicted = sum(self.model.billed_frames(v) * self.frame_cost(v, images) for v in visuals if self.is_priced(v))
        return math.ceil(predicted * self.limits.cost_factor)

    @property
    def has_unpriced_parts(self) -> bool:
        if self.native.get("previous_response_id"):  # The engine puts the stored conversation before it.
            return True
        if any(visual.is_video for visual in self.visuals):
            return True  # the text between its frames is not counted
        return any(isinstance(part, UninspectedMedia | Opaque) for message in self.messages for part in message.parts)

    @property
    def max_tokens(self) -> int | None:
        wanted: int | None = self.fields.get("max_completion_tokens") or self.fields.get("max_tokens")
        return None if wanted and wanted < 0 else wanted


def _user_spoke_last(messages: Sequence[Message]) -> bool:
    for message in reversed(messages):
        if message.role in ("user", *TOOL_ROLES):
            # On the Messages route, a tool's images come in a user message of their own.
            return message.role == "user" and all(visual.is_editable for visual in message.visuals)
    return False
