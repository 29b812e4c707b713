"""The media of one request. It remembers what it loaded and what proved broken, for when the request is replanned."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from proxy.allowance import Lease
from proxy.conversation import Message, Part, Picture, Recording, Unreadable, Visual
from proxy.errors import ErrorCode, ProxyError
from proxy.fixes import Fix, FixCode
from proxy.media import data_url, formats, pdf, probe, render, video
from proxy.media.fetch import Fetcher, too_many_bytes
from proxy.media.workshop import Workshop
from proxy.settings import MIB, Settings

T = TypeVar("T")
Outcome = tuple[list[Part], list[Fix]]

_HTTP = re.compile(r"\s*https?://", re.IGNORECASE)
_FETCHES_AT_ONCE = 16
_VIDEO_PIXELS = 16_000_000  # a decoder's reference frames, roughly
_NOT_THE_PARTS_FAULT = (ErrorCode.OVERLOADED, ErrorCode.BODY_TOO_LARGE)


class RequestMedia:
    def __init__(self, settings: Settings, fetcher: Fetcher, workshop: Workshop, lease: Lease) -> None:
        self._settings = settings
        self._fetcher = fetcher
        self._workshop = workshop
        self._lease = lease
        self._fetch_slots = asyncio.Semaphore(_FETCHES_AT_ONCE)
        self._fetched_bytes = 0
        self._loaded: dict[tuple[str, int], Outcome] = {}
        self._broken: dict[str, Unreadable] = {}

    async def load(self, messages: list[Message], fixes: list[Fix]) -> list[Message]:
        """Gives each visual its frames and makes recordings inline. A PDF becomes one visual per page."""
        return await self._each(messages, fixes, self._load)

    async def render(
        self, messages: list[Message], fixes: list[Fix], is_clip: Callable[[Visual], bool]
    ) -> list[Message]:
        """Gives each visual its URLs: one per frame, or one for all where `is_clip`."""

        async def render_part(part: Visual | Recording) -> Outcome:
            return await self._render(part, is_clip(part)) if isinstance(part, Visual) else ([part], [])

        return await self._each(messages, fixes, render_part)

    async def _each(
        self, messages: list[Message], fixes: list[Fix], work: Callable[[Visual | Recording], Awaitable[Outcome]]
    ) -> list[Message]:
        """A failure in the newest turn is raised at once; one in the history leaves an `Unreadable`."""

        async def attempt(part: Visual | Recording) -> Outcome:
            try:
                return await work(part)
            except ProxyError as error:
                if not part.in_history or error.code in _NOT_THE_PARTS_FAULT:
                    raise error.at(part.path) from None
                self._broken[part.path] = Unreadable(part.path, error.message)
                return [self._broken[part.path]], []

        media = [part for message in messages for part in message.parts if isinstance(part, Visual | Recording)]
        if not media:
            return messages
        outcomes = await _together(map(attempt, media))
        fixes.extend(fix for _, made in outcomes for fix in made)
        results = iter(outcomes)

        def successors(part: Part) -> list[Part]:
            return next(results)[0] if isinstance(part, Visual | Recording) else [part]

        return [message.with_parts(new for part in message.parts for new in successors(part)) for message in messages]

    async def _load(self, part: Visual | Recording) -> Outcome:
        if part.path in self._broken:
            return [self._broken[part.path]], []
        key = (part.path, part.frame_count if isinstance(part, Visual) else 0)
        if key not in self._loaded:
            fixes: list[Fix] = []
            loading = self._visual(part, fixes) if isinstance(part, Visual) else self._recording(part, fixes)
            self._loaded[key] = (await loading, fixes)
        return self._loaded[key]

    async def _recording(self, part: Recording, fixes: list[Fix]) -> list[Part]:
        data, kind = await self._bytes(part.url, part.path, fixes)
        if kind not in formats.SOUNDS and kind not in formats.VIDEOS:
            raise ProxyError(
                ErrorCode.INVALID_MEDIA, f"This is not WAV, MP3, Ogg, FLAC or MP4: it is {formats.in_words(kind)}."
            )
        return [replace(part, url=data_url.encode(data, formats.SOUNDS.get(kind) or formats.VIDEOS[kind]))]

    async def _visual(self, part: Visual, fixes: list[Fix]) -> list[Part]:
        files = await _together(self._bytes(source, part.path, fixes) for source in part.sources)
        data, kind = files[0]
        if len(files) == 1 and kind == "PDF":
            pages = await self._workshop.inspect(partial(self._pages, data))
            fixes.append(Fix(FixCode.PDF_RENDERED, part.path, f"{len(pages)} page(s) sent as images"))
            return [replace(part, is_video=False, sources=(), frames=(page,), size=page.size) for page in pages]
        if len(files) == 1 and part.is_video and kind in video.DEMUXERS and video.available():
            frames = await self._video_frames(data, kind)
            fixes.append(Fix(FixCode.VIDEO_SAMPLED, part.path, f"{len(frames)} frame(s) taken from the file"))
        elif len(files) == 1 and part.is_video and kind in formats.VIDEOS:
            fixes.append(Fix(FixCode.VIDEO_UNBUDGETED, part.path, "the proxy lacks the `video` extra"))
            return [Recording(part.path, "video_url", data_url.encode(data, formats.VIDEOS[kind]), part.in_history)]
        else:
            frames = await self._workshop.inspect(lambda: tuple(self._picture(*file) for file in files))
        return [replace(part, sources=(), frames=frames, size=frames[0].size)]

    async def _bytes(self, source: str, path: str, fixes: list[Fix]) -> tuple[bytes, str]:
        if _HTTP.match(source):
            async with self._fetch_slots:
                data = await self._fetcher.fetch(source.strip(), self._meter)
            fixes.append(Fix(FixCode.MEDIA_FETCHED, path, "fetched and sent inline"))
            return data, formats.sniff(data)
        data, declared = await self._workshop.inspect(partial(_inline, source))
        if len(data) > self._settings.max_image_mib * MIB:
            raise too_many_bytes(self._settings.max_image_mib)
        kind = formats.sniff(data)
        if kind != "PDF" and declared != (formats.IMAGES | formats.VIDEOS | formats.SOUNDS).get(kind):
            fixes.append(Fix(FixCode.PART_NORMALIZED, path, "the data URL was respelled"))
        return data, kind

    async def _meter(self, amount: int) -> None:
        self._fetched_bytes += amount
        if self._fetched_bytes > self._settings.max_body_mib * MIB:
            message = f"The request's URLs hold more than {self._settings.max_body_mib} MiB in all (--max-body-mib)."
            raise ProxyError(ErrorCode.BODY_TOO_LARGE, message)
        await self._lease.grow(amount)

    def _picture(self, data: bytes, kind: str) -> Picture:
        if kind not in formats.IMAGES:
            message = (
                f"This is not a JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF or HEIC image: it is {formats.in_words(kind)}."
            )
            raise ProxyError(ErrorCode.INVALID_MEDIA, message)
        size = probe.upright_size(data, kind, self._settings.max_image_megapixels)
        return Picture(data, hashlib.sha256(data).digest(), kind, size)

    def _pages(self, data: bytes) -> list[Picture]:
        sizes, digest = pdf.page_sizes(data, self._settings.max_pdf_pages), hashlib.sha256(data).digest()
        return [Picture(data, digest, "PDF", size, page) for page, size in enumerate(sizes)]

    async def _video_frames(self, data: bytes, kind: str) -> tuple[Picture, ...]:
        def decode() -> tuple[Picture, ...]:
            frames = video.sample(data, kind, self._settings.max_video_frames, self._settings.max_image_megapixels)
            return tuple(Picture(frame, hashlib.sha256(frame).digest(), "JPEG", size) for frame, size in frames)

        digest = await self._workshop.inspect(lambda: hashlib.sha256(data).digest())
        return await self._workshop.make(digest, _VIDEO_PIXELS, decode, lambda all_: sum(len(f.data) for f in all_))

    async def _render(self, visual: Visual, as_clip: bool) -> Outcome:
        def make(frame: Picture) -> Awaitable[render.Rendered]:
            return self._workshop.make(
                (frame.digest, frame.page, visual.size, as_clip),
                max(frame.size.area, visual.size.area),
                partial(render.render, frame, visual.size, as_clip),
                lambda rendered: len(rendered.data or b""),
            )

        results = await _together(map(make, visual.frames))
        urls = [data_url.encode(r.data or f.data, r.mime) for f, r in zip(visual.frames, results, strict=True)]
        if as_clip:
            urls = [",".join(["data:video/jpeg;base64", *(url.partition(",")[2] for url in urls)])]
        conversions = ", ".join(dict.fromkeys(done for result in results for done in result.conversions))
        fixes = [Fix(FixCode.IMAGE_CONVERTED, visual.path, conversions)] if conversions else []
        if odd := next((frame for frame in visual.frames if frame.size != visual.size), None):
            fixes.append(Fix(FixCode.IMAGE_RESIZED, visual.path, f"{odd.size} to {visual.size}"))
        if visual.is_video and not as_clip:
            fixes.append(Fix(FixCode.VIDEO_CONVERTED, visual.path, f"sent as {len(urls)} image(s)"))
        return [replace(visual, urls=tuple(urls))], fixes


def _inline(source: str) -> tuple[bytes, str | None]:
    if data_url.is_data_url(source):
        return data_url.decode(source)
    try:  # bare base64 can look like a path, as JPEG's "/9j/" does: only the bytes tell
        data, _ = data_url.decode(source)
        if formats.is_media(formats.sniff(data)):
            return data, None
    except ProxyError:
        pass
    message = "Expected an http(s) URL or a base64 data URL. Paths and other schemes, such as file:, are refused."
    raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, message)


async def _together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but the first failure ends the rest."""
    jobs = list(jobs)
    if len(jobs) == 1:
        return [await jobs[0]]
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
