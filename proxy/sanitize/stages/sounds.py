"""Has each recording measured, and cut if it is longer than the model hears. Its processor would drop the rest.

Both rest on the profile's `audio`. Without that, a recording is passed on as it came.
"""

import math
from collections import Counter
from dataclasses import replace

from proxy.core.conversation import Opaque, Part, UninspectedMedia, is_sound, parts_of
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.inline_files import InlineFile
from proxy.core.json_values import dig
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import modalities


def mark(plan: Plan) -> dict[str, Opaque]:
    """Asks loading for the lengths. Returns the `input_audio` parts by their paths, which `settle` puts back."""
    audio, originals = plan.model.profile.audio, dict[str, Opaque]()
    if not audio:
        return originals
    longest = audio.max_seconds or math.inf

    def marked(part: Part) -> Part:
        if isinstance(part, Opaque) and isinstance(data := dig(part.raw, "input_audio", "data"), str):
            originals[part.path] = part
            return UninspectedMedia(part.path, "input_audio", data, part.standing, longest)
        return replace(part, longest=longest) if isinstance(part, UninspectedMedia) and is_sound(part) else part

    plan.map_parts(marked)
    return originals


def settle(plan: Plan, originals: dict[str, Opaque]) -> None:
    """Gives each part the client's spelling again, and applies the limit on audio parts to those that were cut."""
    pieces = [part for part in parts_of(plan.messages, UninspectedMedia) if part.longest]
    counts = Counter(part.path for part in pieces)

    def restored(part: Part) -> Part:
        if not (isinstance(part, UninspectedMedia) and part.path in originals):
            return part
        original = replace(originals[part.path], seconds=part.seconds)
        if not isinstance(part.url, InlineFile):
            return original
        content = {**original.raw["input_audio"], "data": InlineFile(None, *part.url.files), "format": "wav"}
        return replace(original, raw={**original.raw, "input_audio": content})

    if originals:
        plan.map_parts(restored)
    if len(counts) == len(pieces):
        return
    limit = plan.limits.sounds
    for part in pieces:
        if limit and counts[part.path] > limit and plan.must_send(part):
            message = (
                f"This model hears {part.longest:g} s of each recording, so this one takes {counts[part.path]} parts, "
                f"and a prompt may hold {limit}. Send a shorter one, or raise the engine's limit on audio parts."
            )
            raise ProxyError(ErrorCode.ENGINE_REJECTED, message).at(part.path)
    modalities.evict_sounds(plan)
