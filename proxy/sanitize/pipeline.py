"""All that can happen to a request, in order. The I/O between the three lists is `preparing.py`'s."""

from collections.abc import Callable
from typing import NamedTuple

from proxy.sanitize import (
    budget,
    fields,
    grounding,
    history,
    inert,
    loops,
    placeholders,
    roles,
    shapes,
    stops,
    surrogates,
    template,
    videos,
)
from proxy.sanitize.plan import Plan
from proxy.settings import StageName


class Stage(NamedTuple):
    apply: Callable[[Plan], None]
    name: StageName | None = None  # what `--disable` knows it by, if it can be turned off
    for_media: bool = False  # it is skipped if the request came with no media


BEFORE_LOADING = [
    Stage(fields.guard),
    Stage(fields.apply_defaults),
    Stage(surrogates.repair_arguments),
    Stage(template.drop_the_clients),
    Stage(template.choose, "template"),
    Stage(stops.add, "stops"),
    Stage(placeholders.position_images, "placeholders", for_media=True),
    Stage(videos.sample_to_limits, for_media=True),
    Stage(history.evict_over_limit, "history", for_media=True),  # here, so that what is evicted is never fetched
]

AFTER_LOADING = [
    Stage(history.note_unreadable, for_media=True),
    Stage(videos.sample_to_limits, for_media=True),  # again: files have become frames and pages
    Stage(history.bound_frames, for_media=True),
    Stage(history.evict_over_limit, "history", for_media=True),
    Stage(history.evict_clips_over_limit, "history", for_media=True),
    Stage(roles.move_images, "roles", for_media=True),
    Stage(roles.suit_template, "roles"),
    Stage(inert.defuse_tokens, "placeholders"),
    Stage(inert.defuse_leftover_markers, "placeholders", for_media=True),
    Stage(shapes.bring_into_range, for_media=True),
    Stage(shapes.apply_hints, "budget", for_media=True),
    Stage(shapes.apply_cap, "budget", for_media=True),
    Stage(shapes.avoid_engine_bugs, for_media=True),
]

AFTER_COUNTING = [
    Stage(videos.sample_to_budget, "budget", for_media=True),
    Stage(budget.fit_images, "budget"),
    Stage(grounding.map_coordinates, "coordinates", for_media=True),
    Stage(fields.settle_uuids, for_media=True),
    Stage(budget.clamp_answer, "budget"),
    Stage(loops.guard, "loops"),
]

# For a prompt that the client has written itself, turn tokens and all.
FOR_RAW_PROMPTS = [
    Stage(fields.guard),
    Stage(fields.apply_defaults),
    Stage(stops.add, "stops"),
    Stage(inert.defuse_vision_tokens, "placeholders"),
    Stage(loops.guard, "loops"),
]


def run(stages: list[Stage], plan: Plan) -> None:
    for apply, name, for_media in stages:
        if (plan.came_with_media or not for_media) and name not in plan.settings.disable:
            apply(plan)
