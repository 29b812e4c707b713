"""Documents whose pages share one prompt: which of the pages are sent, and how the model can tell them apart."""

from collections import Counter
from dataclasses import replace

from proxy.core.conversation import Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.request_options import SPLIT_ADVICE, RequestOptions
from proxy.sanitize.plan import Plan

ADVICE = f"{SPLIT_ADVICE} The operator can make that the default with --split pages."
_MOST_LONG_DOCUMENTS = 32  # This bounds the work for a request of very many.


def may_go_as_text(plan: Plan) -> bool:
    """A model that only transcribes, a request for pixels and a vector all need the page's image."""
    is_for_image = plan.model.profile.split == "pages" or plan.options.coordinates == "pixels"
    return plan.leaves_room_for_answer and not is_for_image and "detail" not in plan.settings.disable


def select(plan: Plan) -> None:
    """Marks each attachment with the client's range, so that only those pages are loaded.

    The latest may have as many pages as a split, since those that go as text do not count towards --max-pdf-pages.
    """
    visuals = plan.visuals
    first_long = len(visuals) - _MOST_LONG_DOCUMENTS if may_go_as_text(plan) else len(visuals)
    usual = RequestOptions(pages=plan.options.pages)
    long = replace(usual, split="pages")
    plan.swap_visuals(replace(each, page_options=usual if i < first_long else long) for i, each in enumerate(visuals))


def label(plan: Plan) -> None:
    """Bare images would tell the model neither a page's number nor where a document ends."""
    require_document(plan)
    if not plan.leaves_room_for_answer:  # Labels would change what is embedded or scored.
        return
    pages_sent = Counter(visual.path for visual in plan.visuals if visual.frames[0].is_page)

    def labelled(visual: Visual) -> Visual:
        if pages_sent[visual.path] < 2:
            return visual
        page = visual.frames[0]
        return replace(visual, labels=(f"Page {page.page_number} of {page.page_count}:",))

    plan.swap_visuals(map(labelled, plan.visuals))


def require_document(plan: Plan) -> None:
    check_range_is_used(plan, plan.visuals)


def check_range_is_used(plan: Plan, visuals: list[Visual]) -> None:
    """A range that nothing could follow is a mistake. In a longer conversation, its document may be gone by now."""
    wanted = plan.options.pages
    if not wanted or any(message.role == "assistant" for message in plan.messages[:-1]):
        return
    if not any(visual.frames[0].is_page for visual in visuals):
        wanted.check(1, "an input that is neither a PDF nor a multi-page TIFF")


def with_advice(error: ProxyError, plan: Plan) -> ProxyError:
    """Adds the remedy to the refusal of a prompt that a document's pages have made too long."""
    pages = sum(visual.frames[0].is_page for visual in plan.visuals if visual.frames and not visual.in_history)
    if pages < 2 or error.code not in (ErrorCode.TOO_MANY_IMAGES, ErrorCode.CONTEXT_LENGTH_EXCEEDED):
        return error
    if error.message.endswith(ADVICE):
        return error
    has_text = any(fix.code is FixCode.PDF_TEXT_SENT for fix in plan.fixes)
    size = f"The document has {pages} pages{' that need their images' if has_text else ''}."
    return ProxyError(error.code, f"{error.message} {size} {ADVICE}", error.param)
