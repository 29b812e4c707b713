"""The pages on which reading is measured, each with its true text, and the score of an answer."""

import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pypdfium2

from benchmarks import printed

OWN = Path(__file__).with_name("pages")
_WITH_TEXT_LAYER = (
    *("cover_sheet", "earnings", "mathfuncs", "multi_column_miss", "olmo2-pg4"),
    *("receipt", "senate-expenditures", "small_page_size", "blank_book_pg1"),
)
_ORDER = """Purchase order 70934
Please ship 250 steel brackets, part number BR-4471, to the Leeds warehouse.
The agreed unit price is 3.85 pounds and delivery is due on 2 February."""
_PURCHASES = """CORNER MARKET 0412 Milk 18.66 Bread 18.37 Eggs 2.14 Butter 2.86 Coffee 2.72 Apples 8.38 Rice 18.10
Pasta 4.45 Cheese 16.06 Tomatoes 17.55 Onions 14.70 Soap 18.47 Tea 7.30 Honey 6.14 Salmon 13.39 Yogurt 5.33
Flour 13.41 Sugar 1.72 TOTAL 189.75"""


@dataclass(frozen=True)
class Sample:
    """One page, as an image or a PDF."""

    name: str
    file: bytes
    text: str

    @property
    def image(self) -> bytes:
        """What a plain client sends to the engine, which takes no PDF: the page at 150 dpi."""
        if not self.file.startswith(b"%PDF"):
            return self.file
        drawn = pypdfium2.PdfDocument(self.file)[0].render(scale=150 / 72).to_pil().convert("RGB")
        return printed.Printed(drawn, self.text).file()

    @property
    def max_tokens(self) -> int:
        """About twice what the text takes, so that only a model that has lost its way reaches it."""
        return 500 + len(self.text) // 2

    def score(self, answer: str) -> tuple[float, float]:
        """Returns the recall and the precision of words, in per cent. Order, case and markup do not count."""
        true, read = _words(self.text), _words(re.sub(r"<[^<>]*>|\\[a-zA-Z]+|\[page \d+ [^]]*\]", " ", answer))
        found = (true & read).total()
        return 100 * found / true.total() if true else 100, 100 * found / read.total() if read else 100


def samples() -> Iterator[Sample]:
    """The public pages are other people's, and are used only if $PUBLIC_PAGES names a folder that has them."""
    page, roll = printed.page(seed=0, count=20, points=11), printed.receipt(lines=20, height=9000)
    yield Sample("An ordinary scan", printed.scan([page]), page.text)
    yield Sample("A receipt in large print", (OWN / "large_print_receipt.jpg").read_bytes(), _PURCHASES)
    yield Sample("A receipt of 800x9000", roll.file(), roll.text)
    yield Sample("A sideways photo", (OWN / "sideways_photo.jpg").read_bytes(), _ORDER)
    if "PUBLIC_PAGES" not in os.environ:
        return
    folder = Path(os.environ["PUBLIC_PAGES"])
    for name in _WITH_TEXT_LAYER:
        file = (folder / f"{name}.pdf").read_bytes()
        yield Sample(f"`{name}`", file, pypdfium2.PdfDocument(file)[0].get_textpage().get_text_range())
    scanned = re.sub(r"(?m)^0(?= )", " ", (folder / "cardinal.txt").read_text())  # Its text has a zero for each bullet.
    for index in range(4):
        one_page, out = pypdfium2.PdfDocument.new(), io.BytesIO()
        one_page.import_pages(pypdfium2.PdfDocument(folder / "cardinal.pdf"), [index])
        one_page.save(out)
        yield Sample(f"`cardinal`, page {index + 1}", out.getvalue(), scanned)


def _words(text: str) -> Counter[str]:
    """What a hyphen or a dash joins is one word. PDFium writes a hyphen at the end of a line as U+FFFE."""
    text = re.sub(r"(?<=[a-z])[-\u2013\u2014\ufffe]\s*(?=[a-z])", "", unicodedata.normalize("NFKC", text).casefold())
    return Counter(re.findall(r"[^\W_]+", text))
