"""Detects a file's format from its first bytes, since declared types are often wrong."""

import re

from proxy.core.conversation import PDF

IMAGES = {
    "JPEG": "image/jpeg",
    "PNG": "image/png",
    "WEBP": "image/webp",
    "GIF": "image/gif",
    "BMP": "image/bmp",
    "TIFF": "image/tiff",
    "AVIF": "image/avif",
    "HEIF": "image/heic",
    "JPEG2000": "image/jp2",
    "ICO": "image/x-icon",
    "PPM": "image/x-portable-anymap",
    "TGA": "image/x-tga",
    "PCX": "image/x-pcx",
    "QOI": "image/qoi",
    "SGI": "image/sgi",
    "SUN": "image/x-sun-raster",
    "DIB": "image/bmp",
}
LOSSY = ("JPEG", "AVIF", "HEIF", "JPEG2000")  # WebP can be either.
VIDEOS = {
    "MP4": "video/mp4",
    "MATROSKA": "video/webm",
    "AVI": "video/x-msvideo",
    "MPEG-TS": "video/mp2t",
    "MPEG": "video/mpeg",
    "FLV": "video/x-flv",
    "ASF": "video/x-ms-wmv",
}
SOUNDS = {"WAV": "audio/wav", "MP3": "audio/mpeg", "OGG": "audio/ogg", "FLAC": "audio/flac"}
HTML = "an HTML page"
_OLDER_OFFICE, _ZIP = "an RTF or older Office document", "a ZIP archive or Office document"
OFFICE = (_OLDER_OFFICE, _ZIP)
_UNKNOWN = "in no known format"

_SIGNATURES = [
    (name, re.compile(pattern, re.DOTALL))
    for name, pattern in [
        ("JPEG", rb"\xff\xd8\xff"),
        ("PNG", rb"\x89PNG\r\n\x1a\n"),
        ("WEBP", rb"RIFF....WEBP"),
        ("GIF", rb"GIF8[79]a"),
        ("BMP", rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
        ("a raw camera file (export it as JPEG)", rb"II\*\0....CR\x02\0|IIR[OS]|IIU\0|FUJIFILMCCD|....ftypcrx "),
        ("TIFF", rb"II[*+]\0|MM\0[*+]"),
        ("AVIF", rb"....ftyp(?:....){0,8}?avi[fs]"),
        ("HEIF", rb"....ftyp(?:he[iv][cxms]|m[is]f1)"),
        (PDF, rb"(?:\xef\xbb\xbf)?\s*%PDF-"),
        ("MP4", rb"....(?:ftyp|moov|mdat|wide)"),
        ("MATROSKA", rb"\x1a\x45\xdf\xa3"),
        ("AVI", rb"RIFF....AVI "),
        ("MPEG-TS", rb"G[\0\x40].{186}G.{187}G"),
        ("MPEG", rb"\0\0\x01[\xba\xb3]"),
        ("FLV", rb"FLV\x01"),
        ("ASF", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
        ("JPEG2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
        ("ICO", rb"\0\0\x01\0[^\0]\0"),
        ("PPM", rb"P[1-6f]\s+[#\d]"),
        ("PCX", rb"\x0a[\0\x02\x03\x05]\x01[\x01\x02\x04\x08]"),
        ("QOI", rb"qoif"),
        ("SGI", rb"\x01\xda[\0\x01][\x01\x02]"),
        ("SUN", rb"\x59\xa6\x6a\x95"),
        ("DIB", rb"[\x28\x6c\x7c]\0\0\0.{8}\x01\0"),
        # It has no signature, but few other files begin with a valid type, colour map and depth.
        ("TGA", rb".(?:\0[\x02\x03\x0a\x0b]\0{4}.|\x01[\x01\x09]....[\x0f\x10\x18\x20]).{8}[\x01\x08\x0f\x10\x18\x20]"),
        ("WAV", rb"RIFF....WAVE"),
        ("OGG", rb"OggS"),
        ("FLAC", rb"fLaC"),
        ("MP3", rb"ID3|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]"),
        (HTML, rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body|h1|title)"),
        ("an SVG drawing (convert it to PNG)", rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<[?!].*)?<svg"),
        ("an XML or HTML document", rb"(?:\xef\xbb\xbf)?\s*<[?!a-zA-Z]"),
        ("JSON", rb"\s*(?:\{\s*[\"}]|\[\s*[\"{\[])"),
        ("a JPEG XL image", rb"\xff\x0a|\0\0\0\x0cJXL "),
        ("a Photoshop file", rb"8BPS"),
        ("a PostScript file", rb"%!PS|\xc5\xd0\xd3\xc6"),
        (
            "a Windows metafile (convert it to PNG)",
            rb"\xd7\xcd\xc6\x9a|[\x01\x02]\0\x09\0\0[\x01\x03]|\x01\0\0\0.{36} EMF",
        ),
        ("a DICOM file (convert it to PNG)", rb".{128}DICM"),
        ("an OpenEXR or Radiance HDR image (convert it to PNG)", rb"\x76\x2f\x31\x01|#\?(?:RADIANCE|RGBE)"),
        ("a DirectDraw texture (convert it to PNG)", rb"DDS \x7c"),
        ("a macOS icon (convert it to PNG)", rb"icns\0"),
        ("a Windows cursor (convert it to PNG)", rb"\0\0\x02\0[^\0]\0"),
        ("a PAM or colour PFM image (convert it to PNG)", rb"P7\nWIDTH|PF\s+\d"),
        ("an X bitmap or pixmap (convert it to PNG)", rb"/\* XPM \*/|#define \w+_width "),
        ("a FITS image (convert it to PNG)", rb"SIMPLE  = "),
        ("a GIMP file", rb"gimp xcf "),
        ("a DjVu document (convert it to PDF)", rb"AT&TFORM"),
        (_OLDER_OFFICE, rb"\{\\rtf|\xd0\xcf\x11\xe0"),
        ("an AIFF, AMR, AU or CAF sound file (convert it to WAV)", rb"FORM....AIF[FC]|#!AMR|\.snd|caff\0"),
        (_ZIP, rb"PK\x03\x04"),
        ("a gzip archive", rb"\x1f\x8b"),
        ("base64 text (it was encoded twice)", rb"data:|/9j/|iVBORw0KGgo"),
        ("empty", rb"\Z"),
        ("plain text", rb"(?:[\t\n\r\x20-\x7e]|[\xc2-\xf4][\x80-\xbf]{1,3})+[\xc2-\xf4]?\Z"),
    ]
]


def sniff(data: bytes) -> str:
    """Returns a key of the tables above, `PDF`, or else a description of the data for an error message."""
    head = data[:1024]
    return next((name for name, signature in _SIGNATURES if signature.match(head)), _UNKNOWN)


def is_media(kind: str) -> bool:
    return kind == PDF or kind in IMAGES or kind in VIDEOS or kind in SOUNDS


def could_be_video(kind: str) -> bool:
    """A file in no known format counts too, since FFmpeg reads more containers than have a signature here."""
    return kind in VIDEOS or kind in ("GIF", "OGG", _UNKNOWN)


def describe(kind: str) -> str:
    if kind in ("MP4", "MATROSKA"):
        return "a video or sound file (send it as a video_url or audio_url part)"
    if kind in VIDEOS:
        return "a video file (send it as a video_url part)"
    if kind in SOUNDS:
        return "a sound file (send it as an audio_url part)"
    return f"a {kind} file" if is_media(kind) else kind
