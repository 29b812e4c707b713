"""Reads an image's size from its header. No pixels are allocated here."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Real

from PIL import ExifTags, IcoImagePlugin, Image, ImageFile

from proxy.core.conversation import Size
from proxy.core.errors import ErrorCode, ProxyError

_LARGEST_ICON = 1024 * 1024  # pixels
_SLOW_DECODERS = ("qoi", "ppm", "ppm_plain")  # Pillow has these only in Python, at seconds for each megapixel.
_SLOW_MEGAPIXELS = 4
_FAX_STRETCH = (1.5, 2.5)  # A standard fax has 204x98 dpi, and a superfine one 204x391.


def silence_warnings() -> None:
    """Silences Pillow's warnings. That changes the whole process, so only the proxy's own programs call it."""
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Our own limit applies.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # Clients' odd files would fill the log.


def open_image(data: bytes, kind: str) -> ImageFile.ImageFile:
    """Opens the data with the decoder for `kind` alone. Pillow has dozens more, and some of them start programs."""
    if kind == "HEIF" and not _heif_available():
        message = "This is a HEIC image. Convert it to JPEG, or install the proxy with the `heic` extra."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message)
    if kind == "ICO":
        _check_icon(data)
    return Image.open(io.BytesIO(data), formats=[kind])


def _check_icon(data: bytes) -> None:
    """Opening an icon decodes its largest image at once, and that may be far larger than its directory says."""
    largest = IcoImagePlugin.IcoFile(io.BytesIO(data)).entry[0]
    with Image.open(io.BytesIO(data[largest.offset :]), formats=["PNG", "DIB"]) as image:
        if image.width * image.height > _LARGEST_ICON:
            message = f"This icon holds an image of {Size(*image.size)}, which no icon has. Send it as PNG."
            raise ProxyError(ErrorCode.IMAGE_TOO_LARGE, message)


@contextmanager
def reading_headers(data: bytes, kind: str, max_megapixels: int) -> Iterator[ImageFile.ImageFile]:
    """Opens the image. Whatever fails while it is open is reported as a fault of the file."""
    try:
        with open_image(data, kind) as image:
            yield image
    except ProxyError:
        raise
    except Image.DecompressionBombError:
        raise too_many_pixels("The image", max_megapixels) from None
    except Exception:  # Decoders raise anything on bad bytes.
        raise undecodable(kind) from None


def upright_size(data: bytes, kind: str, max_megapixels: int) -> Size:
    with reading_headers(data, kind, max_megapixels) as image:
        size = size_in_square_pixels(image)
        sideways = orientation(image) >= 5
        is_slow = any(tile.codec_name in _SLOW_DECODERS for tile in image.tile)
    if size.area > max_megapixels * 1_000_000:
        raise too_many_pixels(f"The image, {size},", max_megapixels)
    if is_slow and size.area > _SLOW_MEGAPIXELS * 1_000_000:
        message = f"This kind of {kind} file is read only up to {_SLOW_MEGAPIXELS} megapixels. Convert it to PNG."
        raise ProxyError(ErrorCode.IMAGE_TOO_LARGE, message)
    return Size(size.height, size.width) if sideways else size


def size_in_square_pixels(image: Image.Image) -> Size:
    """A fax has twice as many dots one way as the other. Any other image keeps its size, whatever its tags say."""
    size = Size(*image.size)
    if image.format != "TIFF" or image.mode != "1":
        return size
    tags = image.getexif()
    across, down = tags.get(ExifTags.Base.XResolution), tags.get(ExifTags.Base.YResolution)
    if not (isinstance(across, Real) and isinstance(down, Real) and float(across) > 0 and float(down) > 0):
        return size
    ratio = float(across) / float(down)
    if tags.get(ExifTags.Base.Orientation) in (5, 6, 7, 8):  # The decoder has turned the size, but not these tags.
        ratio = 1 / ratio
    least, most = _FAX_STRETCH
    if least < ratio < most:
        return Size(size.width, round(size.height * ratio))
    if least < 1 / ratio < most:
        return Size(round(size.width / ratio), size.height)
    return size


def orientation(image: Image.Image) -> int:
    """Returns the EXIF orientation, 1 to 8, unless the decoder applies it itself."""
    if image.format == "TIFF":
        return 1  # The TIFF decoder applies the tag itself, to the size too.
    try:
        # PNG's own getexif() would decode all pixels to look for EXIF behind them, where browsers do not look.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except Exception:  # Viewers show an image with broken EXIF as it is stored.
        return 1
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def undecodable(kind: str) -> ProxyError:
    """The error for a file on which the decoder has failed. Decoders do not tell damage from a variant they lack."""
    message = (
        f"The {kind} file is truncated or corrupt, or is a variant of {kind} that cannot be decoded. "
        "Send it again in full, or convert it."
    )
    return ProxyError(ErrorCode.INVALID_MEDIA, message)


def too_many_pixels(subject: str, limit: int) -> ProxyError:
    message = f"{subject} is over the limit of {limit} megapixels (--max-image-megapixels). Send a smaller one."
    return ProxyError(ErrorCode.IMAGE_TOO_LARGE, message, is_by_setting=True)


@cache
def _heif_available() -> bool:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        return False
    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return True
