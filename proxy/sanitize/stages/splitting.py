"""Decides whether a request becomes one engine call per page. `exchange/pages.py` then makes the calls."""

from collections.abc import Iterator
from dataclasses import replace

from proxy.core.conversation import EncodedImage, Message, Part, Route, Slices, Text, Unreadable, Visual, parts_of
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.core.inline_files import InlineFile
from proxy.core.json_values import dig
from proxy.core.memory import MIB
from proxy.core.request_options import FIELD, PageRange, RequestOptions
from proxy.discovery.model_info import NOTE
from proxy.engines.responses import OWN_ROUTE_ONLY
from proxy.media import formats, render
from proxy.media.loading import FETCHES_AT_ONCE
from proxy.sanitize import documents
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.split import CONSTRAINTS, ID_FIELDS, Page, Split
from proxy.sanitize.stages import document_pages, shapes, slices

_ROUTES = (Route.CHAT, Route.RESPONSES, Route.MESSAGES, Route.COUNT_TOKENS)
_LONGEST_PAGE = 2048  # pixels; a shorter image that the model sees well is no more than one call can read
# What these ask for belongs to one answer, and has no meaning for several that are joined.
_UNMERGEABLE = (
    *("tools", "functions", "logprobs", "top_logprobs"),
    *("echo", "return_token_ids", "use_beam_search", "audio"),
)
_FIRST_PAGE = RequestOptions(pages=PageRange(((1, 1),)))


async def split_document(plan: Plan, resources: Resources) -> None:
    """Gives the plan a `split` if the newest turn is to be read page by page."""
    is_asked_for = plan.options.split == "pages"
    if not (is_asked_for or _is_default(plan)):
        return
    attachments = [visual for message in plan.messages for visual in message.visuals if _is_input(message, visual)]
    fixes: list[Fix] = []
    loaded = await _load_inputs(plan, attachments, resources, fixes)
    if not loaded:
        return
    if not (is_asked_for or _is_document_to_split(plan, loaded) or _is_sliced_unasked(plan, loaded)):
        return
    document_pages.check_range_is_used(plan, loaded)
    found = await _pages_and_slices(plan, loaded, resources, fixes)
    fixes.append(Fix(FixCode.DOCUMENT_SPLIT, found[0].path, f"{len(found)} call(s), one for each page or slice"))
    fixes += [Fix(FixCode.FIELD_DROPPED, name, "calls cannot share an id") for name in ID_FIELDS if name in plan.fields]
    others = await _load_others(plan, {visual.path for visual in loaded}, resources, fixes)
    plan.split = Split(
        pages=found,
        others=others,
        fixes=tuple(fixes),
        wants_json=_wants_json(plan),
        is_editable=any(visual.is_editable for visual in loaded),
    )


def reject_unmergeable(plan: Plan) -> None:
    """Refuses a client's own request for splitting, if the pages' replies could not be made into one."""
    if plan.options.split != "pages":
        return
    if plan.route not in _ROUTES:
        message = f"{FIELD}.split works only on the chat, Responses and Messages routes."
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message, f"{FIELD}.split")
    for name in _unmergeable_fields(plan):
        message = f"{name} cannot be combined with {FIELD}.split, which joins the pages' answers into one text."
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message, name)


def _is_default(plan: Plan) -> bool:
    """A default never causes a refusal: a request that cannot be split goes to the engine in one call."""
    if (plan.options.split or plan.settings.split or plan.model.profile.split) != "pages":
        return False
    return plan.route in _ROUTES and not any(_unmergeable_fields(plan))


def _is_document_to_split(plan: Plan, inputs: list[Visual]) -> bool:
    """A lone page already suits a model that takes one, so a profile's default leaves it its ordinary reply."""
    most_pages = max(visual.frames[0].page_count for visual in inputs)
    if most_pages == 1 and len(inputs) == 1:
        return plan.settings.split == "pages"
    return most_pages > 0


def _is_sliced_unasked(plan: Plan, inputs: list[Visual]) -> bool:
    """The engine alone takes a tall image, so it is sliced by default only if the reply keeps its meaning and shape."""
    if len(inputs) > 1 or not _may_slice(plan, inputs[0]):
        return False
    if plan.native.get("store") or plan.fields.get("continue_final_message") or plan.features.prefill:
        return False
    geometry, image = plan.model.geometry, inputs[0]
    is_illegible = documents.is_illegible(geometry, image.sized(geometry.in_range(image.original)), 1)
    return is_illegible or image.original.height > _LONGEST_PAGE


def _may_slice(plan: Plan, visual: Visual) -> bool:
    """Only a client that asked for splitting expects each slice to have its own coordinates, or its own JSON."""
    if not _is_tall(visual):
        return False
    if plan.options.split == "pages":
        return True
    declared = plan.options.coordinates or plan.settings.coordinates
    if "slices" in plan.settings.disable or declared in ("pixels", "relative"):
        return False
    has_format = dig(plan.fields, "response_format", "type") not in (None, "text")
    is_constrained = has_format or _wants_json(plan) or any(map(plan.fields.get, CONSTRAINTS))
    return not (is_constrained or slices.asks_for_coordinates(plan) or shapes.asks_for_less(plan, visual))


def _is_tall(visual: Visual) -> bool:
    """A wide image stays whole, since each call would get only a part of every line."""
    return documents.is_thin(visual.original) and visual.original.aspect < 1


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
        if len(loaded) > limit and (plan.options.split or any(each.frames[0].is_page for each in loaded)):
            if not (plan.options.split or all(each.is_editable for each in loaded)):
                return []  # Nobody can take the surplus back, so one ordinary call evicts it.
            message = f"The request has more than {limit} pages (--max-split-pages). Send fewer at a time."
            raise ProxyError(ErrorCode.TOO_MANY_IMAGES, message, loaded[limit].path)
    return loaded


async def _pages_and_slices(
    plan: Plan, inputs: list[Visual], resources: Resources, fixes: list[Fix]
) -> tuple[Page, ...]:
    """Slices are cut now and held to the end, so that their image is decoded only once."""
    found: list[Page] = []
    held = 0
    for index, visual in enumerate(inputs):
        picture = visual.frames[0]
        whole = Page(visual.path, picture, picture.page_number or 1)
        calls_left = plan.settings.max_split_pages - len(found) - (len(inputs) - index - 1)
        may_slice = _may_slice(plan, visual)
        layout = documents.slices_for_calls(plan.model.geometry, picture.size, calls_left) if may_slice else None
        if not layout or layout.count < 2:
            found.append(whole)
            continue
        if picture.is_page and held > plan.settings.max_body_mib * MIB:
            problem = f'The tall pages before page {whole.number} fill --max-body-mib. Choose fewer with "pages".'
            raise ProxyError(ErrorCode.TOO_MANY_IMAGES, problem).at(visual.path)
        try:
            pieces = await _sliced(plan, whole, layout, resources, fixes)
        except ProxyError as error:
            if error.code is not ErrorCode.INVALID_MEDIA:
                raise
            pieces = [whole]  # Its own call will fail in the same way, and the other pages are not lost.
        held += sum(len(piece.image.data) for piece in pieces if piece.slice)
        found += pieces
    return tuple(found)


async def _sliced(plan: Plan, whole: Page, layout: Slices, resources: Resources, fixes: list[Fix]) -> list[Page]:
    readable = plan.model.dialect.capabilities.image_formats
    pieces = await resources.media.cut(whole.image, layout, layout.size, readable)
    fixes += render.fixes_for([rendered for _, rendered in pieces], whole.path, whole.image)
    detail = f"{whole.image.size} to {layout.count} slices of {layout.size}"
    fixes.append(Fix(FixCode.IMAGE_SLICED, whole.path, detail))
    found = []
    for number, (box, rendered) in enumerate(pieces, 1):
        assert rendered.data
        digest = whole.image.digest + repr((whole.image.page, box, layout.size, rendered.mime)).encode()
        image = EncodedImage(rendered.data, digest, formats.sniff(rendered.data), layout.size)
        found.append(replace(whole, image=image, slice={"number": number, "count": layout.count, "box": box._asdict()}))
    return found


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
