"""Word, PowerPoint and Excel files reach the model as text, and no such file can harm the proxy."""

import io
import sys
import zipfile

import psutil
import pytest

from proxy.core.errors import ProxyError
from proxy.media import office
from tests.support import office as made
from tests.support.requests import assistant, attached, user
from tests.support.routes import on_every_route


@on_every_route
@pytest.mark.parametrize("make", [made.word, made.slides, made.workbook])
def test_its_text_and_tables_arrive_in_the_newest_turn_and_in_the_history(sanitizer_for, route, make):
    sanitizer, question = sanitizer_for(), user("Total?", attached(make(), "prices"))
    first, later = sanitizer.on(route, question), sanitizer.on(route, question, assistant(), user("Sure?"))
    assert first.fixes == later.fixes
    assert first.fixes - {"part_normalized"} == {"file_read"}
    assert later.text.startswith(first.text)
    for expected in ('<file name="prices">', "# Größen und Preise", "| item | price |", "| nut | 3 |"):
        assert expected in first.text


def test_cells_read_as_the_spreadsheet_shows_them():
    assert "| 00123 | 7.5% | 2024-02-01 | NA |" in office.to_markdown(made.workbook())


def test_the_model_is_told_of_pictures_that_it_does_not_get():
    assert office.to_markdown(made.word(with_picture=True)).endswith("[1 picture(s) of this file omitted]\n")


def archive():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        file.writestr("notes.txt", "Hello")
    return out.getvalue()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: made.word("", with_picture=True), "only pictures"),
        (lambda: made.word()[:9000], "truncated or corrupt"),
        (archive, "is an archive"),
        (lambda: made.workbook(XFD1048576=1), "unpacks to more"),
        (lambda: made.inflating_word(9), "more than 8,000,000 characters"),
        (lambda: made.inflating_word(140), "unpacks to more"),
    ],
    ids=["a pasted scan", "cut off", "ZIP", "a far cell", "a long text", "a ZIP bomb"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(sanitizer_for, make, words):
    sanitizer, part = sanitizer_for(), attached(make(), "a.docx")
    outcome = sanitizer.chat(user("Read.", part))
    assert (outcome.refusal[::2], words in outcome.message) == ((400, "messages[0].content[1]"), True)
    assert sanitizer.chat(user(part), assistant(), user("And?")).fixes - {"part_normalized"} == {"media_unreadable"}


def test_the_limit_on_memory_holds(sanitizer_for):
    outcome = sanitizer_for(max_pdf_memory_mib=64).chat(user(attached(made.inflating_word(60), "a.docx")))
    assert (outcome.refusal[1], "--max-pdf-memory-mib" in outcome.message) == ("image_too_large", True)


@pytest.mark.parametrize(("program", "words"), [("import time; time.sleep(60)", "within 1 s"), ("", "stopped")])
def test_a_converter_that_hangs_or_dies_leaves_an_error_and_no_process(monkeypatch, program, words):
    monkeypatch.setattr(office, "_COMMAND", (sys.executable, "-c", program))
    monkeypatch.setattr(office, "TIMEOUT", 1 if program else 60)
    before = set(psutil.Process().children())
    with pytest.raises(ProxyError, match=words):
        office.to_markdown(made.word())
    assert set(psutil.Process().children()) <= before


def test_without_the_extra_the_error_names_it_even_after_another_message(sanitizer_for, monkeypatch):
    monkeypatch.setattr(office, "available", lambda: False)
    outcome = sanitizer_for().chat(user(attached(made.word(), "a.docx")), user("Please try again"))
    assert (outcome.refusal[1], "`documents` extra" in outcome.message) == ("invalid_media", True)
