"""Converts any decoded image to 8-bit sRGB or grey, as a viewer would show it on white."""

import io

from PIL import Image, ImageCms

_SRGB = ImageCms.createProfile("sRGB")
_BAD_PROFILE = (OSError, ValueError, ImageCms.PyCMSError)  # Viewers ignore a broken or mismatched profile too.


def as_seen(image: Image.Image) -> tuple[Image.Image, list[str]]:
    """Returns the image in mode RGB or L, and a list of the conversions that an engine would have got wrong."""
    conversions = []
    profile = foreign_profile(image)
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_8_bits(image)
        conversions.append("scaled to 8 bits")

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
        page = Image.new(image.mode, image.size, "white")
        page.paste(image, mask=alpha)
        image = page
        conversions.append("transparency put on white")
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


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips, which turns nearly all of a 16-bit image white."""
    white = 65535.0
    if image.mode in ("F", "I"):  # These have no fixed range: take the smallest usual one that holds the values.
        brightest = image.getextrema()[1]
        assert not isinstance(brightest, tuple)
        white = next((top for top in (1.0, 255.0, 65535.0) if brightest <= top), brightest)
    return image.convert("F").point(lambda value: value * (255 / white) + 0.5).convert("L")


def _by_profile(image: Image.Image, profile: ImageCms.ImageCmsProfile) -> Image.Image | None:
    try:
        return ImageCms.profileToProfile(image, profile, _SRGB, outputMode="RGB")
    except _BAD_PROFILE:
        return None
