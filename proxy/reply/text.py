"""Filters for text that arrives in pieces. Each holds back only what could still become a match."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import lru_cache


class _PrefixMatcher:
    def __init__(self, needles: Iterable[str]) -> None:
        self._sorted = sorted(set(needles))
        self._starts = re.compile("|".join({re.escape(needle[0]) for needle in self._sorted}) or "(?!)")
        self._longest = max(map(len, self._sorted), default=0)
        self.pattern = re.compile("|".join(map(re.escape, sorted(self._sorted, key=len, reverse=True))) or "(?!)")

    def safe_length(self, text: str) -> int:
        """How much of `text` cannot be the start of a match that is still arriving."""
        start = len(text) - self._longest
        while found := self._starts.search(text, start + 1):
            start = found.start()
            after = bisect_right(self._sorted, text[start:])  # where a longer needle that begins so would stand
            if after < len(self._sorted) and self._sorted[after].startswith(text[start:]):
                return start
        return len(text)


_prefix_matcher = lru_cache(32)(_PrefixMatcher)  # most requests have the same


class StopMatcher:
    """Ends the text at the first stop. Those in `kept` stay in it."""

    def __init__(self, stops: Iterable[str], kept: Iterable[str] = ()) -> None:
        self._stops = _prefix_matcher(frozenset(stops))
        self._kept = set(kept)
        self._held = ""
        self.found: str | None = None

    def feed(self, piece: str, last: bool) -> str:
        if self.found is not None:
            return ""
        text = self._held + piece
        safe = len(text) if last else self._stops.safe_length(text)
        if (match := self._stops.pattern.search(text)) and match.start() <= safe:
            self.found = match[0]
            return text[: match.end() if match[0] in self._kept else match.start()]
        self._held = text[safe:]
        return text[:safe]


class Replacer:
    """Replaces strings, even where one is split between two pieces."""

    def __init__(self, replacements: Mapping[str, str]) -> None:
        self._replacements = replacements
        self._prefix_matcher = _prefix_matcher(frozenset(replacements))
        self._held = ""
        self.has_rewritten = False

    def feed(self, piece: str, last: bool) -> str:
        text = self._held + piece
        safe = len(text) if last else self._prefix_matcher.safe_length(text)
        self._held = text[safe:]
        text, count = self._prefix_matcher.pattern.subn(lambda match: self._replacements[match[0]], text[:safe])
        self.has_rewritten |= count > 0
        return text


class LoopDetector:
    """Says when the last `length` characters are one short unit, repeated. It holds nothing back."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._longest_unit = length // 20
        self._tail = ""

    def feed(self, piece: str) -> bool:
        self._tail = tail = (self._tail + piece)[-self._length :]
        if len(tail) < self._length:
            return False
        unit = tail.find(tail[: -self._longest_unit], 1)
        return unit > 0 and tail.endswith(tail[:-unit])
