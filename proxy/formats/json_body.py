"""A request's bytes as JSON, within limits on its depth and on the number of its values."""

import codecs
import json
import math
import re
from itertools import accumulate, chain
from typing import Any

from pydantic_core import from_json, to_json

from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix, FixCode

_MOST_VALUES = 1_000_000  # An empty list is three bytes of JSON, and takes twenty times as much once it is parsed.
_MOST_TOKEN_IDS = 5_000_000  # This admits 2,048 inputs of 2,048 tokens.
_OBJECT = re.compile(rb"\s*\{")
_BLOCK = 1 << 16


def parse(body: bytes | bytearray, max_depth: int, fixes: list[Fix]) -> Any:
    if body.startswith(codecs.BOM_UTF8):
        body = body[len(codecs.BOM_UTF8) :]
    is_large = has_more_values(body, _MOST_VALUES)
    if is_large and not _could_be_token_ids(body):
        raise _too_many_values()
    try:
        value = from_json(body, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep(max_depth) from None
        value = _leniently(body, max_depth, fixes)
    if not is_large:
        _check(value, max_depth)
        return value
    rest = {key: item for key, item in value.items() if not _is_batch_of_ids(key, item)}
    if has_more_values(to_json(rest), _MOST_VALUES):
        raise _too_many_values()
    _check(rest, max_depth)
    return value


def _could_be_token_ids(body: bytes | bytearray) -> bool:
    """Whether it is an object with few enough lists and strings, which take far more memory than numbers."""
    if not _OBJECT.match(body) or body.count(b",") > _MOST_TOKEN_IDS:
        return False
    return body.count(b"[") + body.count(b"{") + body.count(b'"') // 2 <= _MOST_VALUES


def _is_batch_of_ids(key: str, value: Any) -> bool:
    if key not in ("input", "prompt") or not isinstance(value, list):
        return False
    lists = value if set(map(type, value)) == {list} else [value]
    return set(map(type, chain.from_iterable(lists))) == {int}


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
    repaired = repaired_json(value, "messages", fixes)
    return json.loads(repaired) if repaired else value


def _check(value: Any, max_depth: int) -> None:
    level = [value]
    for _ in range(max_depth + 1):
        below: list[Any] = []
        has_containers = False
        for item in level:
            kind = type(item)  # This loop sees every value of a request, and isinstance would double its time.
            if kind is dict or kind is list:
                below += item.values() if kind is dict else item
                has_containers = True
            elif kind is float and not math.isfinite(item):
                raise ProxyError(ErrorCode.INVALID_JSON, "The body is not valid JSON: a number is not finite.")
        if not has_containers:
            return
        level = below
    raise _too_deep(max_depth)


def repaired_json(value: Any, path: str, fixes: list[Fix]) -> str | None:
    """The value as JSON without its lone surrogates, or None if it has none."""
    text = json.dumps(value, ensure_ascii=False)
    repaired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if repaired == text:
        return None
    fixes.append(Fix(FixCode.TEXT_REPAIRED, path, "a lone surrogate replaced by U+FFFD"))
    return repaired


def _too_many_values() -> ProxyError:
    message = (
        f"The body has more than {_MOST_VALUES:,} JSON values, or {_MOST_TOKEN_IDS:,} for a batch of token ids, "
        "going by its commas and brackets. Split it into several smaller requests."
    )
    return ProxyError(ErrorCode.INVALID_JSON, message)


def _too_deep(max_depth: int) -> ProxyError:
    return ProxyError(ErrorCode.INVALID_JSON, f"The body is nested deeper than {max_depth} levels (--max-json-depth).")
