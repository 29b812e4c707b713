"""Converts any decoded image to 8-bit sRGB or grey, as a viewer would show it."""

import io

from PIL import Image, ImageChops, ImageCms

from proxy.media import depth

_SRGB = ImageCms.createProfile("sRGB")
_BAD_PROFILE = (OSError, ValueError, ImageCms.PyCMSError)  # Viewers ignore a broken or mismatched profile too.
_LIGHT, _DARK = 224, 64  # Beyond these grey levels, content is lost on white and on black.
_NOTICEABLE = 0.15  # White stays the background until it would hide this share of the outline.
_LEAST_CLEAR = 0.05  # With a smaller share of clear pixels, such as rounded corners, an image has its own background.


def as_seen(image: Image.Image) -> tuple[Image.Image, list[str]]:
    """Returns the image in mode RGB or L, and a list of the conversions that an engine would have got wrong."""
    conversions = []
    profile = foreign_profile(image)
    if image.mode == "F" or image.mode.startswith("I"):
        image, scaling = depth.grey_to_8_bits(image)
        conversions.append(scaling)

    alpha = None
    if image.has_transparency_data:
        image = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        alpha = image.getchannel("A")
        image = image.convert(image.mode[:-1])
    elif image.mode not in ("RGB", "L", "CMYK", "LAB"):
        image = image.convert("L" if image.mode == "1" else "RGB")

    converted = _by_profile(image, profile) if profile else None
    if converted:
        image = converted
        conversions.append("colour profile converted to sRGB")
    elif image.mode in ("CMYK", "LAB"):
        conversions.append(f"{image.mode} converted to sRGB")
        image = image.convert("RGB")

    if alpha and alpha.getextrema()[0] != 255:
        background = _background(image, alpha)
        page = Image.new(image.mode, image.size, background)
        page.paste(image, mask=alpha)
        image = page
        conversions.append(f"transparency put on {background}")
    return image, conversions


def foreign_profile(image: Image.Image) -> ImageCms.ImageCmsProfile | None:
    """The embedded colour profile, unless it is sRGB."""
    embedded = image.info.get("icc_profile")
    if not isinstance(embedded, bytes) or not embedded:
        return None
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
        return None if "srgb" in (profile.profile.profile_description or "").lower() else profile
    except _BAD_PROFILE:
        return None


def _background(image: Image.Image, alpha: Image.Image) -> str:
    """Chooses white, unless the edge of the content is so light that it would vanish against white."""
    levels = alpha.histogram()
    most_opaque = max(level for level, count in enumerate(levels) if count)
    threshold = most_opaque // 2
    if sum(levels[: threshold + 1]) < _LEAST_CLEAR * alpha.width * alpha.height:
        return "white"
    shape = alpha.point(lambda level: 255 * (level > threshold))
    inside = ImageChops.darker(ImageChops.offset(shape, 1, 1), ImageChops.offset(shape, -1, -1))
    outline = image.convert("L").histogram(ImageChops.subtract(shape, inside))
    if sum(outline[_LIGHT:]) <= _NOTICEABLE * sum(outline):
        return "white"
    return "grey" if any(outline[:_DARK]) else "black"  # Black would hide dark parts, such as a chart's title.


def _by_profile(image: Image.Image, profile: ImageCms.ImageCmsProfile) -> Image.Image | None:
    try:
        return ImageCms.profileToProfile(image, profile, _SRGB, outputMode="RGB")
    except _BAD_PROFILE:
        return None
