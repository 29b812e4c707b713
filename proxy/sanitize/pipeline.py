"""All that can happen to a request, in order, with the fix codes that each stage can report.

A conversation goes through `PREPARE`, `LOAD`, `PLAN`, `RENDER` and `WRITE`.
A raw prompt, which the client has written turn tokens and all, goes through `RAW_PROMPT` and `WRITE`.
"""

from proxy.core.conversation import COUNTING, GENERATING, SCORING, Route
from proxy.core.fixes import FixCode as Code
from proxy.sanitize.stage import IoStage, Stage
from proxy.sanitize.stages import (
    arguments,
    attachments,
    blurred_pages,
    budget,
    chat_template,
    counting,
    crowding,
    defaults,
    detail,
    document_pages,
    fields,
    files,
    grounding,
    hints,
    loops,
    measuring,
    modalities,
    page_text,
    placeholders,
    roles,
    shapes,
    slices,
    special_tokens,
    splitting,
    stops,
    tool_images,
    tools,
    videos,
    writing,
)

_TEMPLATED = frozenset(Route) - SCORING  # The engine renders their messages with a chat template.
_TAKE_A_TEMPLATE = _TEMPLATED - {Route.COHERE_EMBED}
_FIELD_CODES = [Code.FIELD_DROPPED, Code.FIELD_RENAMED]
_LIMIT_CODES = [Code.IMAGE_EVICTED, Code.VIDEO_SAMPLED]
_LOAD_CODES = [Code.MEDIA_FETCHED, Code.PART_NORMALIZED, Code.PDF_RENDERED, Code.PAGES_SELECTED, Code.VIDEO_UNBUDGETED]
_FINAL_CODES = [Code.IMAGE_SLICED, Code.DETAIL_LOST, *_LIMIT_CODES, Code.FIELD_DROPPED]
_ROLE_CODES = [Code.IMAGE_MOVED, Code.ROLE_CHANGED, Code.MESSAGES_MERGED]
_RENDER_CODES = [Code.IMAGE_RESIZED, Code.IMAGE_CONVERTED, Code.FONT_MISSING, Code.VIDEO_SAMPLED, Code.VIDEO_CONVERTED]

# The route's parser, in `proxy.formats`, has made a conversation of the request.
PARSING_CODES = [Code.TEXT_REPAIRED, Code.PART_NORMALIZED, Code.FIELD_DROPPED]

# Settles the request's fields, and whether it is split. Each page of a split then starts again as a request of its own.
PREPARE: list[Stage | IoStage] = [
    IoStage(files.read, [Code.FILE_READ, Code.MEDIA_FETCHED, Code.PART_NORMALIZED], for_media=True),
    Stage(crowding.evict_huge_files, [Code.FILE_EVICTED], "budget", for_media=True),
    Stage(fields.check, [Code.TEXT_REPAIRED, *_FIELD_CODES], for_raw=True),
    Stage(defaults.apply, [Code.DEFAULT_APPLIED], for_raw=True),
    Stage(splitting.reject_unmergeable, for_raw=True),
    Stage(loops.choose_assembly, for_raw=True),
    Stage(chat_template.choose, [Code.TEMPLATE_INJECTED, Code.TEMPLATE_SKIPPED], "template", routes=_TAKE_A_TEMPLATE),
    Stage(fields.translate, _FIELD_CODES),
    Stage(stops.add, [Code.STOP_TOKENS_ADDED, Code.STOP_ENFORCED, Code.FIELD_DROPPED], "stops", for_raw=True),
    Stage(placeholders.position_images, [Code.IMAGE_POSITIONED], "placeholders", for_media=True, routes=_TEMPLATED),
    IoStage(splitting.split_document, [Code.DOCUMENT_SPLIT], for_media=True),
]

# Reads the bytes and headers of the media that the model can get.
LOAD: list[Stage | IoStage] = [
    IoStage(tool_images.extract, [Code.IMAGE_EXTRACTED], "roles", routes=GENERATING | COUNTING),
    Stage(modalities.evict_unsupported, [Code.IMAGE_EVICTED, Code.AUDIO_EVICTED], "history", for_media=True),
    Stage(attachments.choose_files, _LIMIT_CODES, for_media=True),
    IoStage(attachments.load, [*_LOAD_CODES, Code.AUDIO_CUT, Code.AUDIO_EVICTED], for_media=True),
]

# Decides what is sent and at which size, going by the headers, and by the size of any print that may be lost.
PLAN: list[Stage | IoStage] = [
    Stage(document_pages.label, for_media=True),
    IoStage(page_text.choose, [Code.PDF_TEXT_SENT, Code.PDF_RENDERED], for_media=True),
    Stage(attachments.choose_pages_and_frames, [Code.MEDIA_UNREADABLE, *_LIMIT_CODES], for_media=True),
    Stage(arguments.repair, [Code.ARGUMENTS_REPAIRED], "roles", routes=_TEMPLATED),
    Stage(tools.write_as_text, [Code.TOOLS_IN_PROMPT, Code.TOKEN_DEFUSED], "roles", routes=GENERATING | COUNTING),
    Stage(roles.adapt, _ROLE_CODES, "roles", routes=_TEMPLATED),
    Stage(special_tokens.escape, [Code.TOKEN_DEFUSED, Code.PADS_COLLAPSED], "placeholders", for_raw=True),
    # Each image gets the size that it would have alone.
    Stage(shapes.bring_into_range, [Code.ENGINE_BUG_AVOIDED], for_media=True),
    Stage(hints.apply, [Code.FIELD_DROPPED], "budget", for_media=True),
    IoStage(measuring.measure_sizes, [], "budget", for_media=True),
    Stage(attachments.apply_caps, [Code.VIDEO_SAMPLED], "budget", for_media=True),
    # Then they share what the text leaves of the context.
    IoStage(detail.measure_print, for_media=True),
    IoStage(counting.count_text),
    IoStage(crowding.make_room, [Code.FILE_EVICTED, Code.AUDIO_EVICTED], "budget", for_media=True),
    Stage(slices.cut, [Code.IMAGE_EVICTED], "slices", for_media=True),
    Stage(shapes.avoid_engine_bugs, [Code.ENGINE_BUG_AVOIDED], for_media=True),
    Stage(videos.sample_to_budget, _LIMIT_CODES, "budget", for_media=True),
    Stage(budget.fit_images, [Code.IMAGE_EVICTED], "budget"),
    Stage(blurred_pages.refuse_or_evict, [Code.IMAGE_EVICTED], "detail", for_media=True),
    Stage(grounding.resize_for_second_look, for_media=True),
    IoStage(counting.count_labels, for_media=True),
    # The sizes are final, and the rest follows from them.
    Stage(attachments.describe, _FINAL_CODES, for_media=True),
    Stage(budget.clamp_answer, [Code.MAX_TOKENS_CLAMPED], "budget"),
    Stage(loops.add_guard, [Code.LOOP_GUARD_ADDED], "loops", for_raw=True),
]

# Touches the pixels, once. Only then is it certain which images the model sees.
RENDER: list[Stage | IoStage] = [
    IoStage(attachments.render, [*_RENDER_CODES, Code.MEDIA_UNREADABLE], for_media=True),
    IoStage(grounding.map_coordinates, [Code.COORDINATES_MAPPED, Code.COORDINATES_UNMAPPED], "coordinates"),
]

WRITE = [Stage(writing.write, [Code.PARTS_MERGED, *_FIELD_CODES])]

RAW_PROMPT = [stage for stage in (*PREPARE, *PLAN) if stage.for_raw]

# The reply is then filtered by `plan.reply_rules` and `plan.coordinates`. A transcription is checked, too.
REPLY_CODES = [Code.COORDINATES_MAPPED, Code.WRAPPERS_STRIPPED, Code.PAGE_TURNED]
