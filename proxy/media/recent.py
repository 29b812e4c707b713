"""The pictures that were seen last. Clients resend them on every turn, and comparing is far cheaper than hashing."""

from collections.abc import Hashable

from proxy.core.conversation import EncodedImage
from proxy.media.cache import Cache
from proxy.media.limits import MediaLimits

_ENTRY_BYTES = 1024  # The objects of an entry take about this much.
# No image may take more than this fraction of the cache, so that one photo does not evict many screenshots.
_FEWEST_ENTRIES = 16


class RecentImages:
    """A cache of images whose headers have been read, which finds them again by comparing bytes."""

    def __init__(self, size: int) -> None:
        self._entries: Cache[EncodedImage] = Cache(size)

    def find(self, data: bytes, settings: MediaLimits) -> EncodedImage | None:
        picture = self._entries.get(_key(data, settings))
        return picture if picture and picture.data == data else None

    def keep(self, picture: EncodedImage, settings: MediaLimits) -> None:
        if _weight(picture) * _FEWEST_ENTRIES <= self._entries.capacity:
            self._entries.put(_key(picture.data, settings), picture, _weight(picture))


def _key(data: bytes, settings: MediaLimits) -> Hashable:
    """Returns a key that finds a candidate without reading the whole file. It includes the limits that were checked."""
    return len(data), data[-96:], settings.max_image_mib, settings.max_image_megapixels


def _weight(picture: EncodedImage) -> int:
    return _ENTRY_BYTES + len(picture.data)
