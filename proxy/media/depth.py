"""Scales images of more than 8 bits to 8.

Cameras and scanners store 10, 12 or 14 bits in files of 16, which look nearly black at their stated depth. So white is
the top of the smallest usual range that holds an image's values.
"""

from PIL import Image, ImageChops, ImageFile, ImageMath

from proxy.core.conversation import EncodedImage
from proxy.media import probe

_USUAL_BITS = (8, 10, 12, 14, 16)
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
    else:
        tops = (1, *(2**bits - 1 for bits in _USUAL_BITS))
        black, white = 0, next((top for top in tops if brightest <= top), brightest)
    gain = 255 / (white - black)
    scaled = values.point(lambda value: value * gain + (0.5 - black * gain)).convert("L")
    return scaled, f"scaled to 8 bits, from a range of {black:g} to {white:g}"


def has_16_bit_colour(image: ImageFile.ImageFile) -> bool:
    """Call it before the image is loaded, since loading discards the tiles that it reads."""
    return bool(image.tile) and _raw_mode(image.tile[0].args) in _SWAPPED


def restore_colour(high: Image.Image, picture: EncodedImage) -> list[str]:
    """Brightens a loaded 16-bit colour image in place, if it holds fewer bits. Returns what was done."""
    colours = high.split()[:3]
    brightest = max(max(level for level, count in enumerate(band.histogram()) if count) for band in colours)
    bits = next(bits for bits in _USUAL_BITS if brightest < 2 ** (bits - 8))
    if bits == 16:
        return []
    with probe.open_image(picture.data, picture.format) as low:
        if picture.is_page:
            low.seek(picture.page)
        low.tile = [tile._replace(args=_swapped(tile.args)) for tile in low.tile]
        bands = [
            ImageChops.add(upper.point(lambda v: min(255, v << (16 - bits))), lower.point(lambda v: v >> (bits - 8)))
            for upper, lower in zip(colours, low.split(), strict=False)
        ]
    high.paste(Image.merge(high.mode, [*bands, *high.split()[3:]]))
    return [f"scaled to 8 bits, from a range of 0 to {2**bits - 1}"]


def _without_gaps(values: Image.Image) -> Image.Image:
    """Sets the pixels that hold no data to zero, and NaN too. One of them would leave the rest all black or white."""
    has_data = ImageMath.lambda_eval(
        lambda names: names["notequal"](names["values"], _NO_DATA) * (abs(names["values"]) < _LARGEST_DATA) * 255,
        values=values,
    )
    return Image.composite(values, Image.new("F", values.size), has_data.convert("L"))


def _raw_mode(arguments: object) -> object:
    return arguments[0] if isinstance(arguments, tuple) and arguments else arguments


def _swapped(arguments: tuple[object, ...] | str | None) -> tuple[object, ...] | str:
    mode = _SWAPPED[str(_raw_mode(arguments))]
    return (mode, *arguments[1:]) if isinstance(arguments, tuple) else mode
