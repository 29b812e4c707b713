"""Filters for text that arrives in pieces. Each holds back only what could still become a match."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache

_HEAD = 8  # This many characters of each needle are enough to rule out nearly all text.


def _any_of(needles: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(needles, key=len, reverse=True))) or "(?!)")


class _PrefixMatcher:
    def __init__(self, needles: Iterable[str]) -> None:
        self._sorted = sorted(set(needles))
        self._starts = _any_of({needle[0] for needle in self._sorted})
        self._longest = max(map(len, self._sorted), default=0)
        self._heads = _any_of({needle[:_HEAD] for needle in self._sorted})

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return _any_of(self._sorted)

    def rules_out(self, text: str) -> bool:
        """Whether no needle can begin anywhere in the text. That holds for most pieces of a stream."""
        return not self._starts.search(text)

    def first_in(self, text: str) -> tuple[int, str] | None:
        """The place of the first match, and the longest needle there. It needs no `pattern`, which is slow to make."""
        if not self._heads.search(text):
            return None
        matches = [(start, needle) for needle in self._sorted if (start := text.find(needle)) >= 0]
        return min(matches, key=lambda match: (match[0], -len(match[1])), default=None)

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
        match = self._stops.first_in(text)
        if match and match[0] <= safe:
            start, self.found = match
            return text[:start] + (self.found if self.found in self._kept else "")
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
        if self._prefix_matcher.rules_out(text):
            return text
        safe = len(text) if last else self._prefix_matcher.safe_length(text)
        self._held = text[safe:]
        text, count = self._prefix_matcher.pattern.subn(lambda match: self._replacements[match[0]], text[:safe])
        self.has_rewritten |= count > 0
        return text
