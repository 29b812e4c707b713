"""What the proxy expected a request to cost, held against what the engine then says."""

import logging
from dataclasses import dataclass, replace

from proxy.core.conversation import Size, is_sound, media_in
from proxy.discovery.limits import Limits
from proxy.discovery.state import ModelState
from proxy.engines.base import EngineQuery
from proxy.engines.failures import Limit, ReportedLimit
from proxy.sanitize.plan import Certainty, Plan
from proxy.sanitize.stages import budget, grounding

log = logging.getLogger(__name__)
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
    doubtful_text: int  # the most that tools and the like can take, which only some templates render
    answer: int
    is_whole: bool  # all that is in the prompt was priced
    is_sure: bool  # and nothing in the request changes how the engine counts
    was_corrected: bool
    images_agree: bool | None  # with the engine's cost for them, if that was measured apart from the text
    sizes: tuple[Size, ...] = ()  # of the largest, the smallest and the newest image

    @classmethod
    def of(cls, plan: Plan) -> "Prediction":
        visuals, text, between_frames = plan.visuals, plan.text, 0
        if any(visual.is_video for visual in visuals):
            plan = replace(plan, limits=replace(plan.limits, clips_overflow=True))  # clips count at their estimate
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
            doubtful_text=plan.most_beside_text,
            answer=plan.max_tokens or 1,
            is_whole=is_whole,
            is_sure=is_whole and plan.limits.cost_factor == 1 and not any(map(plan.fields.get, _CHANGE_THE_COUNT)),
            was_corrected=plan.limits.cost_factor != 1,
            images_agree=not plan.limits.counts_disagree if plan.limits.image_cost_is_measured else None,
            sizes=_telling([visual.size for visual in visuals]),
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
            return replace(limits, item_tokens=reported.limit, clips_overflow=True)
        if self.clips and reported.kind is Limit.CONTEXT:
            limits = replace(limits, context=reported.limit, context_is_guess=False, clips_overflow=True)
        if reported.kind is not Limit.CONTEXT or not reported.used or not self.image_tokens:
            return limits
        factor = max(1.0, (reported.used - self.least_text - self.between_frames) / self.image_tokens)
        if reported.used <= self.image_tokens + self.most_text + 2 * self.images and not self.clips:
            factor = 1.0
        return replace(limits, context=reported.limit, context_is_guess=False, cost_factor=factor)

    def compare(self, state: ModelState, actual: int, decides_coordinates: bool = False) -> bool:
        """Whether the images cost what was predicted, given the engine's count of the whole prompt.

        If they do not, it has them probed, and warns once. Where their cost was measured, the count has nothing to add.
        """
        if self.images_agree is not None:
            return self.images_agree
        low, high = self.image_tokens + self.least_text, self.image_tokens + self.most_text
        slack = _SLACK_TOKENS + _SLACK_SHARE * high
        excess = max(low - actual, actual - high) - slack
        # Other clients go by this, so it changes only on evidence that this client's text cannot account for.
        if decides_coordinates and self.is_sure and not 0 < excess <= self.most_text + self.doubtful_text:
            state.counts_disagree = excess > 0
        if not (self.is_whole and self.image_tokens) or excess <= 0:
            return not self.was_corrected
        # Either template may be the only one to render the tools, but ours cannot have spent more than it counted.
        if -min(self.doubtful_text, self.least_text) <= actual - low + slack and excess <= self.doubtful_text:
            return not state.counts_disagree
        if self.is_sure:
            state.learner.doubt(self.sizes)
        if self.is_sure and not state.warned_of_cost and state.model.dialect.capabilities.uses_models_processor:
            state.warned_of_cost = True
            log.warning(
                "The engine counted %d prompt tokens where the images alone were predicted to take %d. "
                "If it has --mm-processor-kwargs, give the proxy the same as --processor-kwargs.%s",
                actual,
                self.image_tokens,
                " While the two disagree, coordinates are not mapped." if decides_coordinates else "",
            )
        return False


def _telling(sizes: list[Size]) -> tuple[Size, ...]:
    by_area = sorted(sizes, key=lambda size: size.area)
    return (by_area[-1], by_area[0], sizes[-1]) if sizes else ()


async def with_measured_cost(plan: Plan, state: ModelState, query: EngineQuery) -> Limits:
    """The plan's limits, with what the engine says of the images that the mapping of coordinates relies on."""
    if plan.model.profile.is_generic or plan.fields.get("mm_processor_kwargs") or plan.settings.probe == "off":
        return plan.limits
    sizes = list(grounding.sizes_relied_on(plan))
    agrees = await state.image_costs.agree(plan.model, query, sizes, may_generate=plan.settings.probe == "auto")
    if agrees is None:
        return plan.limits
    state.counts_disagree = not agrees
    if not agrees and isinstance(plan.model.geometry, type(plan.model.profile.geometry)):
        state.learner.doubt(_telling(sizes))
    # The cost of an image says nothing of how a video is scaled, so then the request's own count is still checked.
    settles_it = not (agrees and plan.visuals[-1].is_video)
    return replace(plan.limits, counts_disagree=not agrees, image_cost_is_measured=settles_it)


def image_tokens_saved(plan: Plan) -> int:
    """By resizing. An evicted image may never have been loaded, so its cost is unknown."""
    visuals, geometry = plan.visuals, plan.model.geometry
    if not any(visual.is_resized for visual in visuals):
        return 0
    return max(0, plan.cost([v.sized(geometry.in_range(v.unscaled)) for v in visuals]) - plan.cost(visuals))
