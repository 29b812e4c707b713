"""How else a request could be planned after an engine has refused it. `exchange/retry.py` decides whether it is."""

import re
from dataclasses import replace

from proxy.core.errors import ErrorCode
from proxy.discovery.limits import Limits
from proxy.discovery.state import ModelState
from proxy.engines import Dialect
from proxy.engines.failures import EngineError
from proxy.sanitize.engine_call import CallSummary
from proxy.settings.schema import SanitizerSettings

_STATUSES = (400, 502)  # Some engines answer 500, which the proxy calls 502, to a request that they cannot parse.


def learn(state: ModelState, call: CallSummary, error: EngineError) -> None:
    """A limit is believed for other requests only if this one really was over it."""
    if error.reported and call.prediction.exceeds(error.reported):
        state.learned.learn(error.reported)
    elif error.reported and error.reported.used:
        call.prediction.report_count(error.reported.used, state.costs)


def stricter_limits(call: CallSummary, error: EngineError, in_force: Limits) -> Limits | None:
    """Returns the limits that the error shows the request to be under, or None if it shows nothing."""
    limits = call.limits
    if error.reported:
        limits = call.prediction.corrected(replace(in_force, fallbacks=limits.fallbacks), error.reported)
    elif error.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED and call.prediction.clips:
        # Older engines give no numbers, but a video that was sent as it came can be shrunk.
        limits = replace(limits, prices_clips=True)
    return None if limits == call.limits else limits


def fallback_limits(
    call: CallSummary, error: EngineError, settings: SanitizerSettings, dialect: Dialect
) -> Limits | None:
    """Returns limits that give up one more thing that the proxy could not check, or None if nothing is left.

    The cause may lie in the history, which the client will send again for ever. No other request is affected.
    """
    so_far, sounds = call.limits.fallbacks, call.prediction.sounds
    if error.status not in _STATUSES:
        return None
    if call.has_tool_calls and not (error.reported or so_far.repairs_arguments or "roles" in settings.disable):
        return replace(call.limits, fallbacks=replace(so_far, repairs_arguments=True))
    if "history" in settings.disable:
        return None

    blames_media = any(re.match(pattern, error.message) for pattern in dialect.capabilities.media_errors)
    is_too_long = error.code in (ErrorCode.CONTEXT_LENGTH_EXCEEDED, ErrorCode.IMAGE_TOO_LARGE)
    # Most audio is not decoded here, so it may be corrupt or too long. The newer half gets another chance.
    if call.old_sounds and (blames_media or is_too_long or (error.status == 400 and not error.reported)):
        return replace(call.limits, fallbacks=replace(so_far, sounds=max(sounds - call.old_sounds, sounds // 2)))
    if blames_media and call.has_old_media:
        return replace(call.limits, fallbacks=replace(so_far, drops_media=True))
    return None
