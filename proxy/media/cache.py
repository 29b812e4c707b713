"""A cache that still mostly hits when slightly more is in use than fits in it.

Conversations resend their images in a cycle. If the cycle is one image too long, plain LRU evicts each image just
before it is asked for again, and never hits. Here an entry that comes back after its eviction displaces only entries
that have not been used since it last was. So the misses are only as many as do not fit.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")
_REMEMBERED = 16_384  # evicted keys


@dataclass(slots=True)
class _Entry(Generic[T]):
    value: T
    weight: int
    used_at: int


class Cache(Generic[T]):
    """Values by key, within a limit on their total weight."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.weight = 0
        self.turned_away = 0  # This counts the values that found the cache full of others that are still in use.
        self._entries: OrderedDict[Hashable, _Entry[T]] = OrderedDict()  # The least recently used comes first.
        self._evicted: LRUCache[int, int] = LRUCache(_REMEMBERED)  # When each was last used, by the hash of its key.
        self._clock = count()

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.used_at = next(self._clock)
        self._entries.move_to_end(key)
        return entry.value

    def put(self, key: Hashable, value: T, weight: int) -> None:
        if weight > self.capacity:
            return
        if replaced := self._entries.pop(key, None):
            self.weight -= replaced.weight
        now = next(self._clock)
        last_used_at = self._evicted.pop(hash(key), now)
        while self.weight + weight > self.capacity:
            oldest_key, oldest = next(iter(self._entries.items()))
            if oldest.used_at > last_used_at:
                self._evicted[hash(key)] = now
                self.turned_away += 1
                return
            del self._entries[oldest_key]
            self.weight -= oldest.weight
            self._evicted[hash(oldest_key)] = oldest.used_at
        self._entries[key] = _Entry(value, weight, now)
        self.weight += weight
