"""The pictures of recent data URLs. Clients resend them on every turn, and comparing is far cheaper than decoding."""

from collections.abc import Hashable

from cachetools import LRUCache

from proxy.conversation import Picture
from proxy.settings import Settings

_ENTRY_BYTES = 1024  # what the objects themselves take
_FEWEST_ENTRIES = 8  # so that one photo does not push out a conversation's screenshots


class RecentPictures:
    def __init__(self, size: int) -> None:
        self._entries: LRUCache[Hashable, tuple[str, Picture]] = LRUCache(size, getsizeof=_weight)

    def find(self, url: str, settings: Settings) -> Picture | None:
        entry = self._entries.get(_key(url, settings))
        return entry[1] if entry and entry[0] == url else None

    def keep(self, url: str, settings: Settings, picture: Picture) -> None:
        if _weight((url, picture)) * _FEWEST_ENTRIES <= self._entries.maxsize:
            self._entries[_key(url, settings)] = (url, picture)


def _key(url: str, settings: Settings) -> Hashable:
    """It only finds a candidate, without reading all of the URL. The limits are those that the picture passed."""
    return len(url), url[-128:], settings.max_image_mib, settings.max_image_megapixels


def _weight(entry: tuple[str, Picture]) -> int:
    return _ENTRY_BYTES + len(entry[0]) + len(entry[1].data)
