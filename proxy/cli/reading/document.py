"""Takes a file apart into pages. A file that is at fault raises `ProxyError` or `OSError`."""

from dataclasses import dataclass
from pathlib import Path

from blake3 import blake3
from PIL import Image

from proxy.core.conversation import PDF, EncodedImage, Size
from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import formats, office, probe, render, tiff
from proxy.media.pdf import PdfReader

SUFFIXES = (
    *(".pdf", ".tif", ".tiff", ".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".heic", ".heif", ".avif", ".jp2"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
    *office.SUFFIXES,
)
USUAL_KINDS = (PDF, "TIFF", "JPEG", "PNG")  # These are recognised under any name.
_SMALL = 512 * 1024  # A file of this many bytes is sent whole for each of its pages. No proxy's limit is lower.
_MOST_MEGAPIXELS = 178  # No proxy's limit is higher.
_PICTURE = Size(1400, 12_000)


@dataclass(frozen=True)
class Upload:
    """What the proxy gets for one page. `page` is its number within `data`, if that has others."""

    mime: str
    data: bytes
    page: int | None = None


def kind_of(path: Path) -> str:
    with path.open("rb") as file:
        return formats.sniff(file.read(1024))


class Document:
    """A PDF or an image. PDFs are opened only in the reader's process, so one that crashes PDFium harms no other."""

    def __init__(self, path: Path, digest: bytes, pdfs: PdfReader) -> None:
        self._path, self._digest, self._pdfs, self._kind = path, digest, pdfs, kind_of(path)
        self._frames: list[EncodedImage] = []  # These are the pages of a TIFF.
        if self._kind != PDF and self._kind not in formats.IMAGES:
            kind = f"a {self._kind} file" if formats.is_media(self._kind) else self._kind
            raise ProxyError(ErrorCode.INVALID_MEDIA, f"This is not a PDF, an image or an Office file: it is {kind}.")
        if self._kind == "TIFF":
            sizes = tiff.page_sizes(data := path.read_bytes(), _MOST_MEGAPIXELS)
            self._frames = [
                EncodedImage(data, digest, "TIFF", size, page=index, page_number=number, page_count=len(sizes))
                for number, (index, size) in enumerate(sizes.items(), 1)
            ]
        self.pages = max(1, pdfs.page_count(path, digest) if self._kind == PDF else len(self._frames))

    def upload(self, number: int) -> Upload:
        """A large file has the page cut out, so that it is not sent over and over, and no limit on bytes stops it."""
        mime = formats.IMAGES.get(self._kind, "application/pdf")
        if self.pages == 1 or self._path.stat().st_size <= _SMALL:
            return Upload(mime, self._path.read_bytes(), number if self.pages > 1 else None)
        if self._kind == PDF:
            return Upload(mime, self._pdfs.extract(self._path, self._digest, number - 1))
        frame = self._frames[number - 1]
        rendered = render.render(frame, frame.size, ("JPEG", "PNG"))
        assert rendered.data, "A page is always encoded anew."
        return Upload(rendered.mime, rendered.data)

    def picture(self, number: int) -> Image.Image:
        """The page as a viewer shows it, large enough to be read on a screen."""
        if self._kind == PDF:
            data = self._pdfs.extract(self._path, self._digest, number - 1)
            (size,) = self._pdfs.page_sizes(data, digest := blake3(data).digest(), [0])
            return self._pdfs.draw(EncodedImage(data, digest, PDF, size), size.scaled_to(_PICTURE))[0]
        if self._frames:
            page = self._frames[number - 1]
        else:
            data = self._path.read_bytes()
            page = EncodedImage(data, self._digest, self._kind, probe.upright_size(data, self._kind, _MOST_MEGAPIXELS))
        return render.resize(render.decode(page, ())[0], page.size.fitted_in(_PICTURE))
