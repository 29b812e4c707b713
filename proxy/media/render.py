"""Decodes a picture once, which proves that it is whole, and encodes it again only if something must change."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from PIL import ExifTags, Image, ImageFile

from proxy.core.conversation import EncodedImage, Size
from proxy.core.errors import ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.media import colour, depth, formats, jpeg, probe, vips

Box = tuple[float, float, float, float]  # left, top, right and bottom
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_JPEG_MAX_SIDE = 65500


@dataclass(frozen=True, slots=True)
class Rendered:
    """The result of rendering one image, with a description of each conversion that was made."""

    mime: str
    data: bytes | None = None  # This is None if the original bytes can be sent as they are.
    conversions: tuple[str, ...] = ()
    missing_fonts: tuple[str, ...] = ()  # The text of a PDF in these fonts was left blank.


def render(picture: EncodedImage, size: Size, readable: Collection[str]) -> Rendered:
    """`readable` names the formats that the engine decodes. JPEG is always among them."""
    with _opened(picture) as source:
        exif_orientation = probe.orientation(source)
        stored = Size(size.height, size.width) if exif_orientation >= 5 else size
        untouched = (
            size == picture.size
            and exif_orientation == 1
            and source.mode != "CMYK"
            and not colour.foreign_profile(source)
        )
        if untouched and picture.format == "JPEG" and jpeg.is_whole(picture.data):
            return Rendered(formats.IMAGES["JPEG"])
        # JPEG can decode at a fraction of its size, which is faster, and enough to show that it is whole.
        draft = source.draft(None, (1, 1) if untouched else stored)
        image, conversions = _as_seen(source, picture, exif_orientation, readable)
        if size == picture.size and not conversions:
            return Rendered(formats.IMAGES[picture.format])

        if image.size != stored:
            image = resize(image, stored, draft[1] if draft else None)
        if exif_orientation > 1:
            image = image.transpose(_UPRIGHT[exif_orientation])
        return encode(image, lossless="PNG" in readable and is_lossless(picture), conversions=tuple(conversions))


def decode(picture: EncodedImage, readable: Collection[str]) -> tuple[Image.Image, tuple[str, ...]]:
    """Returns the whole image as a person sees it, and the conversions that this took."""
    with _opened(picture) as source:
        exif_orientation = probe.orientation(source)
        image, conversions = _as_seen(source, picture, exif_orientation, readable)
        if exif_orientation > 1:
            image = image.transpose(_UPRIGHT[exif_orientation])
        return image if image.size == picture.size else resize(image, picture.size), tuple(conversions)


def fixes_for(results: list[Rendered], path: str, picture: EncodedImage) -> list[Fix]:
    """Reports what happened to the frames or the slices of one part, apart from a new size."""
    fixes = []
    if conversions := ", ".join(dict.fromkeys(done for result in results for done in result.conversions)):
        fixes.append(Fix(FixCode.IMAGE_CONVERTED, path, conversions))
    if fonts := ", ".join(results[0].missing_fonts):
        fixes.append(Fix(FixCode.FONT_MISSING, path, f"text in {fonts} is blank on page {picture.page_number}"))
    return fixes


def encode(image: Image.Image, *, lossless: bool, conversions: tuple[str, ...] = ()) -> Rendered:
    image.info = {}  # Otherwise the encoder would carry over the orientation and profile that were just applied.
    if lossless or max(image.size) > _JPEG_MAX_SIDE:
        return Rendered("image/png", _png(image), conversions)
    out = io.BytesIO()
    image.save(out, "JPEG", quality=95, subsampling=0)
    return Rendered("image/jpeg", out.getvalue(), conversions)


def resize(image: Image.Image, size: Size, box: Box | None = None) -> Image.Image:
    """Resamples the image, or the part of it in `box`, with a Lanczos filter."""
    is_whole = box in (None, (0, 0, *image.size))
    if is_whole and size.width <= image.width and size.height <= image.height and vips.takes(image):
        return vips.shrink(image, size)
    return image.resize(size, Image.Resampling.LANCZOS, box, reducing_gap=2.0)


@contextmanager
def _opened(picture: EncodedImage) -> Iterator[ImageFile.ImageFile]:
    try:
        with probe.open_image(picture.data, picture.format) as source:
            yield source
    except (ProxyError, MemoryError):
        raise
    except Exception:  # Decoders raise anything on bad bytes.
        raise probe.undecodable(picture.format) from None


def _png(image: Image.Image) -> bytes:
    if vips.takes(image):
        return vips.png(image)
    out = io.BytesIO()
    image.save(out, "PNG", compress_level=1)
    return out.getvalue()


def _as_seen(
    source: ImageFile.ImageFile, picture: EncodedImage, exif_orientation: int, readable: Collection[str]
) -> tuple[Image.Image, list[str]]:
    """Decodes the image, and lists the conversions that it needs. The caller turns and stretches it."""
    # Phones store a depth or gain map as a JPEG's second frame, which Pillow takes for an animation.
    conversions = ["first frame taken"] if picture.format != "JPEG" and getattr(source, "is_animated", False) else []
    if picture.is_page:
        source.seek(picture.page)
        conversions = [f"page {picture.page_number} of {picture.page_count} taken"]
    has_deep_colour = depth.has_16_bit_colour(source)
    source.load()
    if has_deep_colour:
        conversions += depth.restore_colour(source, picture)
    if exif_orientation > 1:
        conversions.append("turned upright")
    elif picture.format == "PNG" and _late_orientation(source):
        conversions.append("misplaced orientation tag dropped")
    if picture.format == "TIFF" and source.size != picture.size:
        conversions.append("stretched to square pixels")
    if picture.format not in readable:
        conversions.append(f"converted from {picture.format}")
    image, colour_conversions = colour.as_seen(source)
    conversions += colour_conversions
    return image, conversions


def _late_orientation(decoded: Image.Image) -> bool:
    """Whether a PNG has an orientation tag after its pixel data. Browsers ignore such a tag, but vLLM applies it."""
    try:
        exif = Image.Exif()
        exif.load(decoded.info.get("exif", b""))
        return bool(exif.get(ExifTags.Base.Orientation, 1) != 1)
    except Exception:
        return True


def is_lossless(picture: EncodedImage) -> bool:
    if picture.format == "WEBP":
        return b"VP8L" in picture.data[:8192]
    return picture.format not in formats.LOSSY
