"""Finds out in which forms an engine takes video for a model, by sending it tiny ones."""

import asyncio
from dataclasses import dataclass

from PIL import Image

from proxy.core.conversation import Json, Size
from proxy.core.inline_files import InlineFile
from proxy.core.json_values import dig
from proxy.engines import prompting
from proxy.engines.base import EngineQuery
from proxy.engines.prompting import FIRST, PlaceholderMode, TemplateBehavior, VideoSupport
from proxy.media import render, video, video_writer
from proxy.models.profile import Profile

_SIZE = Size(68, 62)
_COLOUR = (23, 171, 94)  # No client is likely to send this, so the engine's caches are not misled.
_FRAMES = 4
_VLLM_LIST = 32  # Unless it is told otherwise, vLLM silently keeps only this many frames of a list.


async def on_vllm(query: EngineQuery, profile: Profile, behavior: TemplateBehavior, is_old: bool) -> VideoSupport:
    """Only /tokenize is asked. If a version that `is_old` generates for a video that it cannot place, it dies."""
    if behavior.typing is PlaceholderMode.ALWAYS or behavior.cannot_chat or behavior.cannot_place_images:
        return VideoSupport()
    if behavior.one_turn_tokens is None:  # Its /tokenize fails on messages, or something in between hides the route.
        if await _has_video_placeholder(behavior) or (profile.video and not is_old):
            return VideoSupport(files=True, lists=True, longest_list=None if is_old else _VLLM_LIST)
        return VideoSupport()
    probe = _Probe(query, behavior, by_chat=False)
    files, lists = await probe.forms()
    longest_list = None
    if lists:
        counts = [await probe.tokens(_list(length)) for length in (_FRAMES, _VLLM_LIST, _VLLM_LIST + 2)]
        if counts[0] != counts[1] == counts[2]:
            longest_list = _VLLM_LIST
    return VideoSupport(files, lists, longest_list=longest_list)


async def on_lmdeploy(query: EngineQuery, profile: Profile, behavior: TemplateBehavior) -> VideoSupport:
    """Only the models whose placeholders come from their template can take video, and only the chat route tells."""
    if profile.lmdeploy != "template" or behavior.typing is PlaceholderMode.ALWAYS:
        return VideoSupport()
    # Another model's code might take the frames for a batch of images.
    if not (profile.video or await _has_video_placeholder(behavior)):
        return VideoSupport()
    files, lists = await _Probe(query, behavior, by_chat=True).forms()
    return VideoSupport(files, lists, list_rate=2)


async def _has_video_placeholder(behavior: TemplateBehavior) -> bool:
    """Whether the template writes something for a video, and not what it writes for an image."""
    render = prompting.locally(behavior.template)
    others = await prompting.prompt_for(render, FIRST), await prompting.prompt_for(render, prompting.IMAGE, FIRST)
    with_video = await prompting.prompt_for(render, {"type": "video"}, FIRST)
    # A template that takes only strings prints the parts, keys and all.
    return with_video not in ("", *others) and "'type'" not in with_video


@dataclass(frozen=True)
class _Probe:
    query: EngineQuery
    behavior: TemplateBehavior
    by_chat: bool

    async def forms(self) -> tuple[bool, bool]:
        """Whether it takes files, and whether it takes lists. A video that is ignored adds nothing to the prompt."""
        bare = await self.tokens(None)
        if not bare:
            return False, False
        lists = await self.tokens(_list(_FRAMES)) > bare
        if not video.available():
            return lists, lists
        return await self.tokens(await asyncio.to_thread(_file)) > bare, lists

    async def tokens(self, url: InlineFile | None) -> int:
        """The length of a prompt with this video, or 0 if it is refused."""
        parts: list[Json] = [{"type": "video_url", "video_url": {"url": str(url)}}] if url else []
        body = self.behavior.with_template({"messages": prompting.user_turn(*parts, FIRST)})
        if self.by_chat:
            _, reply = await self.query("/v1/chat/completions", body | {"max_tokens": 1})
            return int(dig(reply, "usage", "prompt_tokens") or 0)
        _, reply = await self.query("/tokenize", body)
        return len(dig(reply, "tokens") or ())


def _list(length: int) -> InlineFile:
    frame = render.encode(Image.new("RGB", _SIZE, _COLOUR), lossless=False).data or b""
    return InlineFile("video/jpeg", *[frame] * length)


def _file() -> InlineFile:
    frames = [Image.new("RGB", _SIZE, _COLOUR)] * _FRAMES
    return InlineFile(video_writer.MIME, video_writer.write(frames, _SIZE, rate=2))
