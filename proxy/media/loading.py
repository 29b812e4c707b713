"""Loads one part: it fetches or decodes the part's sources, and reads their headers."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from blake3 import blake3

from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import (
    PDF,
    EncodedImage,
    FileLabel,
    FileOrigin,
    Part,
    Source,
    Text,
    UninspectedMedia,
    Visual,
)
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.core.inline_files import InlineFile
from proxy.core.memory import MIB, Reservation
from proxy.media import data_url, documents, formats, local_files, office, probe, sound, text_files, video
from proxy.media.fetch import Download, Fetcher, too_many_bytes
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
    declared: str | None = None  # This is the type in its data URL, or the one that its server gave.
    is_private: bool = False  # It is from one of the hosts or folders that the operator allows.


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
        self._newest_bytes = self._unpacked_bytes = 0

    async def load(self, part: Visual | UninspectedMedia, fixes: list[Fix]) -> list[Part]:
        """Loads one part. A visual gets its frames, a document becomes its pages, and audio is made inline."""
        if isinstance(part, Visual):
            if part.file_label:
                return [await self._any_file(part, part.file_label, fixes)]
            return await self._visual(part, fixes)
        if part.kind == "input_audio":  # Its data stays as it came, unless it has to be cut.
            return await self._sound(part, await self._workers.run_probe(partial(_sound_in, part.url)), fixes)
        data, kind, *_ = await self._file(part.url, part, fixes)
        mime = (formats.SOUNDS | formats.VIDEOS).get(kind)
        if not mime:
            message = f"This is not WAV, MP3, Ogg, FLAC or MP4: it is {formats.describe(kind)}."
            raise ProxyError(ErrorCode.INVALID_MEDIA, message)
        return await self._sound(replace(part, url=InlineFile(mime, data)), data, fixes)

    async def _sound(self, part: UninspectedMedia, data: bytes, fixes: list[Fix]) -> list[Part]:
        if part.longest is None:
            return [part]
        digest, limit = await self._workers.run_probe(partial(_digest, data)), self._settings.max_body_mib
        seconds = await self._workers.run_picture(("seconds", digest), partial(sound.seconds_of, data), lambda _: 0)
        if seconds <= part.longest + sound.PADDING:
            return [replace(part, seconds=seconds)]

        def weigh(pieces: list[tuple[bytes, float]]) -> int:
            return sum(len(wav) for wav, _ in pieces)

        work = partial(sound.cut, data, seconds, part.longest, limit)
        pieces = await self._workers.run_video(("cut", digest, part.longest, limit), work, weigh)
        await self._hold(weigh(pieces))
        detail = f"{seconds:.0f} s in {len(pieces)} parts of at most {part.longest:g} s"
        fixes.append(Fix(FixCode.AUDIO_CUT, part.path, detail))
        return [replace(part, url=InlineFile("audio/wav", wav), seconds=length) for wav, length in pieces]

    async def _any_file(self, part: Visual, label: FileLabel, fixes: list[Fix]) -> Part:
        """Returns the file's text, or else an inline part of the kind that it holds, which has yet to be loaded."""
        source, was_fetched = part.sources[0], is_fetched(part)
        if was_fetched:
            file = await self._file(source, part, fixes)
            label = FileLabel(label.name or _name_in(str(source)), label.mime or file.declared or "")
        else:
            file = await self._workers.run_probe(partial(self._decoded, source, part))
        if file.kind in formats.OFFICE or text_files.is_text(file.data, file.kind, label, was_fetched):
            text = await self._text(file, label)
            fixes.append(Fix(FixCode.FILE_READ, part.path, f"{len(text):,} characters of text"))
            return Text(text, origin=FileOrigin(part.path, part.standing))
        if not formats.is_media(file.kind):
            message = f"This is no readable image, PDF, text or Office file: it is {formats.describe(file.kind)}."
            raise ProxyError(ErrorCode.INVALID_MEDIA, message)
        inline = InlineFile(_MIME_TYPES.get(file.kind) if was_fetched else file.declared, file.data)
        if file.kind in formats.SOUNDS or (file.kind in formats.VIDEOS and label.mime.startswith("audio/")):
            return UninspectedMedia(part.path, "audio_url", inline, part.standing)
        return replace(part, sources=(inline,), is_video=file.kind in formats.VIDEOS, file_label=None)

    async def _text(self, file: _File, label: FileLabel) -> str:
        if file.is_private and not self._settings.allow_private_text:  # Such a place may hold keys and settings too.
            message = "Only media is read from a private host or a folder. Send it inline, or see --allow-private-text."
            raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, message, is_by_setting=True)
        if file.kind in formats.OFFICE:
            key = ("office", await self._workers.run_probe(partial(_digest, file.data)))
            text = await self._workers.run_pdf(key, lambda pdf: office.to_markdown(file.data, pdf.max_memory_mib), len)
        else:
            text = await self._workers.run_probe(partial(text_files.decode, file.data, label.mime))
        await self._hold(len(text))
        return await self._workers.run_probe(partial(text_files.under_name, text, label.name))

    async def _hold(self, size: int) -> None:
        """Counts what files have been unpacked to, which can be many times their size."""
        self._unpacked_bytes += size
        if self._unpacked_bytes > self._settings.max_body_mib * MIB:
            message = f"The request's files unpack to more than {self._settings.max_body_mib} MiB (--max-body-mib)."
            raise ProxyError(ErrorCode.BODY_TOO_LARGE, message, is_by_setting=True)
        await self._reservation.add(size)

    async def _visual(self, part: Visual, fixes: list[Fix]) -> list[Part]:
        files = await gather_or_cancel(partial(self._file, source, part, fixes) for source in part.sources)
        data, kind, picture, *_ = files[0]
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
                download = await self._fetcher.fetch(address, self._settings, meter, is_resent=part.in_history)
            else:
                download = Download(await self._local_file(address, part), "", is_private=True)
        fixes.append(Fix(FixCode.MEDIA_FETCHED, part.path, "fetched and sent inline"))
        # A server's type serves only to tell what a file of any kind is meant to be.
        declared = download.content_type if isinstance(part, Visual) and part.file_label else None
        return _File(download.data, formats.sniff(download.data), None, declared, download.is_private)

    async def _local_file(self, address: str, part: Visual | UninspectedMedia) -> bytes:
        folders = self._settings.allow_media_path
        size = await self._workers.run_probe(partial(local_files.size_of, address, folders))
        if size > self._settings.max_image_mib * MIB:
            raise too_many_bytes(self._settings.max_image_mib)
        await self._meter(part, size)
        return await self._workers.run_probe(partial(local_files.read, address, folders, size))

    async def _inline_file(self, source: Source, part: Visual | UninspectedMedia, fixes: list[Fix]) -> _File:
        file = await self._workers.run_probe(partial(self._decoded, source, part))
        is_video = isinstance(part, Visual) and part.is_video and formats.could_be_video(file.kind)
        if file.kind != PDF and file.declared != (_video_type(file) if is_video else _MIME_TYPES.get(file.kind)):
            fixes.append(Fix(FixCode.PART_NORMALIZED, part.path, "the data URL was respelled"))
        return file

    def _decoded(self, source: Source, part: Visual | UninspectedMedia) -> _File:
        """Decodes inline data. It also reads a still image's header, which saves a second trip to a thread."""
        is_any_file = isinstance(part, Visual) and part.file_label is not None
        is_still = isinstance(part, Visual) and not (part.is_video or is_any_file)
        data, declared = _inline(source, is_any_file)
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


def _name_in(address: str) -> str:
    return unquote(re.split("[?#]", address.strip())[0].rpartition("/")[2])


def _sound_in(source: Source) -> bytes:
    """Returns nothing for data that is not base64, which is for the engine to judge."""
    with suppress(ProxyError):
        return data_url.decode(str(source))[0]
    return b""


def _inline(source: Source, is_any_file: bool) -> tuple[bytes, str | None]:
    """Returns the bytes, and the type that was declared for them. Bare base64 must be media, unless `is_any_file`."""
    if isinstance(source, InlineFile):
        if source.mime or is_any_file or formats.is_media(formats.sniff(source.files[0])):
            return source.files[0], source.mime
    elif data_url.declared_type(source) is not None:
        return data_url.decode(source)
    elif data := _bare_base64(source):
        return data, None
    elif is_any_file and (bare := InlineFile.read(source.encode().translate(None, b"\r\n"))):
        return bare.files[0], None
    message = "Expected an http(s) URL, a base64 data URL, or a file: URL. Other schemes are refused."
    raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, message)
