"""Checking a JPEG by its markers must never pass a file that a decoder would refuse."""

import io
import random

import pytest
from PIL import Image

from proxy.media import jpeg
from tests.support.requests import encoded

NOISE = Image.frombytes("RGB", (48, 40), random.Random(0).randbytes(48 * 40 * 3))
THUMBNAIL = encoded(NOISE.resize((8, 8)), "JPEG")
FILES = {
    "plain": encoded(NOISE, "JPEG"),
    "grey": encoded(NOISE.convert("L"), "JPEG", optimize=True),
    "restart markers": encoded(NOISE, "JPEG", restart_marker_blocks=1),
    "a thumbnail in its header": encoded(NOISE, "JPEG", comment=THUMBNAIL),
}


def passes(data):
    try:
        return jpeg.is_whole(data)
    except Exception:
        return False


@pytest.mark.parametrize("kind", FILES)
def test_only_a_file_with_its_end_is_whole(kind):
    data = FILES[kind]
    assert passes(data)
    assert passes(data + b"a phone's motion clip")
    assert not any(passes(data[:length]) for length in range(len(data)))


def test_a_progressive_file_is_left_to_the_decoder():
    assert not jpeg.is_whole(encoded(NOISE, "JPEG", progressive=True))


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_that_passes_also_decodes(kind):
    chance, passed = random.Random(0), 0
    for _ in range(300):
        data = bytearray(FILES[kind])
        start = chance.randrange(len(data))
        data[start : start + chance.randrange(4)] = chance.choice([b"", b"\xff"]) + chance.randbytes(1)
        if passes(bytes(data)):
            passed += 1
            Image.open(io.BytesIO(data)).load()
    assert 0 < passed < 300
