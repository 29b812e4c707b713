"""Finds the pages of a PDF or a multi-page TIFF that a request is to use. It reads their sizes, and draws none."""

from collections.abc import Sized
from dataclasses import replace
from functools import partial

from proxy.core.conversation import PDF, EncodedImage, Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.page_content import TextLayer
from proxy.core.request_options import SPLIT_ADVICE
from proxy.media import probe, tiff
from proxy.media.limits import MediaLimits
from proxy.media.workers import ClientWorkers

_BYTES_PER_SIZE, _BYTES_PER_LINE = 128, 320  # A page's size, and a line without its text, take this much of the cache.


async def pdf_pages(
    data: bytes, digest: bytes, part: Visual, settings: MediaLimits, workers: ClientWorkers
) -> list[EncodedImage]:
    count = await workers.run_pdf(("page count", digest), lambda reader: reader.page_count(data, digest), lambda _: 0)
    indexes = tuple(number - 1 for number in _chosen(count, PDF, part, settings))
    sizes = await workers.run_pdf(
        ("page sizes", digest, indexes), lambda reader: reader.page_sizes(data, digest, indexes), _weight
    )
    pages = [
        EncodedImage(data, digest, PDF, size, page=index, page_number=index + 1, page_count=count)
        for index, size in zip(indexes, sizes, strict=True)
    ]
    # There may be a thousand pages to split, so each of those is sized by its contents only when its turn comes.
    return pages if part.page_options.split == "pages" else [await sized_by_contents(page, workers) for page in pages]


async def sized_by_contents(page: EncodedImage, workers: ClientWorkers) -> EncodedImage:
    return replace(page, size=(await text_layer(page, workers)).size) if page.is_pdf_page else page


async def text_layer(page: EncodedImage, workers: ClientWorkers) -> TextLayer:
    def weigh(layer: TextLayer) -> int:
        return _BYTES_PER_LINE * (len(layer.lines) + len(layer.pictures)) + sum(len(text) for _, text in layer.lines)

    return await workers.run_pdf(("text layer", page.digest, page.page), lambda reader: reader.text_layer(page), weigh)


async def tiff_pages(
    picture: EncodedImage, part: Visual, settings: MediaLimits, workers: ClientWorkers
) -> list[EncodedImage]:
    """Returns nothing for a TIFF whose only page is its first frame, which is an image like any other."""
    data, digest, limit = picture.data, picture.digest, settings.max_image_megapixels
    sizes = await workers.run_picture(("page sizes", digest, limit), partial(tiff.page_sizes, data, limit), _weight)
    if not sizes or list(sizes) == [0]:
        return []
    frames, pages = list(sizes.items()), []
    for number in _chosen(len(frames), "TIFF", part, settings):
        index, size = frames[number - 1]
        if size.area > limit * 1_000_000:
            raise probe.too_many_pixels(f"Page {number}, {size},", limit)
        pages.append(EncodedImage(data, digest, "TIFF", size, page=index, page_number=number, page_count=len(frames)))
    return pages


def _weight(sizes: Sized) -> int:
    return _BYTES_PER_SIZE * len(sizes)


def _chosen(count: int, kind: str, part: Visual, settings: MediaLimits) -> list[int] | range:
    """Returns the numbers of the pages to use, which must be within the limit."""
    wanted = part.page_options.pages
    if wanted and part.is_editable:
        wanted.check(count, f"the {kind}")
    # The client may have meant the range for a newer document. An older one without any of those pages is used whole.
    numbers = (wanted and wanted.numbers(count)) or range(1, count + 1)
    if part.page_options.split == "pages":
        limit, flag, remedy = settings.max_split_pages, "--max-split-pages", 'Choose some with "pages": "1-100".'
    else:
        limit, flag, remedy = settings.max_pdf_pages, "--max-pdf-pages", SPLIT_ADVICE
    if len(numbers) > limit:
        chosen = f", of which {len(numbers)} are chosen" if len(numbers) < count else ""
        message = f"The {kind} has {count} pages{chosen}; the limit is {limit} ({flag}). {remedy}"
        raise ProxyError(ErrorCode.TOO_MANY_IMAGES, message, is_by_setting=True)
    return numbers
