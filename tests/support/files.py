"""Media files, made on the spot."""

import io
import math
import struct
import tempfile
import zlib
from functools import cache
from random import Random

import av
import pypdfium2
from PIL import ExifTags, Image, ImageDraw

from tests.support.requests import encoded

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
_STORED_FOR = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def flag(width=120, height=80):
    """Red at the top left, green at the top right, blue below."""
    image = Image.new("RGB", (width, height), BLUE)
    image.paste(RED, (0, 0, width // 2, height // 2))
    image.paste(GREEN, (width // 2, 0, width, height // 2))
    return image


def corners(image):
    image = image.convert("RGB")
    return [image.getpixel((image.width * x // 8, image.height * y // 8)) for x, y in [(1, 1), (7, 1), (4, 7)]]


def oriented(image, orientation, kind="JPEG"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = image.transpose(_STORED_FOR[orientation]) if orientation > 1 else image
    return encoded(stored, kind, exif=exif.tobytes())


def noise(kind, size=(96, 96)):
    return encoded(Image.effect_mandelbrot(size, (-2, -1, 1, 1), 60).convert("RGB"), kind)


def incompressible_png(size=(160, 120)):
    return encoded(Image.frombytes("L", size, Random(1).randbytes(size[0] * size[1])))


def circle(size, colour):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).circle((size[0] // 2, size[1] // 2), min(size) // 3, fill=colour)
    return image


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def huge_png(side):
    """A whole, valid, black PNG that would take `side` squared bytes to decode."""
    packer, row = zlib.compressobj(1), bytes(1 + -(-side // 8))
    pixels = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", pixels) + png_chunk(b"IEND", b"")


def pdf(*colours, size=(612, 792)):
    first, *rest = (Image.new("RGB", size, colour) for colour in colours)
    return encoded(first, "PDF", save_all=True, append_images=rest)


def blank_pdf(width, height):
    document, out = pypdfium2.PdfDocument.new(), io.BytesIO()
    document.new_page(width, height).close()
    document.save(out)
    document.close()
    return out.getvalue()


_CJK_FONTS = {  # Each has its encoding and its collection of characters.
    "STSong-Light": ("UniGB-UCS2-H", "GB1"),
    "MSung-Light": ("UniCNS-UCS2-H", "CNS1"),
    "HeiseiMin-W3": ("UniJIS-UCS2-H", "Japan1"),
    "HYSMyeongJo-Medium": ("UniKS-UCS2-H", "Korea1"),
}


def text_pdf(text, font="STSong-Light", is_visible=True, catalog=""):
    """One line in a font that is not embedded. The file has no index of its objects, so readers rebuild that."""
    kind, codes = "/Subtype/TrueType/Encoding/WinAnsiEncoding", text.encode("cp1252", "replace")
    if font in _CJK_FONTS:
        encoding, collection = _CJK_FONTS[font]
        system = f"/CIDSystemInfo<</Registry(Adobe)/Ordering({collection})/Supplement 2>>"
        descendant = f"<</Type/Font/Subtype/CIDFontType0/BaseFont/{font}{system}/FontDescriptor<</Flags 6>>>>"
        kind, codes = f"/Subtype/Type0/Encoding/{encoding}/DescendantFonts[{descendant}]", text.encode("utf-16-be")
    content = f"BT /F 28 Tf {0 if is_visible else 3} Tr 20 40 Td <{codes.hex()}> Tj ET"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 100]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
        f"<</Type/Font/BaseFont/{font}{kind}>>",
    ]
    body = "".join(f"{number} 0 obj\n{value}\nendobj\n" for number, value in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()


@cache
def video(frames, size=(160, 120), container="mp4", codec="mpeg4", rotation=0, rate=25, sound=None, keyframe_every=0):
    """Frame i has the grey level 2i. `sound` names the codec of a silent track of the same duration."""
    out = io.BytesIO()
    with av.open(out, "w", format=container) as file:
        stream = file.add_stream(codec, rate=rate)
        stream.width, stream.height, stream.pix_fmt = *size, "yuv420p"
        if keyframe_every:
            stream.gop_size = keyframe_every
        if rotation:
            stream.set_display_rotation(rotation)
        if sound:
            _add_silence(file, sound, frames / rate)
        for index in range(frames):
            file.mux(stream.encode(_grey_frame(size, 2 * index % 256)))
        file.mux(stream.encode())
    return out.getvalue()


def sound_only_mp4():
    out = io.BytesIO()
    with av.open(out, "w", format="mp4") as file:
        _add_silence(file, "aac", 0.2)
    return out.getvalue()


def _grey_frame(size, level):
    """It is made in the codec's own colours, since converting from RGB takes far longer than encoding."""
    frame = av.VideoFrame(*size, "yuv420p")
    for plane, value in zip(frame.planes, (16 + round(level * 219 / 255), 128, 128), strict=True):
        plane.update(bytes([value]) * plane.buffer_size)
    return frame


def wav(seconds):
    out = io.BytesIO()
    with av.open(out, "w", format="wav") as file:
        _add_silence(file, "pcm_s16le", seconds)
    return out.getvalue()


def _add_silence(file, codec, seconds):
    track = file.add_stream(codec, rate=16000, layout="mono")
    silence = av.AudioFrame(format="s16", layout="mono", samples=int(16000 * seconds))
    silence.sample_rate, silence.pts = 16000, 0
    silence.planes[0].update(bytes(silence.planes[0].buffer_size))
    file.mux(track.encode(silence))
    file.mux(track.encode())


@cache
def lined(width, height, pitch=50, ink=30):
    """Black on white, with a line of "text" every `pitch` rows: a zigzag that is `ink` rows high."""
    image = Image.new("L", (width, height), "white")
    pen = ImageDraw.Draw(image)
    for top in range(pitch - ink, height - ink, pitch):
        pen.line([(left, top + (ink - 1) * (left // 16 % 2)) for left in range(16, width - 16, 16)], "black")
    return image


def faststart_video(frames):
    """An MP4 with its index at the front, as on the web, so that its beginning plays without its end."""
    with tempfile.NamedTemporaryFile() as out:
        with (
            av.open(io.BytesIO(video(frames, codec="libx264", keyframe_every=25))) as source,
            av.open(out.name, "w", format="mp4", container_options={"movflags": "faststart"}) as file,
        ):
            stream = file.add_stream_from_template(source.streams.video[0])
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = stream
                file.mux(packet)
        return out.read()


@cache
def speech(seconds, container="wav", codec="pcm_s16le", rate=16000):
    """A tone that pauses for the last 0.4 s of every seven seconds."""
    second = struct.pack(f"<{rate}h", *(round(9000 * math.sin(2 * math.pi * 440 * n / rate)) for n in range(rate)))
    sentence = (second * 7)[: -rate * 4 // 5].ljust(len(second) * 7, b"\0")
    samples, out = (sentence * math.ceil(seconds / 7))[: int(seconds * rate) * 2], io.BytesIO()
    with av.open(out, "w", format=container) as file:
        track = file.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame(format="s16", layout="mono", samples=len(samples) // 2, align=1)
        frame.sample_rate, frame.pts = rate, 0
        frame.planes[0].update(samples)
        file.mux(track.encode(frame))
        file.mux(track.encode())
    return out.getvalue()
