"""Names the variants of known image formats that Pillow cannot decode, so that a valid file is not called corrupt."""

import io
import re
import struct

from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

_BMP_COMPRESSIONS = {4: "that wraps a JPEG", 5: "that wraps a PNG", 6: "with alpha bit fields"}
_BMP_BIT_FIELDS = 3
_USUAL_TIFF_COMPRESSIONS = (1, 2, 3, 4, 5, 7, 8, 32773, 32946)  # none, fax, LZW, JPEG, Deflate and PackBits
_TIFF_NUMBERS = {2: "signed", 3: "floating-point", 5: "complex", 6: "complex"}
_RAW_PHOTOMETRICS = (32803, 34892)
_DNG_VERSION = 50706
_JPEG_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xdb-\xfe])(..)(.)", re.DOTALL)  # a marker, a length and a first byte
_JPEG_PROCESSES = {
    **dict.fromkeys(b"\xc3\xcb", "a lossless JPEG file"),
    **dict.fromkeys(b"\xc5\xc6\xc7\xcd\xce\xcf", "a hierarchical JPEG file"),
    0xF7: "a JPEG-LS file",
}


def unsupported(data: bytes, kind: str, header_was_read: bool) -> str | None:
    """Describes a file on which the decoder has failed. Returns None if it is ordinary, and so must be damaged."""
    try:
        match kind:
            case "BMP":
                return None if header_was_read else _bmp(data)
            case "TIFF":
                return _tiff(data, header_was_read)
            case "JPEG":
                return _jpeg(data)
    except Exception:  # The header itself is damaged.
        return None
    return None


def _bmp(data: bytes) -> str | None:
    file_size, header_size, bits, compression = struct.unpack_from("<2xI8xI10xHI", data)
    if header_size == 16 or (header_size == 64 and compression >= _BMP_BIT_FIELDS):
        return "an OS/2 BMP file"
    if file_size > len(data) or header_size == 12:
        return None
    if compression in _BMP_COMPRESSIONS:
        return f"a BMP file {_BMP_COMPRESSIONS[compression]}"
    if compression == _BMP_BIT_FIELDS:
        return "a BMP file with unusual bit fields"
    return f"a BMP file with {bits} bits per pixel" if bits in (2, 64) else None


def _tiff(data: bytes, header_was_read: bool) -> str | None:
    is_big = b"+" in data[2:4]
    tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if is_big else 8])
    file = io.BytesIO(data)
    file.seek(tags.next)
    tags.load(file)
    if _DNG_VERSION in tags or tags.get(Tag.PhotometricInterpretation) in _RAW_PHOTOMETRICS:
        return "a raw camera file"
    offsets = tags.get(Tag.StripOffsets) or tags[Tag.TileOffsets]
    lengths = tags.get(Tag.StripByteCounts) or tags[Tag.TileByteCounts]
    if max(map(sum, zip(offsets, lengths, strict=True))) > len(data):
        return None
    if (compression := tags.get(Tag.Compression, 1)) not in _USUAL_TIFF_COMPRESSIONS:
        return f"a TIFF file with compression scheme {compression:d}"
    if header_was_read:
        return "a TIFF file with separate colour planes" if tags.get(Tag.PlanarConfiguration) == 2 else None
    numbers = _TIFF_NUMBERS.get(tags.get(Tag.SampleFormat, (1,))[0], "integer")
    bits, channels = tags.get(Tag.BitsPerSample, (1,))[0], tags.get(Tag.SamplesPerPixel, 1)
    return f"a TIFF file with {channels:d} channel(s) of {bits:d}-bit {numbers} samples"


def _jpeg(data: bytes) -> str | None:
    position = 2
    while segment := _JPEG_SEGMENT.match(data, position):
        marker, precision = segment[1][0], segment[3][0]
        if marker in _JPEG_PROCESSES:
            return _JPEG_PROCESSES[marker]
        if marker in b"\xc0\xc1\xc2\xc9\xca":
            return "a 12-bit JPEG file" if precision == 12 else None
        position = segment.end(1) + int.from_bytes(segment[2])
    return None
