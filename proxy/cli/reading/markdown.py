"""Makes one Markdown file of a document's pages. A page that is not to be trusted says so where it begins."""

import re
from collections.abc import Iterator, Sequence

from proxy.checking.finding import Problem
from proxy.cli.reading import doctags
from proxy.cli.reading.page import Page

_FENCED = re.compile(r"```(?:markdown|md)\n(.*?)\n?```", re.DOTALL)
# The proxy's own messages for these point at a place, which only the review can show.
_IN_GENERAL: dict[str, str] = {
    Problem.TEXT_MISSING: "Some of its text is missing.",
    Problem.TEXT_INVENTED: "Some of this text is not on the page.",
    Problem.TEXT_REPEATED: "Some text is repeated.",
    Problem.NUMBER_DIFFERS: "Some numbers differ from the page.",
}


def of(pages: Sequence[Page]) -> Iterator[str]:
    for page in pages:
        blocks = [f"<!-- page {page.page}: {page.verdict} -->", _warning(page), _body(page)]
        yield "\n" * (page is not pages[0]) + "\n\n".join(filter(None, blocks)) + "\n"


def _warning(page: Page) -> str:
    if not page.needs_review:
        return ""
    subject = f"Page {page.page}" if page.pages else "This file"
    state = "could not be read" if page.verdict == "failed" else "is doubtful"
    messages = dict.fromkeys(_IN_GENERAL.get(each["code"]) or str(each["message"]) for each in page.problems)
    return f"> **{subject} {state}.** " + _literal(" ".join(" ".join(messages).split()))


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&$~]", r"\\\g<0>", text)


def _body(page: Page) -> str:
    text = page.text.strip()
    if page.format == "doctags" and doctags.tag_pattern().search(text):
        converted, left_out = doctags.to_markdown(text)
        return "\n\n".join([converted, *map(_literal, left_out)]).strip()
    fenced = _FENCED.fullmatch(text)  # Chat models often put the whole page into a block of code.
    return fenced[1] if fenced else text
