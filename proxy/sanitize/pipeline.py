"""All that can happen to a request, in order. The I/O between the three lists is `preparing.py`'s.

Each stage stands beside the name that `--disable` knows it by, if it can be turned off.
"""

from collections.abc import Callable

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

Stages = list[tuple[StageName | None, Callable[[Plan], None]]]

BEFORE_LOADING: Stages = [
    (None, fields.guard),
    (None, fields.apply_defaults),
    (None, surrogates.repair_arguments),
    (None, template.drop_the_clients),
    ("template", template.choose),
    ("stops", stops.add),
    ("placeholders", placeholders.position_images),
    (None, videos.sample_to_limits),
    ("history", history.evict_over_limit),  # here, so that what is evicted is never fetched
]

AFTER_LOADING: Stages = [
    (None, history.note_unreadable),
    (None, videos.sample_to_limits),  # again: files have become frames and pages
    (None, history.bound_frames),
    ("history", history.evict_over_limit),
    ("history", history.evict_clips_over_limit),
    ("roles", roles.move_images),
    ("roles", roles.suit_template),
    ("placeholders", inert.defuse_tokens),
    ("placeholders", inert.defuse_leftover_markers),
    (None, shapes.bring_into_range),
    ("budget", shapes.apply_hints),
    ("budget", shapes.apply_cap),
    (None, shapes.avoid_engine_bugs),
]

AFTER_COUNTING: Stages = [
    ("budget", videos.sample_to_budget),
    ("budget", budget.fit_images),
    ("coordinates", grounding.map_coordinates),
    (None, fields.settle_uuids),
    ("budget", budget.clamp_answer),
    ("loops", loops.guard),
]

# For a prompt that the client has written itself, turn tokens and all.
FOR_RAW_PROMPTS: Stages = [
    (None, fields.guard),
    (None, fields.apply_defaults),
    ("stops", stops.add),
    ("placeholders", inert.defuse_vision_tokens),
    ("loops", loops.guard),
]


def run(stages: Stages, plan: Plan) -> None:
    for name, stage in stages:
        if name not in plan.settings.disable:
            stage(plan)
