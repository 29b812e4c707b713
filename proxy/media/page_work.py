"""The work on one page's pixels: measuring its print, gathering evidence of its text, and cutting it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from PIL import Image

from proxy.core.conversation import Box, EncodedImage, Size, Slices
from proxy.core.page_content import Area, Evidence
from proxy.media import colour, documents, evidence, formats, print_size, probe, render, slicing
from proxy.media.pdf import PdfReader
from proxy.media.render import Rendered
from proxy.media.workers import ClientWorkers, Weigh

T = TypeVar("T")
Encode = Callable[[Image.Image], Rendered]


@dataclass(frozen=True)
class PageWork:
    """Takes an image, or a page of a PDF or a TIFF."""

    workers: ClientWorkers

    async def print_height(self, page: EncodedImage) -> float:
        """Returns how high its smaller lines of print are, in its own pixels, or 0 if it has none."""
        key = ("print", page.digest, page.page, page.size)
        if not page.is_pdf_page:
            return await self.workers.run_picture(key, lambda: _print_height(page), lambda _: 0, page.size.area)
        layer = await documents.text_layer(page, self.workers)
        if evidence.has_much_text(layer):
            return layer.print_height * page.size.width / layer.size.width
        return await self._on_pixels(page, (), key, lambda image, _: print_size.line_height(image), lambda _: 0)

    async def evidence(self, page: EncodedImage) -> Evidence:
        """The result is not cached, since a page is seldom transcribed twice."""
        key = ("evidence", page.digest, page.page)
        if not page.is_pdf_page:
            return await self.workers.run_detection(key, lambda: _evidence(page), page.size.area)
        layer = await documents.text_layer(page, self.workers)
        if evidence.is_enough(layer):
            return evidence.of_text(layer)
        drawn = await self._on_pixels(replace(page, size=layer.size), (), ("drawn", *key), lambda image, _: image, None)
        return await self.workers.run_detection(key, lambda: evidence.of_pixels(drawn, layer), 0)

    async def slices(
        self, page: EncodedImage, slices: Slices, size: Size, readable: tuple[str, ...]
    ) -> list[tuple[Box, Rendered]]:
        """Returns where each slice lies, and the slice at `size`."""

        def cut(image: Image.Image, encode: Encode) -> list[tuple[Box, Rendered]]:
            return [(box, encode(piece)) for box, piece in slicing.cut(image, slices, size)]

        def weigh(pieces: list[tuple[Box, Rendered]]) -> int:
            return sum(len(rendered.data or b"") for _, rendered in pieces)

        return await self._on_pixels(page, readable, (page.digest, page.page, slices, size, readable), cut, weigh)

    async def parts(
        self, page: EncodedImage, turn: int, areas: Sequence[Area], readable: tuple[str, ...]
    ) -> list[tuple[EncodedImage, Rendered]]:
        """Returns these parts of the page once it has been turned, each as an image of its own."""
        page = await documents.sized_by_contents(page, self.workers)

        def cut(image: Image.Image, encode: Encode) -> list[tuple[EncodedImage, Rendered]]:
            parts = []
            for area in areas:
                piece = evidence.cut_out(image, turn, area)
                rendered, digest = encode(piece), page.digest + repr((page.page, turn, area, readable)).encode()
                assert rendered.data
                encoded = EncodedImage(rendered.data, digest, formats.sniff(rendered.data), Size(*piece.size))
                parts.append((encoded, rendered))
            return parts

        return await self._on_pixels(page, readable, (page.digest, page.page, turn, *areas, readable), cut, None)

    async def _on_pixels(
        self,
        page: EncodedImage,
        readable: tuple[str, ...],
        key: Hashable,
        work: Callable[[Image.Image, Encode], T],
        weigh: Weigh[T],
    ) -> T:
        """The work gets the whole page as a person sees it, and the way to encode a piece of that."""

        def on_pdf_page(reader: PdfReader) -> T:
            image, fonts = reader.draw(page, page.size)
            return work(image, lambda piece: replace(render.encode(piece, lossless=True), missing_fonts=fonts))

        def on_picture() -> T:
            image, conversions = render.decode(page, readable)
            lossless = "PNG" in readable and render.is_lossless(page)
            return work(image, lambda piece: render.encode(piece, lossless=lossless, conversions=conversions))

        if page.is_pdf_page:
            return await self.workers.run_pdf(key, on_pdf_page, weigh)
        return await self.workers.run_picture(key, on_picture, weigh, page.size.area)


def _evidence(picture: EncodedImage) -> Evidence:
    return evidence.of_pixels(render.decode(picture, ())[0], None)


def _print_height(picture: EncodedImage) -> float:
    """A JPEG is decoded without its colours and at a fraction of its size, and no image is set upright."""
    try:
        with probe.open_image(picture.data, picture.format) as source:
            source.seek(picture.page)
            source.draft("L", Size(*source.size).scaled(1 / print_size.reduction(picture.size)))
            image = colour.as_seen(source)[0]
            return print_size.line_height(image) * max(picture.size) / max(image.size)
    except MemoryError:
        raise
    except Exception:  # Decoders raise anything on bad bytes. Rendering will report the file.
        return 0
