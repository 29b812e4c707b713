"""Shows that a JPEG file is whole without decoding its pixels, which takes ten times as long.

libjpeg fails on bad headers, on a stray marker, and on data that ends before the end marker. It never fails on the
compressed pixels between the markers, whatever they are. So those need only be searched for markers.
"""

import re

from proxy.media import probe

_BASELINE_FRAME, _START_OF_SCAN, _END_OF_IMAGE = b"\xff\xc0", b"\xff\xda", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")  # An escaped 0xFF and the restart markers belong to the scan.
_SEGMENT = re.compile(rb"(\xff[\xc0\xc4\xda\xdb\xdd\xe0-\xef\xfe])(..)", re.DOTALL)  # a marker and a length


def is_whole(data: bytes) -> bool:
    """Returns False if only decoding can tell, as with a progressive file. Raises what the decoder raises."""
    scan = _start_of_baseline_scan(data)
    if scan is None:
        return False
    marker = _MARKER.search(data, scan)
    if not marker or marker[0] != _END_OF_IMAGE:
        return False
    with probe.open_image(data[:scan] + _END_OF_IMAGE, "JPEG") as headers:  # The decoder judges its own tables.
        headers.draft("L", (1, 1))
        headers.load()
    return True


def _start_of_baseline_scan(data: bytes) -> int | None:
    position, is_baseline = 2, False  # The file begins with a marker that has no length.
    while segment := _SEGMENT.match(data, position):
        position = segment.end(1) + int.from_bytes(segment[2])
        is_baseline |= segment[1] == _BASELINE_FRAME
        if segment[1] == _START_OF_SCAN:
            return position if is_baseline else None
    return None
