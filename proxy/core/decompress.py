"""Decompression that stops at a limit."""

import zlib
from collections.abc import AsyncIterator

_STEP = 1 << 20


class InflateError(Exception):
    """The content does not match its Content-Encoding, or the encoding is not supported."""


async def inflated(chunks: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
    """Yields the decoded content in chunks of bounded size, so that the reader can stop a decompression bomb early."""
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        async for chunk in chunks:
            yield chunk
        return
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise InflateError(f"Content-Encoding {encoding[:40]!r} is not supported; use gzip")
    decoder = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        async for chunk in chunks:
            while piece := decoder.decompress(chunk, _STEP):
                yield piece
                chunk = decoder.unconsumed_tail
            if decoder.unused_data:
                raise InflateError(f"there is more data after the end of the {encoding} stream")
    except zlib.error:
        raise InflateError(f"the content is not valid {encoding}") from None
    if not decoder.eof:
        raise InflateError(f"the {encoding} stream is cut short")
