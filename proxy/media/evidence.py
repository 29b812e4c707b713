"""Gathers what a page's answer is to be compared with: a PDF's real text, and what shows in the pixels."""

from dataclasses import replace

from PIL import Image

from proxy.core.conversation import Size
from proxy.core.page_content import WHOLE, Area, Evidence, Line, TextLayer, turned
from proxy.media import detector, print_size

_STRAY_LINES = 3  # The detector may see this many lines in a photo that has none.
_LEAST_LETTERS = 100  # A page with less real text than this may have the rest as outlines, under a stamp.
_NO_DETECTOR = 'Print in a picture can be checked only with the "documents" extra.'
_NOT_LEGIBLE = "The detector cannot read this print. It knows the Latin alphabet, Chinese and Japanese."


def is_enough(layer: TextLayer) -> bool:
    """Whether the page's real text is all that is printed on it, so that its pixels need no look."""
    return layer.is_only_text and has_much_text(layer)


def has_much_text(layer: TextLayer) -> bool:
    return sum(len(line.text) for line in layer.lines) >= _LEAST_LETTERS


def of_text(layer: TextLayer) -> Evidence:
    turn = layer.turn if layer.lines else 0
    lines = tuple(Line(line.area.turned(turn), line.text) for line in layer.lines)
    pictures = tuple(area.turned(turn) for area in layer.pictures if area.width * area.height < 0.5)
    return Evidence(turned(layer.size, turn), turn, lines, pictures=pictures, print_height=layer.print_height)


def of_pixels(image: Image.Image, layer: TextLayer | None) -> Evidence:
    """The image is a page of a PDF if it has a `layer`. Its real text then counts too."""
    size, height = Size(*image.size), print_size.line_height(image)
    real = layer.lines if layer else ()
    is_unmarked = not real and print_size.is_unmarked(image, must_be_flat=not detector.available())
    evidence = of_text(layer) if layer and real else Evidence(size)
    evidence = replace(evidence, print_height=height or evidence.print_height)
    if not detector.available():
        if layer and real and layer.is_only_text:
            return evidence
        bands = () if real else tuple(Area(0, top, 1, bottom) for top, bottom in print_size.inked_rows(image))
        return replace(evidence, bands=bands, is_blank=is_unmarked, gap=_NO_DETECTOR)
    # A stamp in real text says nothing of the way in which the scan under it lies.
    knows_turn = layer is not None and has_much_text(layer)
    sighting = detector.look_at(image, height, [line.area for line in real], evidence.turn if knows_turn else None)
    if is_unmarked and not any(line.sample for line in sighting.lines):
        return replace(evidence, is_blank=True)
    if layer and real and sighting.lines and not knows_turn:
        evidence = replace(of_text(replace(layer, turn=sighting.turn)), print_height=evidence.print_height)
    elif not real:
        evidence = replace(evidence, size=turned(size, sighting.turn), turn=sighting.turn)
    if knows_turn and not sighting.is_legible and 0 < len(sighting.lines) <= _STRAY_LINES:
        return evidence
    if not sighting.is_legible:
        return replace(evidence, bands=tuple(line.area for line in sighting.lines), gap=_NOT_LEGIBLE)
    return replace(evidence, seen=sighting.lines)


def cut_out(image: Image.Image, turn: int, part: Area) -> Image.Image:
    """Returns a part of the upright page."""
    piece = image if part == WHOLE else image.crop(part.turned(-turn).in_pixels(Size(*image.size)))
    return piece.rotate(-turn, expand=True) if turn else piece
