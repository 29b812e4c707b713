"""Decides whether a request becomes one engine call per page. `exchange/pages.py` then makes the calls."""

from collections.abc import Iterator
from dataclasses import replace

from proxy.core.conversation import Message, Part, Route, Text, Unreadable, Visual, parts_of
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.core.inline_files import InlineFile
from proxy.core.json_values import dig
from proxy.core.request_options import FIELD, PageRange, RequestOptions
from proxy.discovery.model_info import NOTE
from proxy.engines.responses import OWN_ROUTE_ONLY
from proxy.media import formats
from proxy.media.loading import FETCHES_AT_ONCE
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.split import ID_FIELDS, Page, Split
from proxy.sanitize.stages import document_pages, transcription

_ROUTES = (Route.CHAT, Route.RESPONSES, Route.MESSAGES, Route.COUNT_TOKENS)
# What these ask for belongs to one answer, and has no meaning for several that are joined.
_UNMERGEABLE = (
    *("tools", "functions", "logprobs", "top_logprobs"),
    *("echo", "return_token_ids", "use_beam_search", "audio"),
)
_FIRST_PAGE = RequestOptions(pages=PageRange(((1, 1),)))


async def split_document(plan: Plan, resources: Resources) -> None:
    """Gives the plan a `split` if the newest turn is to be read page by page."""
    is_asked_for = bool(_asking_option(plan))
    # A default never causes a refusal: a request that cannot be split goes to the engine in one call.
    is_split_by_default = (plan.options.split or plan.settings.split or plan.model.profile.split) == "pages"
    is_checked = plan.options.check or transcription.is_default(plan)
    if not (is_asked_for or is_split_by_default or is_checked):
        return
    if plan.route not in _ROUTES or any(_unmergeable_fields(plan)):
        return
    attachments = [visual for message in plan.messages for visual in message.visuals if _is_input(message, visual)]
    fixes: list[Fix] = []
    loaded = await _load_inputs(plan, attachments, resources, fixes)
    is_checked_alone = is_checked and len(loaded) == 1
    if not (loaded and (is_asked_for or is_checked_alone or (is_split_by_default and _is_document(plan, loaded)))):
        return
    document_pages.check_range_is_used(plan, loaded)
    found = tuple(Page(each.path, each.frames[0], each.frames[0].page_number or 1) for each in loaded)
    if len(found) > 1 or not is_checked:
        fixes.append(Fix(FixCode.DOCUMENT_SPLIT, found[0].path, f"{len(found)} call(s), one for each page"))
    fixes += [Fix(FixCode.FIELD_DROPPED, name, "calls cannot share an id") for name in ID_FIELDS if name in plan.fields]
    others = await _load_others(plan, {visual.path for visual in loaded}, resources, fixes)
    plan.split = Split(
        pages=found,
        others=others,
        fixes=tuple(fixes),
        wants_json=_wants_json(plan) and (len(found) > 1 or (plan.options.split or plan.settings.split) == "pages"),
        is_editable=any(visual.is_editable for visual in loaded),
        transcription=transcription.of(plan, _wants_json(plan)) if is_checked else None,
    )


def reject_unmergeable(plan: Plan) -> None:
    """Refuses a client's own request for splitting or checking, if the pages' replies could not be made into one."""
    if not (option := _asking_option(plan)):
        return
    if plan.route not in _ROUTES:
        message = f"{option} works only on the chat, Responses and Messages routes."
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message, option)
    for name in _unmergeable_fields(plan):
        message = f"{name} cannot be combined with {option}, which joins several answers into one text."
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message, name)
    if plan.options.check and not any(_is_input(each, visual) for each in plan.messages for visual in each.visuals):
        message = f"{FIELD}.check needs an image or a document in the newest turn."
        raise ProxyError(ErrorCode.INVALID_REQUEST, message, f"{FIELD}.check")


def _asking_option(plan: Plan) -> str | None:
    if plan.options.split == "pages":
        return f"{FIELD}.split"
    return f"{FIELD}.check" if plan.options.check else None


def _is_document(plan: Plan, inputs: list[Visual]) -> bool:
    """A lone page already suits a model that takes one, so a profile's default leaves it its ordinary reply."""
    most_pages = max(visual.frames[0].page_count for visual in inputs)
    if most_pages == 1 and len(inputs) == 1:
        return plan.settings.split == "pages"
    return most_pages > 0


def _unmergeable_fields(plan: Plan) -> Iterator[str]:
    if (plan.fields.get("n") or 1) > 1:
        yield "n"
    if plan.fields.get("prompt_logprobs") is not None:  # With 0, it asks for those of the prompt's own tokens.
        yield "prompt_logprobs"
    yield from (name for name in _UNMERGEABLE if plan.fields.get(name))
    yield from (name for name in ("tools", *OWN_ROUTE_ONLY) if plan.native.get(name))


def _wants_json(plan: Plan) -> bool:
    fields = plan.fields
    schemas = (dig(fields, "structured_outputs", "json"), fields.get("guided_json"), fields.get("json_schema"))
    return (
        dig(fields, "response_format", "type") in ("json_schema", "json_object")
        or bool(dig(fields, "structured_outputs", "json_object"))
        or any(schema is not None for schema in schemas)  # An empty schema stands for any JSON.
    )


def _is_input(message: Message, visual: Visual) -> bool:
    """Whether it is to be read page by page. Any other attachment is part of the prompt, and goes with every page."""
    return message.role in ("user", "tool") and not visual.in_history and not visual.is_video


async def _load_inputs(plan: Plan, attachments: list[Visual], resources: Resources, fixes: list[Fix]) -> list[Visual]:
    """The files are loaded a few at a time, so that the limit on pages also bounds the work."""
    options, limit = replace(plan.options, split="pages"), plan.settings.max_split_pages
    loaded: list[Visual] = []
    for start in range(0, len(attachments), FETCHES_AT_ONCE):
        wave = [replace(visual, page_options=options) for visual in attachments[start : start + FETCHES_AT_ONCE]]
        loaded += parts_of(await _load(wave, resources, fixes), Visual)
        if len(loaded) > limit and (_asking_option(plan) or any(each.frames[0].is_page for each in loaded)):
            if not (_asking_option(plan) or all(each.is_editable for each in loaded)):
                return []  # Nobody can take the surplus back, so one ordinary call evicts it.
            message = f"The request has more than {limit} pages (--max-split-pages). Send fewer at a time."
            raise ProxyError(ErrorCode.TOO_MANY_IMAGES, message, loaded[limit].path)
    return loaded


async def _load_others(plan: Plan, inputs: set[str], resources: Resources, fixes: list[Fix]) -> dict[str, Part]:
    """Fetches the other images once for all calls. Old documents are left out, or they would crowd every page."""
    originals = {visual.path: visual for visual in plan.visuals if visual.path not in inputs and not visual.is_video}
    others: dict[str, Part] = {}
    own_fixes: list[Fix] = []
    # One page tells what an old file is, however far it is beyond the limit on pages.
    wanted = [replace(each, page_options=_FIRST_PAGE) if each.in_history else each for each in originals.values()]
    for part in (await _load(wanted, resources, own_fixes))[0].parts:
        if isinstance(part, Unreadable):
            others[part.path] = part
        elif not isinstance(part, Visual) or part.path in others:
            continue
        elif part.in_history and part.frames[0].page_count > 1:
            others[part.path] = Text(NOTE)
            fixes.append(Fix(FixCode.IMAGE_EVICTED, part.path, "an earlier document is left out of each page's call"))
        else:
            file = InlineFile(formats.IMAGES.get(part.frames[0].format), part.frames[0].data)
            others[part.path] = replace(originals[part.path], sources=(file,), was_typed=False)
    # The calls report which pages they draw.
    fixes += [fix for fix in own_fixes if fix.code not in (FixCode.PDF_RENDERED, FixCode.PAGES_SELECTED)]
    return others


async def _load(visuals: list[Visual], resources: Resources, fixes: list[Fix]) -> list[Message]:
    return await resources.media.load([Message("", "user", tuple(visuals))], fixes)
