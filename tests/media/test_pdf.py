"""What becomes of a request when the process that draws its PDF takes too much, or dies."""

import sys
import zlib

import psutil
import pytest

from proxy.media import pdf
from tests.support import files
from tests.support.files import BLUE, RED
from tests.support.requests import assistant, data_url, image_part, sizes_in, user

# It dies on its first request as often as the file says, and after that is the real process.
DYING = """
import os, pathlib, signal, sys
deaths = pathlib.Path(sys.argv[1])
if left := int(deaths.read_text()):
    deaths.write_text(str(left - 1))
    sys.stdin.buffer.read(1)
    os.kill(os.getpid(), signal.SIGKILL)
os.execv(sys.argv[2], sys.argv[2:])
"""


def asking(data):
    return user(image_part(data_url(data, "application/pdf")))


def rectangles(count):
    stream = zlib.compress(b"9 9 1 1 re f\n" * count)
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R>>endobj\n"
        b"4 0 obj<</Length %d/Filter/FlateDecode>>stream\n%b\nendstream endobj\ntrailer<</Root 1 0 R>>"
    ) % (len(stream), stream)


@pytest.fixture
def deaths(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "_COMMAND", (sys.executable, "-c", DYING, str(tmp_path / "deaths"), *pdf._COMMAND))
    return tmp_path / "deaths"


def test_a_pdf_that_takes_too_long_is_refused_only_that_once(sanitizer_for, monkeypatch):
    sanitizer, slow = sanitizer_for(), asking(files.pdf(BLUE))
    with monkeypatch.context() as patched:
        patched.setattr(pdf, "PAGE_TIMEOUT", 0.001)
        assert "could not be drawn" in sanitizer.chat(slow).message
    assert sanitizer.chat(slow).accepted


def test_a_page_that_takes_too_much_memory_is_refused_and_the_next_file_is_drawn(sanitizer_for):
    sanitizer = sanitizer_for(max_pdf_memory_mib=150)
    refused = sanitizer.chat(asking(rectangles(1_000_000)))
    assert refused.refusal == (400, "image_too_large", "messages[0].content[0]")
    assert "Page 1 of the PDF takes more than 150 MiB to draw (--max-pdf-memory-mib)" in refused.message
    assert sanitizer.chat(asking(rectangles(1000))).accepted


def test_a_process_that_is_killed_at_work_is_replaced(sanitizer_for, deaths):
    deaths.write_text("1")
    sanitizer = sanitizer_for()
    assert sanitizer.chat(asking(files.pdf(RED))).accepted
    assert (len(sizes_in(sanitizer.last)), deaths.read_text()) == (1, "0")


def test_a_process_that_is_killed_while_idle_is_replaced(sanitizer_for):
    sanitizer, before = sanitizer_for(), set(psutil.Process().children())
    assert sanitizer.chat(asking(files.pdf(RED))).accepted
    started = set(psutil.Process().children()) - before
    assert started
    for process in started:
        process.kill()
    assert sanitizer.chat(asking(files.pdf(BLUE))).accepted


@pytest.mark.parametrize("later", [[], [assistant(), user("And?")]], ids=["newest", "history"])
def test_a_second_death_is_a_503_that_is_not_remembered(sanitizer_for, deaths, later):
    deaths.write_text("2")
    sanitizer, messages = sanitizer_for(), [asking(files.pdf(RED)), *later]
    assert sanitizer.chat(*messages).refusal[:2] == (503, "overloaded")
    assert sanitizer.chat(*messages).accepted
    assert len(sizes_in(sanitizer.last)) == 1
