"""One attachment of each kind: a function that gives the part, and what it becomes, with @ for an image."""

import base64

import pillow_heif
from PIL import Image

from tests.support import files
from tests.support.requests import data_url, encoded, image, image_part

pillow_heif.register_heif_opener()


def _file(make):
    return lambda: (image_part(data_url(make(), "application/octet-stream")), "@")


def _png_base64():
    return base64.b64encode(encoded(files.flag())).decode()


SAMPLES = {
    **{
        kind: _file(lambda kind=kind: encoded(files.flag(), kind))
        for kind in ("WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
    },
    "rotated": _file(lambda: files.oriented(files.flag(), 6)),
    "transparent": _file(lambda: encoded(Image.new("RGBA", (64, 64)))),
    "cmyk": _file(lambda: encoded(files.flag().convert("CMYK"), "JPEG")),
    "16-bit": _file(lambda: encoded(Image.new("I;16", (64, 64), 30000))),
    "one pixel": lambda: (image(1, 1), "@"),
    "three pixels high": lambda: (image(3000, 3), "@"),
    "bare base64": lambda: ({"image_url": _png_base64()}, "@"),
    "bytes repr": lambda: (image_part(f"data:image/png;base64,b'{_png_base64()}'"), "@"),
    "responses style": lambda: ({"type": "input_image", "image_url": data_url(encoded(files.flag()))}, "@"),
    "anthropic style": lambda: ({"type": "image", "source": {"type": "base64", "data": _png_base64()}}, "@"),
    "pdf": lambda: (
        {"type": "file", "file": {"file_data": data_url(files.pdf("red", "blue"), "application/pdf")}},
        "Page 1 of 2:@Page 2 of 2:@",
    ),
}
