"""The pages of a TIFF, which is how scanners and fax servers save a document."""

from PIL import ExifTags, Image

from proxy.core.conversation import Size
from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import probe

_MOST_FRAMES = 10_000  # A frame can only be found by reading the headers of all before it.
_THUMBNAIL_OR_MASK = 0b101  # These bits of NewSubfileType mark a frame that belongs to another.


def page_sizes(data: bytes, max_megapixels: int) -> dict[int, Size]:
    """Returns the upright size of each page, by the index of its frame. No pixels are decoded."""
    sizes: dict[int, Size] = {}
    with probe.reading_headers(data, "TIFF", max_megapixels) as image:
        for index in range(_MOST_FRAMES + 1):
            try:
                image.seek(index)
            except EOFError:
                return sizes
            except SyntaxError:  # Pillow has read the frame's tags, but has no decoder for it, as for a mask.
                if _is_page(image):
                    raise
            if _is_page(image):
                sizes[index] = probe.size_in_square_pixels(image)
    raise ProxyError(ErrorCode.TOO_MANY_IMAGES, f"The TIFF has more than {_MOST_FRAMES} pages. Send it in parts.")


def _is_page(frame: Image.Image) -> bool:
    return not frame.getexif().get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL_OR_MASK
