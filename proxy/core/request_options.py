"""What a request asks of the proxy, in the body's `vlm_proxy` field."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from proxy.core.errors import ErrorCode, ProxyError

if TYPE_CHECKING:
    from proxy.core.conversation import Size

FIELD = "vlm_proxy"  # It holds the options in a request, and the list of pages in the reply to one that was split.
SPLIT_ADVICE = (
    'Choose some pages with "vlm_proxy": {"pages": "1-5"}. '
    'In a chat, "vlm_proxy": {"split": "pages"} reads all of them, one at a time.'
)


@dataclass(frozen=True, slots=True)
class PageRange:
    """Runs of pages, each with its first and last number. They count from 1, and None stands for the last page."""

    runs: tuple[tuple[int, int | None], ...]

    def numbers(self, count: int) -> list[int]:
        """Returns those of its pages that a document of `count` pages has, in the document's order."""
        numbers: list[int] = []
        for first, last in sorted(self.runs, key=lambda run: run[0]):
            start = max(first, numbers[-1] + 1) if numbers else first
            numbers += range(start, min(last or count, count) + 1)
        return numbers

    def check(self, count: int, subject: str) -> None:
        """Raises if it names a page beyond the last. `subject` is the document, in words."""
        highest = max(last or first for first, last in self.runs)
        if highest > count:
            message = f"{FIELD}.pages asks for page {highest}, but {subject} has {count} page(s)."
            raise ProxyError(ErrorCode.INVALID_REQUEST, message, f"{FIELD}.pages")


@dataclass(frozen=True, slots=True)
class RequestOptions:
    """The parsed field. Without a `split`, the model's settings decide; without `pages`, all pages are read."""

    split: Literal["pages", "off"] | None = None
    pages: PageRange | None = None
    coordinates: Literal["pixels", "off"] | None = None
    check: bool | None = None  # If it is unset, the answers to the model's own prompts for whole pages are checked.
    slices: Literal["all", "off"] | None = None  # If it is unset, only images that are taller than wide get slices.
    most_letters: int | None = None  # The proxy sets this for a page, whose answer is cut once it has more.
    # The proxy sets this for a second look at coordinates. It holds the sizes to send, by each image's path and page.
    second_look: "Mapping[tuple[str, int], Size] | None" = None
