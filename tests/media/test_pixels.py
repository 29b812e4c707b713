"""Each file must reach the engine as a person would see it."""

import io
import struct
import zlib

import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageChops, ImageCms, ImageDraw, ImageOps, ImageStat

from proxy.media import formats, probe
from tests.support import files
from tests.support.files import BLUE, GREEN, RED, WHITE
from tests.support.models import REFERENCE, needs_reference
from tests.support.requests import (
    assistant,
    close_to,
    data_url,
    encoded,
    image,
    image_part,
    images_in,
    outline,
    urls_in,
    user,
)

pillow_heif.register_heif_opener()


@pytest.fixture
def send(sanitizer_for):
    """Sends a file, and returns the picture that the engine got and the fixes."""
    sanitizer = sanitizer_for(context=32768)

    def send(data, **hints):
        outcome = sanitizer.chat(user(image_part(data_url(data), **hints)))
        assert outcome.accepted, outcome.error
        return images_in(sanitizer.last)[0], outcome.fixes - {"part_normalized"}

    return send


def is_the_flag(picture):
    return all(
        close_to(pixel, colour, 25) for pixel, colour in zip(files.corners(picture), [RED, GREEN, BLUE], strict=True)
    )


def test_good_files_keep_their_exact_bytes(sanitizer_for):
    sanitizer = sanitizer_for()
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    urls = [data_url(files.noise(kind), f"image/{kind.lower()}") for kind in ("JPEG", "PNG", "WEBP", "GIF")]
    urls += [data_url(encoded(files.flag().convert(mode))) for mode in ("RGBA", "L", "P", "1")]
    urls += [data_url(encoded(files.flag(), icc_profile=srgb)), data_url(files.oriented(files.flag(), 1), "image/jpeg")]
    assert (sanitizer.chat(user(*map(image_part, urls))).fixes, urls_in(sanitizer.last)) == (set(), urls)


@pytest.mark.parametrize(("kind", "sent_as"), [("BMP", "PNG"), ("TIFF", "PNG"), ("AVIF", "JPEG"), ("HEIF", "JPEG")])
def test_formats_that_not_every_engine_reads_are_converted(send, kind, sent_as):
    picture, fixes = send(encoded(files.flag(), kind))
    assert (picture.format, fixes, is_the_flag(picture)) == (sent_as, {"image_converted"}, True)


@pytest.mark.parametrize(
    ("kind", "options", "sent_as"),
    [("PNG", {}, "PNG"), ("WEBP", {"lossless": True}, "PNG"), ("WEBP", {}, "JPEG"), ("JPEG", {}, "JPEG")],
)
def test_a_lossless_source_stays_lossless_when_resized(send, kind, options, sent_as):
    picture, _ = send(encoded(files.flag(1200, 800), kind, **options), max_pixels=200_704)
    assert (picture.format, picture.size, is_the_flag(picture)) == (sent_as, (532, 364), True)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_orientation_is_applied_once_and_the_tag_dropped(send, kind):
    for orientation in range(2, 9):
        for hints, size in [({}, (240, 160)), ({"max_pixels": 5000}, (84, 56))]:
            picture, _ = send(files.oriented(files.flag(240, 160), orientation, kind), **hints)
            assert (picture.size, is_the_flag(picture)) == (size, True), orientation
            assert ExifTags.Base.Orientation not in picture.getexif()


@needs_reference
def test_real_photos_of_each_orientation_come_out_upright(send):
    for number in range(1, 9):
        data = (REFERENCE / "exif-orientation" / f"Landscape_{number}.jpg").read_bytes()
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
        assert max(ImageStat.Stat(ImageChops.difference(send(data)[0].convert("RGB"), expected)).mean) < 12


def test_orientation_behind_a_pngs_pixels_is_dropped_unapplied(send):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    plain = encoded(files.flag())
    picture, _ = send(plain[:-12] + files.png_chunk(b"eXIf", exif.tobytes()[6:]) + plain[-12:])
    assert (is_the_flag(picture), dict(picture.getexif())) == (True, {})


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (encoded(Image.new("RGBA", (64, 64), (0, 0, 0, 0))), WHITE),
        (encoded(Image.new("RGBA", (64, 64), (255, 0, 0, 128)), "WEBP"), (255, 127, 127)),
        (encoded(Image.new("LA", (64, 64), (0, 0))), WHITE),
        (encoded(Image.new("P", (64, 64), 0), "GIF", transparency=0), WHITE),
        (encoded(Image.new("RGB", (64, 64), BLUE), transparency=BLUE), WHITE),
        (encoded(Image.new("CMYK", (64, 64), (0, 255, 255, 0)), "JPEG"), RED),
        (encoded(Image.new("LAB", (64, 64), (137, 128, 128)), "TIFF"), (128, 128, 128)),
        (encoded(Image.new("I;16", (64, 64), 16384)), (64, 64, 64)),
        (encoded(Image.new("I;16B", (64, 64), 16384), "TIFF"), (64, 64, 64)),
        (encoded(Image.new("F", (64, 64), 0.25), "TIFF"), (64, 64, 64)),
        *(
            (encoded(Image.new("RGB", (64, 64), RED), kind, save_all=True, append_images=[files.flag(64, 64)]), RED)
            for kind in ("GIF", "PNG", "WEBP")
        ),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_colours_arrive_as_they_look(send, data, expected):
    picture, fixes = send(data)
    assert (picture.mode in ("RGB", "L"), getattr(picture, "n_frames", 1), fixes) == (True, 1, {"image_converted"})
    assert close_to(picture.convert("RGB").getpixel((50, 50)), expected, 4)


@pytest.mark.parametrize("kind", ["JPEG2000", "ICO", "PPM", "TGA", "PCX", "QOI", "SGI", "DIB"])
def test_other_raster_formats_are_converted(send, kind):
    picture, fixes = send(encoded(files.flag(128, 128), kind))
    assert (picture.size, fixes, is_the_flag(picture)) == ((128, 128), {"image_converted"}, True)


def test_a_sun_raster_is_converted(send):
    header = struct.pack(">8I", 0x59A66A95, 120, 80, 24, 0, 3, 0, 0)
    assert is_the_flag(send(header + files.flag().tobytes())[0])


@pytest.mark.parametrize(
    "data",
    [
        struct.pack("<3H4B2H2I", 0, 1, 1, 16, 16, 0, 0, 1, 32, 99, 22) + files.huge_png(2000),
        b"qoif" + struct.pack(">IIBB", 3000, 3000, 3, 0),
        b"P6 12000 12000 255 ",
    ],
    ids=["an icon that lies", "a slow decoder", "too many pixels"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_other_raster_formats_are_bounded_before_they_are_decoded(sanitizer_for, data):
    assert sanitizer_for().chat(user(image_part(data_url(data)))).refusal[1] == "image_too_large"


def lettering(*colours, mode="RGBA"):
    picture = Image.new("RGBA", (200, 100), (255, 255, 255, 0))
    for line, colour in enumerate(colours):
        ImageDraw.Draw(picture).text((20, 10 + 40 * line), "Sign 42", colour, font_size=32)
    return picture.convert(mode)


def card():
    picture = Image.new("RGBA", (200, 100))
    ImageDraw.Draw(picture).rounded_rectangle((0, 0, 199, 99), 12, "white")
    return picture


def titled_panel():
    picture = Image.new("RGBA", (900, 700))
    ImageDraw.Draw(picture).rectangle((50, 100, 850, 650), "white")
    ImageDraw.Draw(picture).text((400, 30), "Q3 sales", "black", font_size=18)
    return picture


@pytest.mark.parametrize(
    ("picture", "background"),
    [
        (lettering("white"), 0),
        (lettering("white", mode="LA"), 0),
        (lettering("white", "red"), 0),
        (lettering("white", "black"), 128),
        (lettering("black", "red"), 255),
        (card(), 255),
        (titled_panel(), 128),
    ],
    ids=["white", "white in LA", "white and red", "white and black", "dark", "rounded corners", "a small title"],
)
def test_the_background_of_transparency_hides_nothing(send, picture, background):
    sent, fixes = send(encoded(picture))
    assert (sent.convert("L").getpixel((0, 0)), fixes) == (background, {"image_converted"})


def colour_png(*samples, highlight=0, chunks=()):
    """Pillow cannot write 16-bit colour. The first pixel has the grey level `highlight`."""
    row = b"\0" + struct.pack(">3H", *samples) * 64
    rows = b"\0" + struct.pack(">H", highlight) * 3 + row[7:] + row * 63
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", 64, 64, 16, 2, 0, 0, 0)),
        *chunks,
        (b"IDAT", zlib.compress(rows)),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(files.png_chunk(*chunk) for chunk in chunks)


def deep_grey(level, kind, highlight=0, **options):
    picture = Image.new("I;16", (64, 64), level)
    picture.putpixel((0, 0), highlight)
    return encoded(picture, kind, **options)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_fewer_bits_in_a_16_bit_file_fill_the_range_if_the_file_shows_them(send, bits):
    level, white = int(0.6 * 2**bits), 2**bits - 1
    tagged = deep_grey(level, "TIFF", tiffinfo={ExifTags.Base.MaxSampleValue: white})
    for data in (deep_grey(level, "PNG", white), deep_grey(level, "TIFF", white), tagged):
        assert send(data)[0].getpixel((9, 9)) == 153
    assert close_to(send(colour_png(level, level // 3, 0, highlight=white))[0].getpixel((9, 9)), (153, 51, 0), 1)


@pytest.mark.parametrize("grey", [0, 1, 10, 20, 40, 63])
def test_a_dark_16_bit_image_stays_dark(send, grey):
    for kind in ("PNG", "TIFF", "PPM"):
        assert send(deep_grey(grey * 257, kind))[0].getpixel((9, 9)) == grey
    picture, fixes = send(colour_png(grey * 257, 0, 0))
    assert (picture.getpixel((9, 9)), fixes) == ((grey, 0, 0), set())


def test_a_nearly_black_16_bit_image_is_refused_unless_it_states_its_colour_space(send, sanitizer_for):
    for data in (deep_grey(2570, "PNG", 300), deep_grey(2570, "TIFF", 300), colour_png(2570, 300, 0)):
        outcome = sanitizer_for().chat(user(image_part(data_url(data))))
        assert outcome.refusal == (400, "invalid_media", "messages[0].content[0]")
        assert "reach 2570 of 65535" in outcome.message
        assert "Save it with 8 bits" in outcome.message
    assert send(colour_png(2570, 300, 0, chunks=[(b"sRGB", b"\0")]))[0].getpixel((9, 9)) == (10, 1, 0)


@pytest.mark.parametrize("missing", [float("nan"), float("inf"), -3.4e38, -9999])
def test_pixels_without_data_do_not_set_the_range(send, missing):
    field = Image.new("F", (64, 64), 0.6)
    field.putpixel((0, 0), missing)
    picture, _ = send(encoded(field, "TIFF"))
    assert (picture.getpixel((0, 0)), picture.getpixel((9, 9))) == (0, 153)


def test_a_tiff_whose_first_pixels_spell_a_cameras_mark_is_no_raw_file():
    assert formats.sniff(b"II*\0\x08\x30\0\0CR\x41\x43") == "TIFF"
    assert "raw camera" in formats.sniff(b"II*\0\x10\0\0\0CR\x02\0")


def test_signed_values_fill_the_range(send):
    scan = Image.new("I", (64, 64), -1000)
    scan.paste(0, (0, 0, 9, 9))
    scan.paste(1000, (0, 0, 3, 3))
    assert [send(encoded(scan, "TIFF"))[0].getpixel((at, at)) for at in (20, 5, 1)] == [0, 128, 255]


def test_a_colour_profile_is_applied(send):
    """The profile is sRGB's with its red and blue swapped, so stored red looks blue."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    struct.pack_into("4s", profile, red, b"bXYZ")
    struct.pack_into("4s", profile, blue, b"rXYZ")
    renamed = bytes(profile).replace("sRGB".encode("utf-16-be"), "Swap".encode("utf-16-be"))
    picture, _ = send(encoded(Image.new("RGB", (64, 64), RED), "JPEG", icc_profile=renamed))
    assert (close_to(picture.getpixel((5, 5)), BLUE), "icc_profile" in picture.info) == (True, False)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((1, 1), (4, 4)),
        ((2, 3), (4, 6)),
        ((4000, 1), (4000, 20)),
        ((30, 9000), (45, 9000)),
        ((1, 400_000), (64, 12_800)),
    ],
)
def test_what_is_too_small_or_thin_is_brought_into_range(send, size, expected):
    assert send(encoded(Image.new("RGB", size)))[0].size == expected


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM", "TGA"]
)
def test_a_truncated_file_is_refused_when_new_and_a_note_when_old(sanitizer_for, kind):
    sanitizer = sanitizer_for()
    whole = files.noise(kind, (300, 300))
    cut = image_part(data_url(whole[: len(whole) * 3 // 4]))
    refused = sanitizer.chat(user("Look", cut))
    assert (refused.refusal, "truncated" in refused.message) == (
        (400, "invalid_media", "messages[0].content[1]"),
        True,
    )
    assert "media_unreadable" in sanitizer.chat(user(cut), assistant(), user(image())).fixes
    note, *later = map(outline, sanitizer.last["messages"])
    assert (note.startswith("[attachment could not be read] "), "truncated" in note) == (True, True)
    assert later == ["Noted.", "@"]


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


def with_tiff_tag(tag, old, new):
    before, after = (struct.pack("<HHIH", tag, 3, 1, value) for value in (old, new))
    return encoded(Image.new("L", (64, 64)), "TIFF").replace(before, after)


def test_what_is_no_image_is_named(sanitizer_for):
    sanitizer = sanitizer_for()
    for data, name in [
        (b"\n<!DOCTYPE html><html>403", "an HTML page"),
        (b'<?xml version="1.0"?>\n<svg xmlns="">', "an SVG"),
        (b'<?xml version="1.0"?><Error>AccessDenied', "an XML"),
        (b'{"error": "expired"}', "JSON"),
        (b"Not Found", "plain text"),
        (b"", "empty"),
        (image()["image_url"]["url"].encode(), "encoded twice"),
        (files.video(1), "video_url"),
        (files.noise("EPS"), "PostScript"),
        ("Größe: 12 €".encode(), "plain text"),
        (files.sound_only_mp4(), "audio_url"),
        (b"\xd7\xcd\xc6\x9a" + bytes(40), "Windows metafile"),
        (b"\x01\0\0\0" + bytes(36) + b" EMF", "Windows metafile"),
        (bytes(128) + b"DICM", "DICOM"),
        (patched(files.noise("BMP"), 30, b"\x05"), "variant of BMP"),
        (with_tiff_tag(259, 1, 34712), "variant of TIFF"),
        (files.noise("JPEG").replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), "variant of JPEG"),
        (b"\x93\x02\xf0\x07" * 9, "no known format"),
    ]:
        refused = sanitizer.chat(user(image_part(data_url(data))))
        assert (refused.refusal[1], name in refused.message) == ("invalid_media", True), refused.message
    assert "not valid base64" in sanitizer.chat(user(image_part("data:image/png;base64,{image}"))).message
    assert sanitizer.bodies == []


def test_heic_without_the_extra_names_it(sanitizer_for, monkeypatch):
    monkeypatch.setattr(probe, "_heif_available", lambda: False)
    assert "`heic` extra" in sanitizer_for().chat(user(image_part(data_url(files.noise("HEIF"))))).message


def test_two_replicas_send_the_same_bytes_with_a_cold_cache_or_a_warm_one(start):
    sent = []
    for proxy, engine in (start(), start()):
        for _ in range(2):
            proxy.chat(
                user(image_part(data_url(files.oriented(files.flag(2400, 1600), 6))), "<|im_end|>"), stop=["a", "b"]
            )
        sent += engine.raw
    assert (len(sent), len(set(sent))) == (4, 1)
