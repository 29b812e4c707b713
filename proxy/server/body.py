"""A request's body as JSON, within limits that apply before memory is spent."""

import asyncio
import codecs
import json
import math
from collections.abc import AsyncIterator, Mapping
from itertools import accumulate
from typing import Any

from pydantic_core import from_json

from proxy.core.decompress import InflateError, inflated
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix
from proxy.core.memory import MIB, Reservation
from proxy.sanitize.stages import surrogates
from proxy.server.extraction import Body
from proxy.settings.schema import Settings

_STALL_SECONDS = 20
_POSTPONE_SECONDS = 0.1  # the time limit moves on this often at most, since each move makes a new timer
_MOST_VALUES = 1_000_000  # parsed, "[]," takes twenty times its size
_BLOCK = 1 << 16


async def read(
    chunks: AsyncIterator[bytes],
    headers: Mapping[str, str],
    settings: Settings,
    reservation: Reservation,
    extracts: bool,
) -> Body:
    max_mib = settings.max_body_mib
    declared = headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_mib * MIB:
        raise _too_large(max_mib)
    body, size, clock = Body(extracts), 0, asyncio.get_running_loop().time
    postponed = clock()
    deadline = postponed + settings.client_timeout
    try:
        async with asyncio.timeout_at(min(deadline, postponed + _STALL_SECONDS)) as timeout:
            async for piece in inflated(chunks, headers.get("content-encoding", "")):
                if clock() > postponed + _POSTPONE_SECONDS:
                    postponed = clock()
                    timeout.reschedule(min(deadline, postponed + _STALL_SECONDS))
                if (size := size + len(piece)) > max_mib * MIB:
                    raise _too_large(max_mib)
                await reservation.add(len(piece))
                body.add(piece)
    except TimeoutError:
        message = f"The body stalled, or took more than {settings.client_timeout:g} s to arrive (--client-timeout)."
        raise ProxyError(ErrorCode.CLIENT_TIMEOUT, message) from None
    except InflateError as error:
        raise ProxyError(ErrorCode.INVALID_JSON, f"The body cannot be read: {error}.") from None
    body.end_run()
    return body


def parse(body: bytes | bytearray, max_depth: int, fixes: list[Fix]) -> Any:
    if body.startswith(codecs.BOM_UTF8):
        body = body[len(codecs.BOM_UTF8) :]
    if has_more_values(body, _MOST_VALUES):
        raise ProxyError(ErrorCode.INVALID_JSON, f"The body has more than {_MOST_VALUES} commas and brackets.")
    try:
        value = from_json(body, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep(max_depth) from None
        value = _leniently(body, max_depth, fixes)
    _check(value, max_depth)
    return value


def has_more_values(body: bytes | bytearray, limit: int) -> bool:
    """Going by its commas and brackets. Searching is many times faster than counting, and base64 has none to find."""
    counts = (
        body.count(mark, start, start + _BLOCK)
        for start in range(0, len(body), _BLOCK)
        for mark in b",[{"
        if body.find(mark, start, start + _BLOCK) >= 0
    )
    return len(body) > limit and any(total > limit for total in accumulate(counts))


def _leniently(body: bytes | bytearray, max_depth: int, fixes: list[Fix]) -> Any:
    """Python's own parser also takes lone surrogates, and UTF-16."""
    try:
        value = json.loads(body)
        _check(value, max_depth)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except ValueError as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)[:200]
        raise ProxyError(ErrorCode.INVALID_JSON, f"The body is not valid JSON: {reason}.") from None
    repaired = surrogates.repaired_json(value, "messages", fixes)
    return json.loads(repaired) if repaired else value


def _check(value: Any, max_depth: int) -> None:
    level = [value]
    for _ in range(max_depth + 1):
        if any(isinstance(item, float) and not math.isfinite(item) for item in level):
            raise ProxyError(ErrorCode.INVALID_JSON, "The body is not valid JSON: a number is not finite.")
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        ]
        if not containers:
            return
        level = [item for container in containers for item in container]
    raise _too_deep(max_depth)


def _too_large(max_mib: int) -> ProxyError:
    return ProxyError(ErrorCode.BODY_TOO_LARGE, f"The body is over the limit of {max_mib} MiB (--max-body-mib).")


def _too_deep(max_depth: int) -> ProxyError:
    return ProxyError(ErrorCode.INVALID_JSON, f"The body is nested deeper than {max_depth} levels (--max-json-depth).")
