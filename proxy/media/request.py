"""Loads and renders the media of one request.

A part that fails is refused if somebody can put it right. Any other becomes an `Unreadable`, which the sanitizer turns
into a note. What was loaded, and what failed, is remembered in case the request is planned again.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from functools import partial

from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import EncodedImage, Message, Part, UninspectedMedia, Unreadable, Visual
from proxy.core.errors import ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.core.inline_files import InlineFile
from proxy.core.memory import MIB, Reservation
from proxy.core.page_content import TextLayer
from proxy.media import documents, loading, render, video, video_render
from proxy.media.fetch import Fetcher
from proxy.media.limits import MediaLimits
from proxy.media.page_work import PageWork
from proxy.media.pdf import PdfReader
from proxy.media.render import Rendered
from proxy.media.workers import ClientWorkers

Media = Visual | UninspectedMedia
Outcome = tuple[list[Part], list[Fix]]
Work = Callable[[Media], Awaitable[Outcome]]


class RequestMedia:
    """Loads and renders all the media of one request, concurrently."""

    def __init__(
        self, settings: MediaLimits, fetcher: Fetcher, workers: ClientWorkers, reservation: Reservation
    ) -> None:
        self._settings = settings
        self._workers = workers
        self.pages = PageWork(workers)
        self._reservation = reservation
        self._loader = loading.Loader(settings, fetcher, workers, reservation)
        # A request queues only a few jobs at a time, so that its client's other requests get their turns in between.
        self._render_slots = asyncio.Semaphore(workers.shared.threads)
        self._loaded: dict[Hashable, Outcome] = {}
        self._broken: dict[str, Unreadable] = {}

    async def load(self, messages: list[Message], fixes: list[Fix]) -> list[Message]:
        media = _media_in(messages)
        old_urls = [part for part in reversed(media) if part.in_history and loading.is_fetched(part)]
        if old_urls:
            newest = [part for part in media if not part.in_history]
            await self._all(newest, self._load)
            await self._load_old_urls(old_urls, sum(self._loader.fetched.get(part.path, 0) for part in newest))
        return _replaced(messages, await self._all(media, self._load), fixes)

    async def render(
        self, messages: list[Message], fixes: list[Fix], is_clip: Callable[[Visual], bool], readable: tuple[str, ...]
    ) -> list[Message]:
        """Gives a visual a URL for each frame, or one URL if it `is_clip`. Images get one of the `readable` formats."""

        async def work(part: Media) -> Outcome:
            return await self._render(part, is_clip(part), readable) if isinstance(part, Visual) else ([part], [])

        return _replaced(messages, await self._all(_media_in(messages), work), fixes)

    async def text_layer(self, page: EncodedImage) -> TextLayer:
        async with self._render_slots:
            return await documents.text_layer(page, self._workers)

    async def print_height(self, picture: EncodedImage) -> float:
        async with self._render_slots:
            return await self.pages.print_height(picture)

    async def _all(self, media: list[Media], work: Work) -> list[Outcome]:
        async def attempt(part: Media) -> Outcome:
            try:
                return ([self._broken[part.path]], []) if part.path in self._broken else await work(part)
            except ProxyError as error:
                if part.is_refused_for(error):
                    raise error.at(part.path) from None
                return [self._give_up(part, error.message)], []

        return await gather_or_cancel(partial(attempt, part) for part in media)

    def _give_up(self, part: Media, reason: str) -> Unreadable:
        return self._broken.setdefault(part.path, Unreadable(part.path, reason))

    async def _load_old_urls(self, newest_first: list[Media], spent: int) -> None:
        """A history grows without end, so it is fetched only as far back as the limits on bytes and time reach."""
        limit, fetched = self._settings.max_body_mib * MIB, self._loader.fetched
        deadline, waiting = self._active_time() + self._settings.fetch_timeout, iter(newest_first)
        started: list[Media] = []

        async def keep_loading() -> None:
            """Several of these run at once, so that a URL that hangs holds up no other."""
            for part in waiting:
                if spent + sum(fetched.get(each.path, 0) for each in started) > limit or self._active_time() > deadline:
                    return
                started.append(part)
                await self._all([part], self._load)

        await gather_or_cancel([keep_loading] * min(loading.FETCHES_AT_ONCE, len(newest_first)))
        for part in newest_first:
            spent += fetched.get(part.path, 0)
            if spent > limit:
                self._give_up(part, loading.over_body_limit(self._settings).message)
            elif _key(part) not in self._loaded:
                self._give_up(part, "Newer URLs took all the time that there is for fetching (--fetch-timeout).")

    def _active_time(self) -> float:
        """Returns the time by a clock that stands still while the request is queued for memory."""
        return time.monotonic() - self._reservation.waited

    async def _load(self, part: Media) -> Outcome:
        if isinstance(part, Visual) and part.is_split_page:  # It was loaded when its request was split.
            page = await documents.sized_by_contents(part.frames[0], self._workers)
            return [replace(part, frames=(page,), size=page.size)], []
        if _key(part) not in self._loaded:
            fixes: list[Fix] = []
            self._loaded[_key(part)] = (await self._loader.load(part, fixes), fixes)
        return self._loaded[_key(part)]

    async def _render(self, visual: Visual, as_clip: bool, readable: tuple[str, ...]) -> Outcome:
        if visual.timeline.file:
            return await self._render_file(visual, visual.timeline.file, as_clip)
        if as_clip:
            readable = ("JPEG",)
        if visual.slices:
            async with self._render_slots:
                pieces = await self.pages.slices(visual.frames[0], visual.slices, visual.size, readable)
            await self._reservation.add(sum(_weight(rendered) for _, rendered in pieces))
            visual = replace(visual, slices=replace(visual.slices, boxes=tuple(box for box, _ in pieces)))
            results, sizes = [rendered for _, rendered in pieces], [visual.unscaled]
        else:
            jobs = (partial(self._render_frame, frame, visual, readable) for frame in visual.frames)
            results, sizes = await gather_or_cancel(jobs), [frame.size for frame in visual.frames]
        urls = [
            InlineFile(result.mime, result.data or frame.data)
            for frame, result in zip(visual.frames, results, strict=True)
        ]
        if as_clip:
            urls = [await self._joined(visual, [url.files[0] for url in urls])]
        fixes = render.fixes_for(results, visual.path, visual.frames[0])
        resized = next((size for size in sizes if size != visual.size), None)
        if resized:
            fixes.append(Fix(FixCode.IMAGE_RESIZED, visual.path, f"{resized} to {visual.size}"))
        if visual.is_video and not as_clip:
            fixes.append(Fix(FixCode.VIDEO_CONVERTED, visual.path, f"sent as {len(urls)} image(s)"))
        return [replace(visual, urls=tuple(urls))], fixes

    async def _joined(self, visual: Visual, jpegs: list[bytes]) -> InlineFile:
        if not (visual.as_file and video.available()):
            return InlineFile("video/jpeg", *jpegs)
        async with self._render_slots:
            file = await video_render.list_as_file(self._workers, visual, jpegs)
        await self._reservation.add(len(file.files[0]))
        return file

    async def _render_file(self, visual: Visual, file: InlineFile, as_clip: bool) -> Outcome:
        limit, length = self._settings.max_image_megapixels, visual.timeline.length
        if as_clip and not (visual.is_thinned or visual.is_resized):
            if not visual.timeline.corrections:
                return [replace(visual, urls=(file,))], []
            visual = video_render.with_frames_to_spare(visual)
        async with self._render_slots:
            if as_clip:
                urls = [await video_render.file_as_video(self._workers, visual, file, limit)]
            else:
                urls = await video_render.file_as_images(self._workers, visual, file, limit)
        await self._reservation.add(sum(len(url.files[0]) for url in urls))
        fixes = []
        # The plan has already reported a video that it thinned.
        if visual.frame_count < length and not visual.is_thinned:
            fixes.append(Fix(FixCode.VIDEO_SAMPLED, visual.path, f"{visual.frame_count} of {length} frames kept"))
        if visual.is_resized:
            fixes.append(Fix(FixCode.IMAGE_RESIZED, visual.path, f"{visual.original} to {visual.size}"))
        if visual.timeline.corrections:
            fixes.append(Fix(FixCode.IMAGE_CONVERTED, visual.path, ", ".join(visual.timeline.corrections)))
        if not as_clip:
            sound = ", without its sound" if visual.timeline.has_sound else ""
            fixes.append(Fix(FixCode.VIDEO_CONVERTED, visual.path, f"sent as {len(urls)} image(s){sound}"))
        return [replace(visual, urls=tuple(urls))], fixes

    async def _render_frame(self, frame: EncodedImage, visual: Visual, readable: tuple[str, ...]) -> Rendered:
        def draw_page(reader: PdfReader) -> Rendered:
            page, fonts = reader.draw(frame, visual.size)
            return replace(render.encode(page, lossless=True), missing_fonts=fonts)

        key = (frame.digest, frame.page, frame.is_page, visual.size, readable)
        # The pages of a split document are not cached, since a long one would push everything else out.
        weigh = None if visual.is_split_page else _weight
        async with self._render_slots:
            if frame.is_pdf_page:
                rendered = await self._workers.run_pdf(key, draw_page, weigh)
            else:
                work = partial(render.render, frame, visual.size, readable)
                rendered = await self._workers.run_picture(key, work, weigh, max(frame.size.area, visual.size.area))
        await self._reservation.add(_weight(rendered))
        return rendered


def _weight(rendered: Rendered) -> int:
    return len(rendered.data or b"")


def _key(part: Media) -> Hashable:
    return (part.path, part.positions, part.file_label) if isinstance(part, Visual) else part.path


def _media_in(messages: list[Message]) -> list[Media]:
    return [part for message in messages for part in message.parts if isinstance(part, Media)]


def _replaced(messages: list[Message], outcomes: list[Outcome], fixes: list[Fix]) -> list[Message]:
    if not outcomes:
        return messages
    fixes.extend(fix for _, made in outcomes for fix in made)
    successors = (parts for parts, _ in outcomes)
    return [
        message.with_parts(
            [new for part in message.parts for new in (next(successors) if isinstance(part, Media) else [part])]
        )
        for message in messages
    ]
