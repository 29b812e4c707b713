import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.core import inline_files
from proxy.core.inline_files import InlineFile


@given(st.sampled_from([None, "image/svg+xml"]), st.binary(max_size=20))
def test_the_usual_spelling_is_read_and_written_back(mime, data):
    text = (f"data:{mime};base64," if mime else "") + base64.b64encode(data).decode()
    file = InlineFile.read(text.encode())
    assert (file, str(file), len(file)) == (InlineFile(mime, data), text, len(text))


@pytest.mark.parametrize("text", ["QR==", "QUJ=", "QQ", "QUJD=", "QUJD====", "QQ==QUJD", "QU\nJD", "-_-_", "QUJé"])
def test_a_spelling_that_would_come_back_otherwise_is_not_read(text):
    assert InlineFile.read(text.encode()) is None
    assert InlineFile.read(f"data:image/png;base64,{text}".encode()) is None


@pytest.mark.parametrize(
    "size", [1, inline_files.PIECE * 3 // 4, inline_files.PIECE * 3 // 4 + 1, 3 * inline_files.PIECE + 2]
)
def test_spliced_json_spells_out_files_and_clips_in_bounded_pieces(size):
    data = (bytes(range(251)) * (size // 251 + 1))[:size]
    spelled = base64.b64encode(data).decode()
    spliced = inline_files.to_json_segments(
        {"a": [InlineFile("image/png", data), "é" * size], "b": InlineFile("video/jpeg", data, b"A")}
    )
    pieces = list(inline_files.pieces(spliced))
    assert json.loads(b"".join(pieces)) == {
        "a": [f"data:image/png;base64,{spelled}", "é" * size],
        "b": f"data:video/jpeg;base64,{spelled},QQ==",
    }
    assert sum(map(len, spliced)) == sum(map(len, pieces))
    assert max(map(len, pieces)) <= inline_files.PIECE
