"""Sends a PDF's pages as their own text, where the model could not read all of their images.

Scans and pages with figures keep their images. A page of a split, and so every transcription, is never sent as text.
A conversation only grows, so a document that went as text on one turn goes as the same text on all later ones.
"""

from collections import Counter
from dataclasses import replace

from proxy.core.conversation import FileOrigin, Part, Text, Unreadable, Visual, with_successors
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.page_content import TextLayer
from proxy.sanitize import text_size
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import budget, counting, crowding, detail, document_pages, files, hints, shapes

PageKey = tuple[str, int]  # These are a page's path and its number.
Layers = dict[PageKey, TextLayer]
_MOST_BYTES_PER_TOKEN = 5  # Prose has fewer, so a text of more than this for each token of its image costs more.
_PAGE_CODES = (FixCode.PDF_RENDERED, FixCode.PDF_TEXT_SENT, FixCode.PAGES_SELECTED)


async def choose(plan: Plan, resources: Resources) -> None:
    """Settles which pages go as images, as text or as both, and applies the limit on the pages that stay images."""
    layers: Layers = {}
    for path, pages in _documents(plan).items():
        try:
            layers |= await _layers(plan, pages, resources)
        except ProxyError as error:
            _give_up(plan, path, error)
    plan.swap_visuals(_sized(visual, layers) for visual in plan.visuals)
    if document_pages.may_go_as_text(plan) and any(layer.lines for layer in layers.values()):
        crowded, blurred = await _troubles(plan, layers, resources)
        _write_out(plan, layers, crowded, blurred)
    for path, pages in _documents(plan).items():
        if len(pages) > plan.settings.max_pdf_pages:
            _give_up(plan, path, _too_many_images(plan, pages))


def _documents(plan: Plan) -> dict[str, list[Visual]]:
    by_path: dict[str, list[Visual]] = {}
    for visual in plan.visuals:
        if visual.frames[0].is_page and not visual.is_split_page:
            by_path.setdefault(visual.path, []).append(visual)
    return by_path


def _key(visual: Visual) -> PageKey:
    return visual.path, visual.frames[0].page_number


def _sized(visual: Visual, layers: Layers) -> Visual:
    layer = layers.get(_key(visual))
    return replace(visual, frames=(replace(visual.frames[0], size=layer.size),), size=layer.size) if layer else visual


async def _layers(plan: Plan, pages: list[Visual], resources: Resources) -> Layers:
    """Reads no further than it takes to know that the document cannot fit."""
    layers: Layers = {}
    images = characters = 0
    for page in pages if pages[0].frames[0].is_pdf_page else ():
        layers[_key(page)] = layer = await resources.media.text_layer(page.frames[0])
        images += not (layer.is_only_text and document_pages.may_go_as_text(plan))
        characters += sum(len(line.text) for line in layer.lines)
        if images > plan.settings.max_pdf_pages:
            raise _too_many_images(plan, pages)
        if len(pages) > plan.settings.max_pdf_pages and characters > counting.most_characters(plan):
            message = f"The text of the PDF's {len(pages)} pages is far more than the context holds."
            raise ProxyError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, f"{message} {document_pages.ADVICE}")
    return layers


async def _troubles(plan: Plan, layers: Layers, resources: Resources) -> tuple[set[PageKey], set[PageKey]]:
    """Returns the pages that have no room as images, and those that are blurred even when they have.

    Older images give way to newer ones, so a page has to share its room only with its own turn and later ones.
    """
    too_long = {path for path, pages in _documents(plan).items() if len(pages) > plan.settings.max_pdf_pages}
    trial = await _as_images(plan, too_long, resources)
    blurred: set[PageKey] = set()
    cheaper_as_image: set[PageKey] = set()
    least_tokens = Counter[PageKey]()
    for visual, smallest in zip(trial.visuals, budget.at_floor(trial, trial.visuals, legible=True), strict=True):
        key, tokens = _key(visual), budget.required_tokens(trial, [smallest])
        text = _text_of(visual, layers[key]) if key in layers and layers[key].lines else ""
        if text and detail.is_lost(trial, visual, 1) and not shapes.asks_for_less(trial, visual):
            blurred.add(key)
            tokens += text_size.estimate(text)
        elif len(text.encode()) > _MOST_BYTES_PER_TOKEN * tokens:
            cheaper_as_image.add(key)
        least_tokens[key] = tokens

    crowded: set[PageKey] = set()
    images = tokens = 0
    room, limit = crowding.room_for_images(trial), plan.limits.images
    for turn in reversed(_turns(plan)):
        keys = set(map(_key, turn))
        images += sum(not visual.is_video for visual in turn)
        tokens += sum(least_tokens[key] for key in keys)
        if limit is not None and images > limit:
            crowded |= keys
        elif tokens > room:
            crowded |= keys - cheaper_as_image
    return crowded | {key for key in layers if key[0] in too_long}, blurred


def _turns(plan: Plan) -> list[list[Visual]]:
    turns: list[list[Visual]] = [[]]
    for message in plan.messages:
        turns[-1] += message.visuals
        if message.role == "assistant":
            turns.append([])
    return turns


async def _as_images(plan: Plan, too_long: set[str], resources: Resources) -> Plan:
    """Returns a copy of the plan in which each image has the size that it would have alone, and its print is known."""
    trial = replace(plan, fixes=[], hinted_geometries={}, resize_causes={})
    trial.settings = plan.settings.model_copy(update={"oversize": "resize"})
    trial.swap_visuals(Text("") if each.is_video or each.path in too_long else each for each in plan.visuals)
    shapes.bring_into_range(trial)
    hints.apply(trial)
    shapes.apply_cap(trial)
    await detail.measure_print(trial, resources)
    await counting.count_text(trial, resources)
    return trial


def _write_out(plan: Plan, layers: Layers, crowded: set[PageKey], blurred: set[PageKey]) -> None:
    """A blurred page that has room keeps its image beside its text, since a question may be about its looks."""
    as_text = dict.fromkeys((path for path, _ in layers), 0)

    def successors(part: Part) -> list[Part]:
        if not (isinstance(part, Visual) and (layer := layers.get(_key(part)))):
            return [part]
        is_replaced = _key(part) in crowded and layer.is_only_text
        if not (is_replaced or _key(part) in blurred):
            return [part]
        as_text[part.path] += 1
        text = Text(_text_of(part, layer), origin=FileOrigin(part.path, part.standing, has_pages=True))
        return [text] if is_replaced else [part, text]

    plan.messages = with_successors(plan.messages, successors)
    files.return_to_tool_results(plan)
    plan.is_long = text_size.is_long(plan)
    drawn = _documents(plan)
    for path in filter(as_text.get, as_text):
        plan.fixes = [fix for fix in plan.fixes if (fix.code, fix.path) != (FixCode.PDF_RENDERED, path)]
        if path in drawn:
            plan.report(FixCode.PDF_RENDERED, path, f"{len(drawn[path])} page(s) sent as images")
        plan.report(FixCode.PDF_TEXT_SENT, path, f"the text of {as_text[path]} page(s) sent")


def _text_of(visual: Visual, layer: TextLayer) -> str:
    page, lines = visual.frames[0], "".join(f"{line.text}\n" for line in layer.lines)
    return f"Text of page {page.page_number} of {page.page_count}:\n{lines}\n"


def _too_many_images(plan: Plan, pages: list[Visual]) -> ProxyError:
    first, limit = pages[0].frames[0], plan.settings.max_pdf_pages
    message = f"The {first.format} has {first.page_count} pages; the limit is {limit} (--max-pdf-pages)"
    if first.is_pdf_page and document_pages.may_go_as_text(plan):
        message += " for scans and pages with figures, and it has more of those"
    return ProxyError(ErrorCode.TOO_MANY_IMAGES, f"{message}. {document_pages.ADVICE}", is_by_setting=True)


def _give_up(plan: Plan, path: str, error: ProxyError) -> None:
    """Refuses the document, or leaves one note in place of its pages, by the same rule as for any other attachment."""
    first = next(visual for visual in plan.visuals if visual.path == path)
    if first.is_refused_for(error):
        raise error.at(path) from None

    def successors(part: Part) -> list[Part]:
        source = part.origin if isinstance(part, Text) else part if isinstance(part, Visual) else None
        if not (source and source.path == path):
            return [part]
        return [Unreadable(path, error.message)] if part is first else []

    plan.messages = with_successors(plan.messages, successors)
    plan.fixes = [fix for fix in plan.fixes if fix.path != path or fix.code not in _PAGE_CODES]
