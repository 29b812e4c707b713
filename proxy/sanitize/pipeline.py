"""All that can happen to a request, in order. The I/O between the three lists is `service.py`'s."""

from collections.abc import Callable

from proxy.sanitize import budget, fields, history, inert, placeholders, roles, shapes, stops, template, videos
from proxy.sanitize.plan import Plan

Stage = Callable[[Plan], None]

BEFORE_LOADING: list[Stage] = [
    fields.guard,
    template.choose,
    stops.add,
    placeholders.position_images,
    videos.sample_to_limits,
    history.evict_over_limit,  # here, so that what is evicted is never fetched
]

AFTER_LOADING: list[Stage] = [
    history.note_unreadable,
    videos.sample_to_limits,  # again: files have become frames and pages
    history.evict_over_limit,
    roles.move_images,
    roles.suit_template,
    inert.defuse_tokens,
    shapes.bring_into_range,
    shapes.apply_hints,
    shapes.apply_cap,
    shapes.avoid_engine_bugs,
]

AFTER_COUNTING: list[Stage] = [
    videos.sample_to_budget,
    budget.fit_images,
    inert.defuse_leftover_markers,
    fields.settle_uuids,
    budget.clamp_answer,
]


def run(stages: list[Stage], plan: Plan) -> None:
    for stage in stages:
        stage(plan)
