"""DocTags, the format of docling's models: one <doctag> around elements, each of which begins with its box."""

import re

from proxy.core.page_content import Area

OPENING, CLOSING, PAGE_BREAK = "<doctag>", "</doctag>", "<page_break>"
_STEPS = 500  # A box is given in this many steps across and down the page.
_BOX = re.compile(r"<loc_(\d{1,4})><loc_(\d{1,4})><loc_(\d{1,4})><loc_(\d{1,4})>")
_CORNER = re.compile(r"<rec_(\d{1,4})><rec_(\d{1,4})>")  # Text that is not upright has four of these instead of a box.
_FIGURE = re.compile(rf"<(?:picture|chart)>{_BOX.pattern}")


def is_doctags(answer: str) -> bool:
    return answer.lstrip().startswith(OPENING)


def body(answer: str) -> str:
    return answer.strip().removeprefix(OPENING).removesuffix(CLOSING)


def figures(answer: str) -> list[Area]:
    return [_area(found) for found in _FIGURE.finditer(answer)]


def moved(answer: str, part: Area, turn: int) -> str:
    """Takes the answer for a part of a page that was turned by `turn`, and puts its boxes on the page as it came."""

    def on_page(found: re.Match[str]) -> str:
        return "".join(f"<loc_{round(edge * _STEPS)}>" for edge in _area(found).on_page(part).turned(-turn))

    def corner_on_page(found: re.Match[str]) -> str:
        x, y = (int(value) / _STEPS for value in found.groups())
        return "".join(f"<rec_{round(edge * _STEPS)}>" for edge in Area(x, y, x, y).on_page(part).turned(-turn)[:2])

    return _CORNER.sub(corner_on_page, _BOX.sub(on_page, answer))


def _area(found: re.Match[str]) -> Area:
    return Area(*(int(edge) / _STEPS for edge in found.groups()))
