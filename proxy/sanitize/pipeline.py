"""All that can happen to a request, in order. The I/O between the three lists is `preparing.py`'s."""

from collections.abc import Callable
from typing import NamedTuple

from proxy.core.conversation import SCORING, Route
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import (
    budget,
    fields,
    grounding,
    history,
    loops,
    placeholders,
    roles,
    scoring,
    shapes,
    special_tokens,
    stops,
    surrogates,
    template,
    video_hints,
    videos,
)
from proxy.settings.schema import StageName


class Stage(NamedTuple):
    apply: Callable[[Plan], None]
    name: StageName | None = None  # what `--disable` knows it by, if it can be turned off
    for_media: bool = False  # it is skipped if the request came with no media
    routes: frozenset[Route] = frozenset(Route)


_TEMPLATED = frozenset(Route) - SCORING  # The engine renders their messages with a chat template.
_TAKE_A_TEMPLATE = _TEMPLATED - {Route.COHERE_EMBED}


BEFORE_LOADING = [
    Stage(fields.reject_unsafe),
    Stage(fields.apply_defaults),
    Stage(surrogates.repair_arguments),
    Stage(template.drop_client_template),
    Stage(template.choose, "template", routes=_TAKE_A_TEMPLATE),
    Stage(fields.translate_features),
    Stage(stops.add, "stops"),
    Stage(placeholders.position_images, "placeholders", for_media=True, routes=_TEMPLATED),
    Stage(videos.begin_timelines, for_media=True),
    Stage(videos.choose_form, for_media=True),
    Stage(videos.sample_to_limits, for_media=True),
    Stage(history.evict_over_limit, "history", for_media=True),  # here, so that what is evicted is never fetched
]

AFTER_LOADING = [
    Stage(history.note_unreadable, for_media=True),
    Stage(videos.choose_form, for_media=True),  # again: a second try finds the videos as the first one loaded them
    Stage(videos.choose_frames, for_media=True),
    Stage(videos.sample_to_limits, for_media=True),  # again: files have become frames and pages
    Stage(history.bound_frames, for_media=True),
    Stage(history.evict_over_limit, "history", for_media=True),
    Stage(history.evict_clips_over_limit, "history", for_media=True),
    Stage(roles.move_images, "roles", for_media=True, routes=_TEMPLATED),
    Stage(roles.adapt_to_template, "roles", routes=_TEMPLATED),
    Stage(special_tokens.escape_tokens, "placeholders", routes=_TEMPLATED),
    Stage(special_tokens.escape_leftover_markers, "placeholders", for_media=True, routes=_TEMPLATED),
    Stage(scoring.escape_surplus_markers, "placeholders", routes=SCORING),
    Stage(shapes.bring_into_range, for_media=True),
    Stage(shapes.apply_hints, "budget", for_media=True),
    Stage(videos.sample_to_item_limit, "budget", for_media=True),
    Stage(shapes.apply_cap, "budget", for_media=True),
    Stage(shapes.avoid_engine_bugs, for_media=True),
]

AFTER_COUNTING = [
    Stage(videos.sample_to_budget, "budget", for_media=True),
    Stage(budget.fit_images, "budget"),
    Stage(videos.label_frames, for_media=True),
    Stage(video_hints.settle, for_media=True),
    Stage(grounding.map_coordinates, "coordinates"),
    Stage(fields.drop_uuids, for_media=True),
    Stage(budget.clamp_answer, "budget"),
    Stage(loops.add_guard, "loops"),
]

# For a prompt that the client has written itself, turn tokens and all.
FOR_RAW_PROMPTS = [
    Stage(fields.reject_unsafe),
    Stage(fields.apply_defaults),
    Stage(template.drop_client_template, routes=frozenset(Route) - {Route.COMPLETIONS}),
    Stage(stops.add, "stops"),
    # Clients look up the ids of special tokens with /tokenize, and nothing that it gets reaches the model.
    Stage(special_tokens.escape_vision_tokens, "placeholders", routes=frozenset(Route) - {Route.TOKENIZE}),
    Stage(scoring.escape_plain_texts, "placeholders", routes=SCORING | {Route.COHERE_EMBED}),
    Stage(loops.add_guard, "loops"),
]


def run(stages: list[Stage], plan: Plan) -> None:
    for apply, name, for_media, routes in stages:
        if (plan.came_with_media or not for_media) and plan.route in routes and name not in plan.settings.disable:
            apply(plan)
