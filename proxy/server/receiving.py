"""Reads a request's body from the client, within limits that apply before memory is spent."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from proxy.core.decompress import InflateError, inflated
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import MIB, Reservation
from proxy.exchange.extraction import Received
from proxy.settings.schema import Settings

_STALL_SECONDS = 20
_POSTPONE_SECONDS = 0.1  # the time limit moves on this often at most, since each move makes a new timer


async def read(
    chunks: AsyncIterator[bytes],
    headers: Mapping[str, str],
    settings: Settings,
    reservation: Reservation,
    extracts: bool,
) -> Received:
    max_mib = settings.max_body_mib
    if declared_length(headers) > max_mib * MIB:
        raise _too_large(max_mib)
    body, size, clock = Received(extracts), 0, asyncio.get_running_loop().time
    postponed = clock()
    deadline = postponed + settings.client_timeout
    try:
        async with asyncio.timeout_at(min(deadline, postponed + _STALL_SECONDS)) as timeout:
            async for piece in inflated(chunks, headers.get("content-encoding", "")):
                if clock() > postponed + _POSTPONE_SECONDS:
                    postponed = clock()
                    timeout.reschedule(min(deadline + reservation.waited, postponed + _STALL_SECONDS))
                if (size := size + len(piece)) > max_mib * MIB:
                    raise _too_large(max_mib)
                await reservation.add(len(piece), timeout)
                body.add(piece)
    except TimeoutError:
        message = f"The body stalled, or took more than {settings.client_timeout:g} s to arrive (--client-timeout)."
        raise ProxyError(ErrorCode.CLIENT_TIMEOUT, message) from None
    except InflateError as error:
        raise ProxyError(ErrorCode.INVALID_JSON, f"The body cannot be read: {error}.") from None
    body.end_run()
    return body


def declared_length(headers: Mapping[str, str]) -> int:
    declared = headers.get("content-length", "")
    return int(declared) if declared.isdecimal() else 0


def _too_large(max_mib: int) -> ProxyError:
    return ProxyError(ErrorCode.BODY_TOO_LARGE, f"The body is over the limit of {max_mib} MiB (--max-body-mib).")
