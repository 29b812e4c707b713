"""What the proxy expected a request to cost, held against what the engine then says."""

from dataclasses import dataclass, replace

from proxy.core.conversation import Size, is_sound, media_in
from proxy.discovery.image_costs import ImageCosts
from proxy.discovery.limits import Limits
from proxy.engines.failures import Limit, ReportedLimit
from proxy.sanitize.plan import Certainty, Plan
from proxy.sanitize.stages import budget

_CHANGE_THE_COUNT = ("mm_processor_kwargs", "media_io_kwargs", "truncate_prompt_tokens", "chat_template")
_SLACK_TOKENS, _SLACK_SHARE = 32, 0.05


@dataclass(frozen=True)
class Prediction:
    """The size of one request's prompt, in images, clips and tokens."""

    images: int
    clips: int
    sounds: int
    attachments: int  # of all kinds
    image_tokens: int
    between_frames: int  # the timestamps, labels and sound of videos
    costliest_item: int
    least_text: int
    most_text: int
    beside_text: int  # the most that tools and the like can take, which only some templates render
    answer: int
    is_whole: bool  # all that is in the prompt was priced
    is_sure: bool  # and nothing in the request changes how the engine counts
    sizes: tuple[Size, ...] = ()  # of the largest, the smallest and the newest image

    @classmethod
    def of(cls, plan: Plan) -> "Prediction":
        visuals, text, between_frames = plan.visuals, plan.text, 0
        if any(visual.is_video for visual in visuals):
            plan = replace(plan, limits=replace(plan.limits, prices_clips=True))  # clips count at their estimate
            between_frames = budget.required_tokens(plan, visuals) - plan.cost(visuals)
        images = plan.image_count(visuals)
        items = (plan.cost([v]) if plan.model.is_clip(v) else plan.frame_cost(v, images) for v in visuals)
        is_whole = plan.model.knows_cost and not plan.has_unpriced_parts
        media = media_in(plan.messages)
        return cls(
            images=images,
            clips=sum(map(plan.model.is_clip, visuals)),
            sounds=sum(map(is_sound, media)),
            attachments=len(media),
            image_tokens=plan.cost(visuals),
            between_frames=between_frames,
            costliest_item=max(items, default=0),
            least_text=text.tokens if text.certainty in (Certainty.COUNTED, Certainty.AT_LEAST) else 0,
            most_text=text.tokens * (3 if text.certainty is Certainty.ESTIMATED else 1),
            beside_text=plan.most_beside_text,
            answer=plan.max_tokens or 1,
            is_whole=is_whole,
            is_sure=is_whole and plan.limits.cost_factor == 1 and not any(map(plan.fields.get, _CHANGE_THE_COUNT)),
            sizes=_largest_smallest_and_newest([visual.size for visual in visuals]),
        )

    @property
    def exact(self) -> int | None:
        """The prompt's size, if its text was counted."""
        return self.image_tokens + self.least_text if self.is_sure and self.least_text else None

    @property
    def likely(self) -> int:
        return self.image_tokens + (self.least_text or self.most_text // 4)

    def exceeds(self, reported: ReportedLimit) -> bool:
        """A limit is believed for other requests only if this one really was over it."""
        used = {
            Limit.CONTEXT: self.image_tokens + self.most_text + self.answer,
            Limit.IMAGES: self.images,
            Limit.CLIPS: self.clips,
            Limit.SOUNDS: self.sounds,
            Limit.MEDIA: self.attachments,
            Limit.ITEM_TOKENS: self.costliest_item,
            Limit.MEDIA_TOKENS: self.image_tokens,
        }
        return used[reported.kind] > reported.limit

    def corrected(self, limits: Limits, reported: ReportedLimit) -> Limits:
        """The limits for this request's second try, should the engine have counted more than we did."""
        if self.clips and reported.kind is Limit.ITEM_TOKENS:
            return replace(limits, item_tokens=reported.limit, prices_clips=True)
        if self.clips and reported.kind is Limit.CONTEXT:
            limits = replace(limits, context=reported.limit, context_is_guess=False, prices_clips=True)
        if reported.kind is not Limit.CONTEXT or not reported.used or not self.image_tokens:
            return limits
        factor = max(1.0, (reported.used - self.least_text - self.between_frames) / self.image_tokens)
        if reported.used <= self.image_tokens + self.most_text + 2 * self.images and not self.clips:
            factor = 1.0
        return replace(limits, context=reported.limit, context_is_guess=False, cost_factor=factor)

    def is_contradicted_by(self, counted: int) -> bool:
        """Whether the engine's count of the whole prompt shows that the images did not cost what was predicted."""
        low, high = self.image_tokens + self.least_text, self.image_tokens + self.most_text
        slack = _SLACK_TOKENS + _SLACK_SHARE * high
        # Either template may be the only one to render the tools, but ours cannot have spent more than it counted.
        least, most = low - min(self.beside_text, self.least_text) - slack, high + self.beside_text + slack
        return self.is_whole and self.image_tokens > 0 and not least <= counted <= most

    def report_count(self, counted: int, costs: ImageCosts) -> None:
        if self.is_sure and self.is_contradicted_by(counted):
            costs.recheck(self.sizes, self.image_tokens, counted)


def _largest_smallest_and_newest(sizes: list[Size]) -> tuple[Size, ...]:
    by_area = sorted(sizes, key=lambda size: size.area)
    return (by_area[-1], by_area[0], sizes[-1]) if sizes else ()


def image_tokens_saved(plan: Plan) -> int:
    """By resizing. An evicted image may never have been loaded, so its cost is unknown."""
    visuals = plan.visuals
    if not any(visual.is_resized for visual in visuals):
        return 0
    return max(0, plan.cost([v.sized(plan.geometry_of(v).in_range(v.unscaled)) for v in visuals]) - plan.cost(visuals))
