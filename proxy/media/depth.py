"""Scales images of more than 8 bits to 8.

Cameras and scanners store 10, 12 or 14 bits in files of 16, which look just like a dark picture. An image is brightened
only if the file shows that it holds fewer bits. Otherwise it keeps its stated depth, or is refused if that leaves it
nearly black and nothing shows that it is meant to be.
"""

from PIL import ExifTags, Image, ImageChops, ImageFile, ImageMath

from proxy.core.conversation import EncodedImage
from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import probe

_WHITES = (1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)))
_WHITE = _WHITES[-1]
_NEARLY_BLACK = 2**12 - 1  # At 16 bits, this is the grey level 15 of 255.
_NO_DATA, _LARGEST_DATA = -9999, 1e30  # Maps mark a gap with the first, or with a value beyond the second.
# Pillow keeps only the high byte of each 16-bit colour sample. Read in the other byte order, that is the low one.
_SWAPPED = {f"{mode};16{order}": f"{mode};16{other}" for mode in ("RGB", "RGBA") for order, other in ("BL", "LB", "NB")}


def grey_to_8_bits(image: Image.Image) -> tuple[Image.Image, str]:
    """Returns the image and what was done. Pillow's own conversion clips, which turns a 16-bit image nearly white."""
    values = _without_gaps(image) if image.mode == "F" else image.convert("F")
    darkest, brightest = values.getextrema()
    assert not isinstance(darkest, tuple)
    assert not isinstance(brightest, tuple)
    if darkest < 0 and brightest > darkest:  # Signed data, such as a CT scan's, has no black of its own.
        black, white = darkest, brightest
    elif image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        samples = (image.convert("I;16") if image.mode == "I" else image).tobytes()
        black, white = 0, _white_of(image, round(brightest), was_widened=samples[::2] == samples[1::2])
    else:  # Floating point and 32 bits state no white, so it is that of the smallest usual range that holds the values.
        black, white = 0, next((top for top in _WHITES if brightest <= top), brightest)
    gain = 255 / (white - black)
    scaled = values.point(lambda value: value * gain + (0.5 - black * gain)).convert("L")
    return scaled, f"scaled to 8 bits, from a range of {black:g} to {white:g}"


def has_16_bit_colour(image: ImageFile.ImageFile) -> bool:
    """Call it before the image is loaded, since loading discards the tiles that it reads."""
    return bool(image.tile) and _first(image.tile[0].args) in _SWAPPED


def restore_colour(high: Image.Image, picture: EncodedImage) -> list[str]:
    """Brightens a loaded 16-bit colour image in place, if it holds fewer bits. Returns what was done."""
    uppers = high.split()[:3]
    top_byte = max(map(_brightest, uppers))
    if top_byte > _WHITES[-2] >> 8:
        return []
    with probe.open_image(picture.data, picture.format) as low:
        if picture.is_page:
            low.seek(picture.page)
        low.tile = [tile._replace(args=_swapped(tile.args)) for tile in low.tile]
        pairs = list(zip(uppers, low.split(), strict=False))
    is_top = [255 * (level == top_byte) for level in range(256)]
    low_byte = max(_brightest(ImageChops.darker(lower, upper.point(is_top))) for upper, lower in pairs)
    was_widened = not any(ImageChops.difference(upper, lower).getbbox() for upper, lower in pairs)
    white = _white_of(high, top_byte << 8 | low_byte, was_widened)
    if white == _WHITE:
        return []
    gain = 256 / (white + 1) if white > 1 else 255
    bands = [
        ImageChops.add(upper.point(lambda v: min(255, int(v * 256 * gain))), lower.point(lambda v: int(v * gain)))
        for upper, lower in pairs
    ]
    high.paste(Image.merge(high.mode, [*bands, *high.split()[3:]]))
    return [f"scaled to 8 bits, from a range of 0 to {white}"]


def _white_of(image: Image.Image, brightest: int, was_widened: bool) -> int:
    """Returns the value that stands for white in an image of 16 bits.

    An editor widens 8 bits to the whole range by writing each byte twice, which no sensor's data looks like.
    """
    if image.format == "TIFF":
        tags = image.getexif()
        bits, highest = (_first(tags.get(tag)) for tag in (ExifTags.Base.BitsPerSample, ExifTags.Base.MaxSampleValue))
        stated = 2**12 - 1 if bits == 12 else highest
        if isinstance(stated, int) and stated in _WHITES[:-1] and brightest <= stated:
            return stated
    if was_widened or image.info.get("icc_profile") or "srgb" in image.info:  # A profile says how bright each value is.
        return _WHITE
    if brightest in _WHITES:  # A sensor's highlights end exactly at the top of its range.
        return brightest
    if 0 < brightest <= _NEARLY_BLACK:
        message = (
            f"This 16-bit image is nearly black: its values reach {brightest} of {_WHITE}. The file does not say "
            "whether it is that dark or holds fewer bits. Save it with 8 bits, as bright as it is meant to be."
        )
        raise ProxyError(ErrorCode.INVALID_MEDIA, message)
    return _WHITE


def _brightest(band: Image.Image) -> int:
    return max(level for level, count in enumerate(band.histogram()) if count)


def _without_gaps(values: Image.Image) -> Image.Image:
    """Sets the pixels that hold no data to zero, and NaN too. One of them would leave the rest all black or white."""
    has_data = ImageMath.lambda_eval(
        lambda names: names["notequal"](names["values"], _NO_DATA) * (abs(names["values"]) < _LARGEST_DATA) * 255,
        values=values,
    )
    return Image.composite(values, Image.new("F", values.size), has_data.convert("L"))


def _first(values: object) -> object:
    """Pillow gives a tag's values, and a tile's arguments, as a tuple or as one value."""
    return values[0] if isinstance(values, tuple) and values else values


def _swapped(arguments: tuple[object, ...] | str | None) -> tuple[object, ...] | str:
    mode = _SWAPPED[str(_first(arguments))]
    return (mode, *arguments[1:]) if isinstance(arguments, tuple) else mode
