"""All that can happen to a request, in order, with the fix codes that each stage can report.

A conversation goes through `PREPARE`, `LOAD`, `PLAN`, `RENDER` and `WRITE`.
A raw prompt goes through `RAW_PROMPT` and `WRITE`.
"""

from proxy.core.conversation import COUNTING, GENERATING, SCORING, Route
from proxy.core.fixes import FixCode as Code
from proxy.sanitize.stage import IoStage, Stage
from proxy.sanitize.stages import (
    arguments,
    attachments,
    budget,
    counting,
    defaults,
    detail,
    fields,
    grounding,
    hints,
    history,
    loops,
    measuring,
    modalities,
    pages,
    parsing,
    placeholders,
    roles,
    scoring,
    shapes,
    slices,
    special_tokens,
    splitting,
    stops,
    surrogates,
    template,
    tool_images,
    video_hints,
    videos,
    writing,
)

_ALL = frozenset(Route)
_TEMPLATED = _ALL - SCORING  # The engine renders their messages with a chat template.
_TAKE_A_TEMPLATE = _TEMPLATED - {Route.COHERE_EMBED}
_ESCAPES = [Code.TOKEN_DEFUSED, Code.PADS_COLLAPSED]

_OPENING = [
    Stage(parsing.report, [Code.TEXT_REPAIRED, Code.PART_NORMALIZED, Code.FIELD_DROPPED]),
    Stage(fields.reject_unsafe, [Code.FIELD_DROPPED]),
    Stage(fields.read_engines_fields, [Code.FIELD_RENAMED]),
    Stage(hints.drop_unread_kwargs, [Code.FIELD_DROPPED]),
    Stage(defaults.apply, [Code.DEFAULT_APPLIED]),
    Stage(splitting.reject_unmergeable),
    Stage(surrogates.repair_arguments, [Code.TEXT_REPAIRED]),
    Stage(template.drop_client_template, [Code.FIELD_DROPPED], routes=_ALL - {Route.COMPLETIONS}),
]
_ADD_STOPS = Stage(stops.add, [Code.STOP_TOKENS_ADDED, Code.STOP_ENFORCED, Code.FIELD_DROPPED], "stops")
_GUARD_LOOPS = Stage(loops.add_guard, [Code.LOOP_GUARD_ADDED], "loops")

# These run before loading, so that what they evict is never fetched. They run again once files have become frames.
_CHOOSE_VIDEO_FORM = Stage(videos.choose_form, for_media=True)
_SAMPLE_VIDEOS = Stage(videos.sample_to_limits, [Code.VIDEO_SAMPLED], for_media=True)
_BOUND_FRAMES = Stage(history.bound_frames, [Code.IMAGE_EVICTED], for_media=True)
_EVICT_IMAGES = Stage(history.evict_over_limit, [Code.IMAGE_EVICTED], "history", for_media=True)

# These run again once slices have changed the number of images, and the text.
_AVOID_ENGINE_BUGS = Stage(shapes.avoid_engine_bugs, [Code.ENGINE_BUG_AVOIDED], for_media=True)
_RECOUNT_LABELS = IoStage(counting.recount_labels, for_media=True)

# This runs before each group of stages that shrink images, since the first may bring new sizes.
_MEASURE_SIZES = IoStage(measuring.measure_sizes, [], "budget", for_media=True)

# Settles the request's fields, and whether it is split.
PREPARE: list[Stage | IoStage] = [
    *_OPENING,
    Stage(counting.refuse_huge_text, [], "budget"),
    Stage(template.choose, [Code.TEMPLATE_INJECTED, Code.TEMPLATE_SKIPPED], "template", routes=_TAKE_A_TEMPLATE),
    Stage(arguments.repair, [Code.ARGUMENTS_REPAIRED], "roles", routes=_TEMPLATED),
    Stage(roles.follow_engines_layout, [Code.FIELD_DROPPED], routes=frozenset({Route.MESSAGES, Route.COUNT_TOKENS})),
    Stage(fields.translate_features, [Code.FIELD_RENAMED, Code.FIELD_DROPPED]),
    _ADD_STOPS,
    Stage(placeholders.position_images, [Code.IMAGE_POSITIONED], "placeholders", for_media=True, routes=_TEMPLATED),
    # A request that is split ends here, and each of its pages then goes through the pipeline as a request of its own.
    IoStage(splitting.split_document, [Code.DOCUMENT_SPLIT], for_media=True),
]

# Reads the bytes and headers of the media.
LOAD: list[Stage | IoStage] = [
    IoStage(tool_images.extract, [Code.IMAGE_EXTRACTED], "roles", routes=GENERATING | COUNTING),
    Stage(modalities.evict_unsupported, [Code.IMAGE_EVICTED, Code.AUDIO_EVICTED], "history"),
    Stage(modalities.evict_sounds, [Code.AUDIO_EVICTED], "history"),
    Stage(pages.select, for_media=True),
    Stage(videos.begin_timelines, for_media=True),
    _CHOOSE_VIDEO_FORM,
    _SAMPLE_VIDEOS,
    _EVICT_IMAGES,
    _BOUND_FRAMES,
    IoStage(
        attachments.load,
        [Code.MEDIA_FETCHED, Code.PART_NORMALIZED, Code.PDF_RENDERED, Code.PAGES_SELECTED, Code.VIDEO_UNBUDGETED],
        for_media=True,
    ),
]

# Decides what is sent and at which size, going by the headers alone.
PLAN: list[Stage | IoStage] = [
    Stage(pages.require_document),
    Stage(pages.label, for_media=True),
    Stage(history.note_unreadable, [Code.MEDIA_UNREADABLE], for_media=True),
    _CHOOSE_VIDEO_FORM,
    Stage(videos.apply_edit_lists, for_media=True),
    Stage(videos.choose_frames, for_media=True),
    _SAMPLE_VIDEOS,
    _BOUND_FRAMES,
    _EVICT_IMAGES,
    Stage(history.evict_clips_over_limit, [Code.IMAGE_EVICTED], "history", for_media=True),
    Stage(roles.move_images, [Code.IMAGE_MOVED], "roles", for_media=True, routes=_TEMPLATED),
    Stage(roles.adapt_to_template, [Code.ROLE_CHANGED, Code.MESSAGES_MERGED], "roles", routes=_TEMPLATED),
    Stage(roles.add_user_turn, [Code.ROLE_CHANGED], "roles", routes=_TEMPLATED),
    Stage(special_tokens.escape_tokens, _ESCAPES, "placeholders", routes=_TEMPLATED),
    Stage(scoring.escape_surplus_markers, _ESCAPES, "placeholders", routes=SCORING),
    Stage(shapes.bring_into_range, [Code.ENGINE_BUG_AVOIDED], for_media=True),
    _MEASURE_SIZES,
    Stage(hints.apply, [Code.FIELD_DROPPED], "budget", for_media=True),
    Stage(videos.sample_to_item_limit, [Code.VIDEO_SAMPLED], "budget", for_media=True),
    Stage(shapes.apply_cap, [], "budget", for_media=True),
    _AVOID_ENGINE_BUGS,
    _MEASURE_SIZES,
    IoStage(counting.count_text),
    IoStage(detail.recognize_scans, [], "detail", for_media=True),
    Stage(slices.cut, [], "slices", for_media=True),
    _BOUND_FRAMES,
    _EVICT_IMAGES,
    _AVOID_ENGINE_BUGS,
    _RECOUNT_LABELS,
    Stage(videos.sample_to_budget, [Code.VIDEO_SAMPLED], "budget", for_media=True),
    Stage(budget.fit_images, [Code.IMAGE_EVICTED], "budget"),
    _RECOUNT_LABELS,
    Stage(slices.report, [Code.IMAGE_SLICED], "slices", for_media=True),
    Stage(detail.report_loss, [Code.DETAIL_LOST], "detail", for_media=True),
    Stage(videos.label_frames, for_media=True),
    Stage(video_hints.settle, [Code.FIELD_DROPPED, Code.VIDEO_SAMPLED], for_media=True),
    Stage(grounding.map_coordinates, [Code.COORDINATES_MAPPED], "coordinates"),
    Stage(grounding.note_unknown_convention, [Code.COORDINATES_UNMAPPED], "coordinates", for_media=True),
    Stage(fields.drop_uuids, [Code.FIELD_DROPPED], for_media=True),
    Stage(budget.clamp_answer, [Code.MAX_TOKENS_CLAMPED], "budget"),
    _GUARD_LOOPS,
]

# Touches the pixels, once. A new size is reported here, since only now is it final.
RENDER: list[Stage | IoStage] = [
    IoStage(
        attachments.render,
        [Code.IMAGE_RESIZED, Code.IMAGE_CONVERTED, Code.FONT_MISSING, Code.VIDEO_SAMPLED, Code.VIDEO_CONVERTED],
        for_media=True,
    ),
]

# For a prompt that the client has written itself, turn tokens and all.
RAW_PROMPT = [
    *_OPENING,
    Stage(pages.require_document),
    _ADD_STOPS,
    # Clients look up the ids of special tokens with /tokenize, and nothing that it gets reaches the model.
    Stage(special_tokens.escape_vision_tokens, _ESCAPES, "placeholders", routes=_ALL - {Route.TOKENIZE}),
    Stage(scoring.escape_plain_texts, _ESCAPES, "placeholders", routes=SCORING | {Route.COHERE_EMBED}),
    _GUARD_LOOPS,
]

WRITE = [Stage(writing.write, [Code.PARTS_MERGED, Code.FIELD_RENAMED, Code.FIELD_DROPPED])]

# The reply is then filtered by `plan.reply_rules`. Which of these it gets can depend on the engine's own token count.
REPLY_CODES = [Code.COORDINATES_MAPPED, Code.COORDINATES_UNMAPPED, Code.WRAPPERS_STRIPPED]
