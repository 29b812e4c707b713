import pytest
from PIL import ImageChops

from proxy.cli.reading.document import Document
from proxy.core.conversation import PDF, EncodedImage, Size
from proxy.media.pdf import PdfReader
from tests.support.reading import document

SQUARE = "<</Subtype/Form/BBox[0 0 50 50]/Length 14>>stream\n0 0 50 50 re f\nendstream"
FEATURES = {
    "nothing": {},
    "a filled-in field": {
        "catalog": "/AcroForm<</Fields[4 0 R]/NeedAppearances true/DA(/F 12 Tf 0 g)/DR<</Font<</F 3 0 R>>>>>>",
        "page": "/Annots[4 0 R]",
        "more": ["<</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Filled in)/Rect[20 20 200 50]/F 4>>"],
    },
    "a hidden layer": {
        "catalog": "/OCProperties<</OCGs[5 0 R]/D<</OFF[5 0 R]>>>>",
        "page": "/Annots[4 0 R]",
        "more": [
            "<</Type/Annot/Subtype/Stamp/Rect[20 20 70 70]/F 4/OC 5 0 R/AP<</N 6 0 R>>>>",
            "<</Type/OCG/Name(Draft)>>",
            SQUARE,
        ],
    },
}


@pytest.mark.parametrize("feature", FEATURES)
def test_a_page_that_is_cut_out_of_a_large_pdf_looks_the_same(feature, tmp_path, stack):
    (path := tmp_path / "a.pdf").write_bytes(whole := document(1, 2, 3, padding=500_000, **FEATURES[feature]))
    pdfs, size = PdfReader(), Size(440, 200)
    pdfs.max_memory_mib = 1024
    stack.callback(pdfs.kill)
    upload = Document(path, b"path", pdfs).upload(2)
    assert (upload.page, len(upload.data) < len(whole) / 2) == (None, True)
    cut, _ = pdfs.draw(EncodedImage(upload.data, b"cut", PDF, size), size)
    original, _ = pdfs.draw(EncodedImage(whole, b"whole", PDF, size, page=1), size)
    assert ImageChops.difference(cut, original).getbbox() is None
