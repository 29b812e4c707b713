"""Loads one part: it fetches or decodes the part's sources, and reads their headers."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from blake3 import blake3

from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import PDF, EncodedImage, Part, Source, UninspectedMedia, Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.core.inline_files import InlineFile
from proxy.core.memory import MIB, Reservation
from proxy.media import data_url, documents, formats, local_files, probe, video
from proxy.media.fetch import Fetcher, too_many_bytes
from proxy.media.limits import MediaLimits
from proxy.media.workers import ClientWorkers

FETCHES_AT_ONCE = 16
_HTTP = re.compile(r"\s*https?://", re.IGNORECASE)
_LOCAL = re.compile(r"\s*(?:file:|/[^/])", re.IGNORECASE)
_VIDEO_TYPE = re.compile(r"video/[a-z0-9.+-]{1,60}")
_MIME_TYPES = formats.IMAGES | formats.VIDEOS | formats.SOUNDS


def is_fetched(part: Visual | UninspectedMedia) -> bool:
    """Whether any of the part's bytes come from outside the request's body."""
    sources = part.sources if isinstance(part, Visual) else [part.url]
    return any(isinstance(source, str) and (_HTTP.match(source) or _is_local(source)) for source in sources)


class _File(NamedTuple):
    data: bytes
    kind: str
    picture: EncodedImage | None = None  # It is set if the header has been read already.
    declared: str | None = None  # This is the type in its data URL.


class Loader:
    """Loads the media parts of one request, and counts the bytes that it fetches against the request's limits."""

    def __init__(
        self, settings: MediaLimits, fetcher: Fetcher, workers: ClientWorkers, reservation: Reservation
    ) -> None:
        self.fetched: dict[str, int] = {}  # It counts the bytes fetched for each part, by the part's path.
        self._settings = settings
        self._fetcher = fetcher
        self._workers = workers
        self._reservation = reservation
        self._fetch_slots = asyncio.Semaphore(FETCHES_AT_ONCE)
        self._newest_bytes = 0

    async def load(self, part: Visual | UninspectedMedia, fixes: list[Fix]) -> list[Part]:
        """Loads one part. A visual gets its frames, a document becomes its pages, and audio is made inline."""
        if isinstance(part, Visual):
            return await self._visual(part, fixes)
        data, kind, *_ = await self._file(part.url, part, fixes)
        mime = (formats.SOUNDS | formats.VIDEOS).get(kind)
        if not mime:
            message = f"This is not WAV, MP3, Ogg, FLAC or MP4: it is {formats.describe(kind)}."
            raise ProxyError(ErrorCode.INVALID_MEDIA, message)
        return [replace(part, url=InlineFile(mime, data))]

    async def _visual(self, part: Visual, fixes: list[Fix]) -> list[Part]:
        files = await gather_or_cancel(partial(self._file, source, part, fixes) for source in part.sources)
        data, kind, picture, _ = files[0]
        if len(files) == 1 and (pages := await self._pages(part, files[0], fixes)):
            return [replace(part, is_video=False, sources=(), frames=(page,), size=page.size) for page in pages]
        if len(files) == 1 and picture:
            frames: tuple[EncodedImage, ...] = (picture,)
        elif len(files) == 1 and part.is_video and formats.could_be_video(kind) and video.available():
            return [await self._video(part, files[0])]
        elif len(files) == 1 and part.is_video and kind in formats.VIDEOS:
            fixes.append(Fix(FixCode.VIDEO_UNBUDGETED, part.path, "the proxy lacks the `video` extra"))
            return [UninspectedMedia(part.path, "video_url", InlineFile(_video_type(files[0]), data), part.standing)]
        else:
            frames = await self._workers.run_probe(lambda: tuple(self._picture(file.data, file.kind) for file in files))
        return [replace(part, sources=(), frames=frames, size=frames[0].size)]

    async def _file(self, source: Source, part: Visual | UninspectedMedia, fixes: list[Fix]) -> _File:
        if isinstance(source, InlineFile) or not (_HTTP.match(source) or _is_local(source)):
            return await self._inline_file(source, part, fixes)
        address, meter = source.strip(), partial(self._meter, part)
        async with self._fetch_slots:
            if _HTTP.match(address):
                data = await self._fetcher.fetch(address, self._settings, meter, is_resent=part.in_history)
            else:
                data = await self._local_file(address, part)
        fixes.append(Fix(FixCode.MEDIA_FETCHED, part.path, "fetched and sent inline"))
        return _File(data, formats.sniff(data))

    async def _local_file(self, address: str, part: Visual | UninspectedMedia) -> bytes:
        folders = self._settings.allow_media_path
        size = await self._workers.run_probe(partial(local_files.size_of, address, folders))
        if size > self._settings.max_image_mib * MIB:
            raise too_many_bytes(self._settings.max_image_mib)
        await self._meter(part, size)
        return await self._workers.run_probe(partial(local_files.read, address, folders, size))

    async def _inline_file(self, source: Source, part: Visual | UninspectedMedia, fixes: list[Fix]) -> _File:
        is_still = isinstance(part, Visual) and not part.is_video
        file = await self._workers.run_probe(partial(self._decoded, source, is_still))
        is_video = isinstance(part, Visual) and part.is_video and formats.could_be_video(file.kind)
        if file.kind != PDF and file.declared != (_video_type(file) if is_video else _MIME_TYPES.get(file.kind)):
            fixes.append(Fix(FixCode.PART_NORMALIZED, part.path, "the data URL was respelled"))
        return file

    def _decoded(self, source: Source, is_still: bool) -> _File:
        """Decodes inline data. It also reads a still image's header, which saves a second trip to a thread."""
        data, declared = _inline(source)
        if len(data) > self._settings.max_image_mib * MIB:
            raise too_many_bytes(self._settings.max_image_mib)
        kind = formats.sniff(data)
        picture = self._picture(data, kind) if is_still and kind in formats.IMAGES else None
        return _File(data, kind, picture, declared)

    async def _meter(self, part: Visual | UninspectedMedia, amount: int, clock: asyncio.Timeout | None = None) -> None:
        """Counts fetched bytes against the limit on a body, and waits until there is memory for them."""
        self.fetched[part.path] = self.fetched.get(part.path, 0) + amount
        self._newest_bytes += 0 if part.in_history else amount
        if max(self._newest_bytes, self.fetched[part.path]) > self._settings.max_body_mib * MIB:
            raise over_body_limit(self._settings)
        await self._reservation.add(amount, clock)

    def _picture(self, data: bytes, kind: str) -> EncodedImage:
        if kind not in formats.IMAGES:
            message = f"This is not an image in a format such as JPEG or PNG: it is {formats.describe(kind)}."
            raise ProxyError(ErrorCode.INVALID_MEDIA, message)
        size = probe.upright_size(data, kind, self._settings.max_image_megapixels)
        return EncodedImage(data, _digest(data), kind, size)

    async def _pages(self, part: Visual, file: _File, fixes: list[Fix]) -> list[EncodedImage]:
        """Returns nothing unless the file is a document."""
        pages: list[EncodedImage] = []
        if file.kind == PDF:
            digest = await self._workers.run_probe(partial(_digest, file.data))
            pages = await documents.pdf_pages(file.data, digest, part, self._settings, self._workers)
            fixes.append(Fix(FixCode.PDF_RENDERED, part.path, f"{len(pages)} page(s) sent as images"))
        elif file.kind == "TIFF":
            picture = file.picture or await self._workers.run_probe(partial(self._picture, file.data, file.kind))
            pages = await documents.tiff_pages(picture, part, self._settings, self._workers)
        if pages and len(pages) < pages[0].page_count:
            fixes.append(Fix(FixCode.PAGES_SELECTED, part.path, f"{len(pages)} of {pages[0].page_count} pages"))
        return pages

    async def _video(self, part: Visual, file: _File) -> Visual:
        digest, limit = await self._workers.run_probe(partial(_digest, file.data)), self._settings.max_image_megapixels
        summary = await self._workers.run_video(
            ("summary", digest, limit),
            partial(video.summarize, file.data, limit),
            lambda made: len(made.preview),
        )
        timeline = replace(summary.timeline, number=part.timeline.number, file=InlineFile(_video_type(file), file.data))
        first = EncodedImage(summary.preview, digest, "JPEG", summary.size)
        return replace(part, sources=(), frames=(first,), size=summary.size, timeline=timeline)


def over_body_limit(settings: MediaLimits) -> ProxyError:
    message = f"The request's URLs hold more than {settings.max_body_mib} MiB in all (--max-body-mib)."
    return ProxyError(ErrorCode.BODY_TOO_LARGE, message, is_by_setting=True)


def _video_type(file: _File) -> str:
    """Returns the type that the client declared, since engines ignore it. But video/jpeg means a list of frames."""
    declared = file.declared or ""
    if _VIDEO_TYPE.fullmatch(declared) and declared != "video/jpeg":
        return declared
    return _MIME_TYPES.get(file.kind, "video/mp4")


def _digest(data: bytes) -> bytes:
    return blake3(data).digest()


def _is_local(source: str) -> bool:
    """Whether the source is a file: URL or an absolute path. Bare base64 can begin with a slash too, as JPEG's does."""
    return len(source) <= local_files.LONGEST_ADDRESS and bool(_LOCAL.match(source)) and not _bare_base64(source)


def _bare_base64(source: str) -> bytes | None:
    with suppress(ProxyError):
        data, _ = data_url.decode(source)
        return data if formats.is_media(formats.sniff(data)) else None
    return None


def _inline(source: Source) -> tuple[bytes, str | None]:
    """Returns the bytes, and the type that was declared for them."""
    if isinstance(source, InlineFile):
        if source.mime or formats.is_media(formats.sniff(source.files[0])):
            return source.files[0], source.mime
    elif data_url.declared_type(source) is not None:
        return data_url.decode(source)
    elif data := _bare_base64(source):
        return data, None
    message = "Expected an http(s) URL, a base64 data URL, or a file: URL. Other schemes are refused."
    raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, message)
