"""What to try when an engine refuses a request and states no limit.

The cause may lie in the history, which the client will send again for ever. So the request is tried without each thing
there that the proxy could not check. Nothing is learned from this, and no other request is affected.
"""

import re
from dataclasses import replace

from proxy.core.conversation import media_in
from proxy.core.errors import ErrorCode
from proxy.discovery.limits import Fallbacks, Limits
from proxy.engines.failures import EngineError
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import arguments, modalities

STATUSES = (400, 502)  # Some engines answer 500, which the proxy calls 502, to a request that they cannot parse.


def limits_after(call: EngineCall, error: EngineError) -> Limits | None:
    """The limits for another try, which gives up more than this one did. None if nothing is left to give up."""
    for plan in call.plans:
        fallbacks = _next(plan, error)
        if fallbacks and fallbacks != plan.limits.fallbacks:
            return replace(plan.limits, fallbacks=fallbacks)
    return None


def _next(plan: Plan, error: EngineError) -> Fallbacks | None:
    so_far = plan.limits.fallbacks
    if not (error.reported or arguments.are_all_objects(plan) or "roles" in plan.settings.disable):
        return replace(so_far, repairs_arguments=True)
    if "history" in plan.settings.disable:
        return None

    blames_media = any(re.match(pattern, error.message) for pattern in plan.model.dialect.capabilities.media_errors)
    is_too_long = error.code in (ErrorCode.CONTEXT_LENGTH_EXCEEDED, ErrorCode.IMAGE_TOO_LARGE)
    # Audio is neither decoded nor counted here, so it may be corrupt or too long. The newer half gets another chance.
    sounds = modalities.sounds_in(plan)
    editable = sum(sound.is_editable for sound in sounds)
    if len(sounds) > editable and (blames_media or is_too_long or (error.status == 400 and not error.reported)):
        return replace(so_far, sounds=max(editable, len(sounds) // 2))
    if blames_media and not all(part.is_editable for part in media_in(plan.messages)):
        return replace(so_far, drops_media=True)
    return None
