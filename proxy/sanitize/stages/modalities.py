"""Evicts the kinds of media that a model does not take, and the audio that is over its limit."""

from collections.abc import Sequence

from proxy.core.conversation import Attachment, Part, Text, is_sound, media_in
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.discovery.model_info import NOTE
from proxy.sanitize.plan import Plan

SOUND_NOTE = "[audio omitted]\n"
_REFUSED = "the engine refused the request with it"


def evict_unsupported(plan: Plan) -> None:
    if plan.limits.is_text_only:
        media = media_in(plan.messages)
        for part in media:
            if part.is_editable:
                raise _refusal(part, "This model reads only text. Send the message without its attachments.")
        _evict(plan, media, "the model reads only text")
    elif plan.limits.fallbacks.drops_media:
        awaited = {visual.path for visual in plan.visuals if plan.must_send(visual) and not visual.is_video}
        _evict(plan, [part for part in media_in(plan.messages) if part.path not in awaited], _REFUSED)
    elif plan.prompting.cannot_place_images:
        _evict(plan, plan.visuals, "the chat template cannot place images")
    evict_sounds(plan)


def evict_sounds(plan: Plan) -> None:
    limit, kept = plan.limits.sounds, plan.limits.fallbacks.sounds
    if limit is not None:
        sounds = _sounds_in(plan)
        needed = [sound for sound in sounds if (plan.must_send(sound) if limit else sound.is_editable)]
        rule = f"a prompt may hold {limit} audio part(s)" if limit else "the model takes no audio"
        if len(needed) > limit:
            raise _refusal(needed[limit], f"Send the message without this part: {rule}.")
        _keep_newest(plan, sounds, limit, rule)
    if kept is not None:
        _keep_newest(plan, _sounds_in(plan), kept, _REFUSED)


def _sounds_in(plan: Plan) -> list[Attachment]:
    return [part for part in media_in(plan.messages) if is_sound(part)]


def _keep_newest(plan: Plan, sounds: list[Attachment], count: int, reason: str) -> None:
    surplus = max(0, len(sounds) - count)
    _evict(plan, [sound for sound in sounds if not sound.is_editable][:surplus], reason)


def _evict(plan: Plan, parts: Sequence[Attachment], reason: str) -> None:
    """Replaces those of the parts that are not editable with a short text."""
    paths = {part.path for part in parts if not part.is_editable}

    def successor(part: Part) -> Part:
        if not (isinstance(part, Attachment) and part.path in paths):
            return part
        plan.report(FixCode.AUDIO_EVICTED if is_sound(part) else FixCode.IMAGE_EVICTED, part.path, reason)
        return Text(SOUND_NOTE if is_sound(part) else NOTE)

    if paths:
        plan.map_parts(successor)


def _refusal(part: Attachment, message: str) -> ProxyError:
    return ProxyError(ErrorCode.ENGINE_REJECTED, message).at(part.path)
