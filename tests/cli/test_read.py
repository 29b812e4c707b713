"""`vlm-proxy read`, through a real proxy."""

import hashlib
import os
import signal
import subprocess
import sys

import httpx
import pytest
from PIL import Image
from starlette.requests import Request
from starlette.responses import Response

from proxy.cli.reading.client import PLAIN_PROMPT
from tests.support import files, office
from tests.support.engine import refusal
from tests.support.reading import document, number_in, reads, records, saying, status_of, text_of, verdicts, write
from tests.support.requests import encoded, images_in
from tests.support.servers import free_port, serving, wait_for


class Setup:
    """A proxy whose engine reads well, a folder of files, and the command that reads them."""

    def __init__(self, client, engine, folder):
        self.url, self.engine, self.files, self.out = client.url, engine, folder / "files", folder / "out"
        engine.reply = reads

    def arguments(self, *flags):
        return [self.files, "--out", self.out, "--url", self.url, *flags]

    def read(self, *flags):
        self.engine.requests.clear()
        return status_of(*self.arguments(*flags))

    def asked(self):
        return sorted(map(number_in, self.engine.requests))

    def markdown(self, name):
        return (self.out / f"{name}.md").read_text()


@pytest.fixture
def given(start, tmp_path, monkeypatch):
    monkeypatch.delenv("VLM_PROXY_API_KEY", raising=False)

    def set_up(contents, *model, **flags):
        setup = Setup(*start(*model, **flags), tmp_path)
        write(setup.files, contents)
        return setup

    return set_up


@pytest.fixture
def gateway(stack):
    """Puts a gateway before the proxy. Its `faults` are its replies to the next requests for pages."""

    def before(setup, *faults):
        proxy_url, left = setup.url, list(faults)

        async def app(scope, receive, send):
            request = Request(scope, receive)
            body, path = await request.body(), request.url.path
            if left and "chat" in path:
                return await left.pop(0)(scope, receive, send)
            async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
                reply = await client.request(request.method, proxy_url + path, content=body)
            return await Response(reply.content, reply.status_code)(scope, receive, send)

        setup.url = stack.enter_context(serving(app))

    return before


def prompts(engine):
    return {part["text"] for body in engine.requests for part in body["messages"][-1]["content"] if "text" in part}


def test_a_folder_becomes_markdown_with_verdicts(given, capsys):
    setup = given({"a.pdf": document(1, 2), "old/b.pdf": document(3), "notes.txt": b"Call back."})
    assert setup.read() == 0
    expected = f"<!-- page 1: agrees -->\n\n{text_of(1)}\n\n<!-- page 2: agrees -->\n\n{text_of(2)}\n"
    assert setup.markdown("a.pdf") == expected
    assert verdicts(setup.out) == [("a.pdf", 1, "agrees"), ("a.pdf", 2, "agrees"), ("old/b.pdf", 1, "agrees")]
    digest = hashlib.sha256((setup.files / "old/b.pdf").read_bytes()).hexdigest()
    wanted = {"version": 1, "pages": 1, "text": text_of(3), "sha256": digest, "model": "alias", "attempts": 1}
    assert wanted.items() <= records(setup.out)[-1].items()
    assert (setup.asked(), prompts(setup.engine), setup.engine.last["temperature"]) == ([1, 2, 3], {PLAIN_PROMPT}, 0)
    printed = capsys.readouterr()
    assert "Read 3 pages" in printed.out
    assert "Skipped 1 file of other kinds: notes.txt" in printed.out
    assert "a.pdf: 2 agrees" in printed.err


def test_the_prompt_and_the_format_are_those_of_the_proxys_profile(given):
    setup = given({"a.pdf": document(1)}, "docling")
    setup.engine.reply = lambda _: saying(
        f"<doctag><title><loc_9><loc_9><loc_450><loc_300>{text_of(1)}</title></doctag>"
    )
    assert setup.read() == 0
    assert prompts(setup.engine) == {"Convert this page to docling."}
    assert setup.markdown("a.pdf") == f"<!-- page 1: agrees -->\n\n# {text_of(1)}\n"


@pytest.mark.parametrize(("profile", "sent"), [("lightonocr", set()), ("deepseek-ocr", {"Free OCR."})])
def test_a_prompt_may_be_empty_and_one_without_boxes_is_preferred(given, profile, sent):
    setup = given({"a.pdf": document(1)}, profile=profile)
    assert (setup.read(), prompts(setup.engine)) == (0, sent)


def test_the_operators_temperature_is_kept(given):
    setup = given({"a.pdf": document(1)}, defaults={"temperature": 0.3})
    assert (setup.read(), setup.engine.last["temperature"]) == (0, 0.3)


def test_a_blank_page_keeps_its_place_and_costs_no_call(given):
    setup = given({"a.pdf": files.blank_pdf(612, 792)})
    assert (setup.read(), setup.asked(), setup.markdown("a.pdf")) == (0, [], "<!-- page 1: blank -->\n")


def test_a_doubtful_page_says_so_and_is_shown_for_review(given):
    setup = given({"a.pdf": document(1, 2)})
    setup.engine.reply = lambda body: reads(body) if number_in(body) == 1 else saying("A table of employees and pay.")
    assert setup.read() == 0
    assert verdicts(setup.out) == [("a.pdf", 1, "agrees"), ("a.pdf", 2, "doubtful")]
    assert "<!-- page 2: doubtful -->\n\n> **Page 2 is doubtful.** " in setup.markdown("a.pdf")
    (picture,) = (setup.out / "review_files").iterdir()
    with Image.open(picture) as image:
        assert image.width / image.height == pytest.approx(440 / 200, abs=0.01)
    assert picture.name in (setup.out / "review.html").read_text()


def test_bad_files_stop_nothing_and_name_their_fault(given):
    bad = {"cut.pdf": document(1)[:60], "empty.png": b"", "login.pdf": b"<html>", "cut.jpg": files.noise("JPEG")[:900]}
    setup = given({**bad, "good.pdf": document(2)})
    (setup.files / "gone.pdf").symlink_to("nowhere")
    assert setup.read() == 1
    faults = {record["file"]: record["error"]["message"] for record in records(setup.out) if record["error"]}
    words = {
        "cut.pdf": "corrupt",
        "empty.png": "empty",
        "login.pdf": "HTML",
        "cut.jpg": "truncated",
        "gone.pdf": "No such",
    }
    assert faults.keys() == words.keys()
    for name, word in words.items():
        assert word in faults[name]
        assert "could not be read" in setup.markdown(name)
    assert text_of(2) in setup.markdown("good.pdf")
    for name in words:
        (setup.files / name).unlink()
        (setup.out / f"{name}.md").unlink()
    assert (setup.read(), verdicts(setup.out)) == (0, [("good.pdf", 1, "agrees")])


def test_only_a_failed_page_is_read_again(given):
    setup = given({"a.pdf": document(1, 2, 3)})
    setup.engine.reply = lambda body: refusal("Not this one.") if number_in(body) == 2 else reads(body)
    assert setup.read() == 1
    assert "> **Page 2 could not be read.** " in setup.markdown("a.pdf")
    setup.engine.reply = reads
    assert (setup.read(), setup.asked()) == (0, [2])
    assert "could not" not in setup.markdown("a.pdf")
    assert not list((setup.out / "review_files").iterdir())


def test_a_second_run_reads_what_has_changed_and_keeps_edits(given, capsys):
    setup = given({"a.pdf": document(1, 2), "b.pdf": document(3), "c.pdf": document(4)})
    setup.read()
    (setup.out / "b.pdf.md").write_text("Corrected.")
    (setup.out / "c.pdf.md").unlink()
    write(setup.files, {"a.pdf": document(5), "b.pdf": (setup.files / "b.pdf").read_bytes()})
    assert (setup.read(), setup.asked()) == (0, [5])
    assert [name for name, *_ in verdicts(setup.out)] == ["a.pdf", "b.pdf", "c.pdf"]
    assert (setup.markdown("b.pdf"), text_of(4) in setup.markdown("c.pdf")) == ("Corrected.", True)
    assert "a.pdf is read again, because it has changed." in capsys.readouterr().err


def test_another_prompt_or_model_reads_the_pages_again(given):
    setup = given({"a.pdf": document(1)})
    setup.read()
    assert (setup.read("--prompt", "Copy it."), prompts(setup.engine)) == (0, {"Copy it."})
    setup.engine.cards.append({**setup.engine.card, "id": "tuned", "root": "/adapter", "parent": "alias"})
    assert (setup.read("--prompt", "Copy it.", "--model", "tuned"), setup.asked()) == (0, [1])
    assert records(setup.out)[0]["model"] == "tuned"


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_after_a_kill_only_the_pages_that_are_left_are_read(given, how, status, capsys):
    setup = given({"a.pdf": document(1), "b.pdf": document(2, 3, 4)})
    setup.engine.reply = lambda body: None if number_in(body) == 3 else reads(body)
    command = [sys.executable, "-m", "proxy", "read", *map(str, setup.arguments("--concurrency", "1"))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: len(setup.engine.requests) == 3, 60)
            assert status_of(*setup.arguments()) == 2
            assert "Another `read` is writing" in capsys.readouterr().err
        finally:
            process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, (setup.out / "b.pdf.md").exists()) == (status, False)
    for journal in (setup.out / ".vlm-proxy").glob("*.jsonl"):  # The kill came in the middle of a line.
        journal.write_text(journal.read_text() + journal.read_text()[:70])
    setup.engine.reply = reads
    assert (setup.read(), setup.asked()) == (0, [3, 4])
    assert [verdict for *_, verdict in verdicts(setup.out)] == ["agrees"] * 4
    assert (setup.read(), setup.asked()) == (0, [])


def test_a_journal_of_a_newer_version_is_left_alone(given, capsys):
    setup = given({"a.pdf": document(1)})
    setup.read()
    (journal,) = (setup.out / ".vlm-proxy").glob("*.jsonl")
    journal.write_text(newer := journal.read_text().replace('"version": 1', '"version": 2'))
    assert (setup.read(), journal.read_text()) == (2, newer)
    assert "newer vlm-proxy" in capsys.readouterr().err


def test_shards_share_the_files_and_the_folder(given):
    setup, shares = given({f"{number}.pdf": document(number) for number in range(8)}), []
    for index in range(3):
        assert setup.read("--shard", f"{index}/3") == 0
        shares.append(setup.asked())
    assert all(shares)
    assert sorted(number for share in shares for number in share) == list(range(8))
    assert len(records(setup.out)) == 8
    assert (setup.read(), setup.asked()) == (0, [])


def test_documents_beyond_the_proxys_limits_are_read(given):
    setup = given({"a.pdf": document(1, 2, 3, padding=900_000)}, max_body_mib=1, max_image_mib=1, max_split_pages=2)
    assert (setup.files / "a.pdf").stat().st_size > 1 << 20
    assert setup.read() == 0
    assert [(record["text"], record["verdict"]) for record in records(setup.out)] == [
        (text_of(number), "agrees") for number in (1, 2, 3)
    ]


def test_one_page_beyond_the_limit_fails_at_once_and_names_the_flag(given):
    setup = given({"a.png": files.incompressible_png((3000, 3000))}, max_body_mib=1)
    assert setup.read() == 1
    assert "--max-body-mib" in records(setup.out)[0]["error"]["message"]


@pytest.mark.parametrize("compression", ["group4", "raw"])
def test_each_page_of_a_tiff_is_read_whatever_its_size(given, compression):
    mode = "1" if compression == "group4" else "RGB"
    first, second = (files.lined(800 + 40 * number, 400).convert(mode) for number in (1, 2))
    setup = given({"FAX.001": encoded(first, "TIFF", save_all=True, append_images=[second], compression=compression)})
    setup.read()
    assert [(record["page"], record["pages"], record["error"]) for record in records(setup.out)] == [
        (1, 2, None),
        (2, 2, None),
    ]
    assert {(840, 400), (880, 400)} <= {images_in(body)[0].size for body in setup.engine.requests}


def test_office_files_need_no_model(given):
    word = office.word("Größen und Preise")
    setup = given({"a.docx": word, "b.pptx": office.slides(), "c.xlsx": office.workbook(), "cut.docx": word[:500]})
    assert (setup.read(), setup.asked()) == (1, [])
    assert [verdict for *_, verdict in verdicts(setup.out)] == ["unchecked"] * 3 + ["failed"]
    assert "Größen und Preise" in setup.markdown("a.docx")


def test_any_name_gets_its_own_markdown(given):
    names = [
        "a.pdf",
        "a.PDF",
        "a.png",
        "-x #1?\n<b>%41.pdf",
        "請求書.pdf",
        os.fsdecode(b"caf\xe9.pdf"),
        "é" * 125 + ".pdf",
    ]
    setup = given({name: document(number) for number, name in enumerate(names)})
    assert setup.read() == 0
    assert {record["file"] for record in records(setup.out)} == set(names)
    texts = {path.read_text().splitlines()[-1] for path in setup.out.glob("*.md")}
    assert texts == set(map(text_of, range(len(names))))


@pytest.mark.parametrize("out", [".", "text"])
def test_its_own_output_is_not_read(given, out, capsys):
    setup = given({"a.pdf": document(1)})
    setup.out, setup.engine.reply = setup.files / out, lambda _: saying("Something else entirely, and no more.")
    setup.read()
    assert list((setup.out / "review_files").iterdir())
    assert (setup.read(), setup.asked(), len(records(setup.out))) == (0, [], 1)
    assert "Skipped" not in capsys.readouterr().out


def test_the_text_of_another_file_of_that_name_is_not_overwritten(given, capsys):
    setup = given({"2023/may.pdf": document(1), "2024/may.pdf": document(2)})
    root, setup.files = setup.files, setup.files / "2023"
    setup.read()
    setup.files = root / "2024"
    assert (setup.read(), text_of(1) in setup.markdown("may.pdf")) == (1, True)
    assert "Choose another --out" in capsys.readouterr().err


def test_a_key_comes_from_the_flag_or_the_variable(given, monkeypatch, capsys):
    setup = given({"a.pdf": document(1)}, api_key=["sesame"])
    assert (setup.read(), setup.out.exists()) == (2, False)
    assert "--api-key" in capsys.readouterr().err
    assert setup.read("--api-key", "sesame") == 0
    monkeypatch.setenv("VLM_PROXY_API_KEY", "sesame,other")
    assert setup.read() == 0


def test_several_models_need_a_choice(given, capsys):
    setup = given({"a.pdf": document(1)})
    setup.engine.cards.append({**setup.engine.card, "id": "other", "root": "/other"})
    assert setup.read() == 2
    assert "Choose a --model. The proxy has: alias, other." in capsys.readouterr().err
    assert (setup.read("--model", "typo"), setup.read("--model", "alias")) == (2, 0)


def test_a_busy_proxy_and_a_broken_stream_are_waited_out(given, gateway):
    setup = given({"a.pdf": document(1, 2, 3, 4)})
    overloaded = Response(b'event: error\ndata: {"error": {"code": "overloaded", "message": "Busy."}}\n\n')
    half = Response(b'data: {"choices": [{"delta": {"content": "The fer"}}]}\n\ndata: {"choi')
    gateway(setup, Response(status_code=429), Response("<h1>Bad gateway</h1>", 502), overloaded, half)
    assert (setup.read(), setup.asked()) == (0, [1, 2, 3, 4])
    assert [record["text"] for record in records(setup.out)] == list(map(text_of, (1, 2, 3, 4)))


def test_a_page_that_never_gets_through_fails_alone(given, gateway):
    setup = given({"a.pdf": document(1)})
    gateway(setup, *[Response(status_code=503)] * 20)
    assert (setup.read("--patience", "1"), verdicts(setup.out)) == (1, [("a.pdf", 1, "failed")])


def test_an_engine_that_stays_down_stops_the_run_and_fails_no_page(given, capsys):
    setup = given({"a.pdf": document(1, 2, 3)})

    def reads_and_stops(body):
        setup.engine.loading = True
        return reads(body)

    setup.engine.reply = reads_and_stops
    assert (setup.read("--concurrency", "1", "--patience", "2"), verdicts(setup.out)) == (3, [("a.pdf", 1, "agrees")])
    assert "Run the same command to go on." in capsys.readouterr().err


def test_what_is_not_a_proxy_is_named(given, engine_for, capsys):
    setup = given({"a.pdf": document(1)}, observe_only=True)
    setup.engine.reply = lambda _: saying("Fine.")
    for url, words in [
        (setup.url, "--observe-only"),
        (engine_for().url, "does not answer as vlm-proxy does"),
        (f"http://127.0.0.1:{free_port()}", "No proxy answers"),
    ]:
        setup.url = url
        assert (setup.read(), words in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.pdf"], "missing.pdf is not a file or a folder"),
        (["."], "There is no PDF"),
        ([".", "--shard", "4/4"], "0/4 to 3/4"),
        ([".", "--concurrency", "0"], "above 0"),
        ([".", "--url", "localhost:8080"], "expected a URL"),
    ],
)
def test_a_mistake_is_named(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert status_of("--url", f"http://127.0.0.1:{free_port()}", "--out", "out", *arguments) == 2
    assert words in capsys.readouterr().err
