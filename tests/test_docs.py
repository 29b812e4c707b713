"""The manual against the product."""

import dataclasses
import re
import runpy
from pathlib import Path

import pytest
from PIL import Image

import vlm_proxy
from docs import generate
from proxy.checking.finding import PageVerdict, Problem
from proxy.cli.reading.page import Page
from tests.support.requests import outline

ROOT = Path(__file__).parents[1]
HUB_ID = "Qwen/Qwen2.5-VL-7B-Instruct"  # The examples run on a local folder in its place.
GENERATED = generate.pages()


def rows(page):
    """The table rows that begin with a name in backticks, by that name."""
    lines = re.finditer(r"^\| `([^`]+)`(.*)", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.MULTILINE)
    return {line[1]: [cell.strip(" `") for cell in line[2].split("|")] for line in lines}


def names(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text(encoding="utf-8")))


def blocks(page, language):
    """The page's code blocks in one language, in order."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def test_the_readmes_examples_run(start, tmp_path, monkeypatch, capsys):
    proxy, engine = start()
    example = "".join(blocks("README.md", "python"))
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (4032, 3024)).save("photo.jpg")
    local = example.replace("http://localhost:8080", proxy.url)
    Path("example.py").write_text(local)
    runpy.run_path("example.py")
    answer, fixes = capsys.readouterr().out.splitlines()
    assert (answer, outline(engine.last["messages"][0])) == ("Fine.", "@\nWhat is in this photo?")
    assert set(re.search(r"# such as (\S+)", example)[1].split(",")) <= set(fixes.split(","))


def test_the_documents_pages_example_prints_each_pages_verdict(start, tmp_path, monkeypatch, capsys):
    proxy, _ = start()
    monkeypatch.chdir(tmp_path)
    blank = Image.new("RGB", (850, 1100), "white")
    blank.save("report.pdf", save_all=True, append_images=[blank])
    (example,) = blocks("docs/documents.md", "python")
    Path("example.py").write_text(example.replace("http://localhost:8080", proxy.url))
    runpy.run_path("example.py")
    assert capsys.readouterr().out.split() == ["1", "blank", "2", "blank"]


def test_the_library_pages_examples_print_what_it_shows(folders, tmp_path, monkeypatch, capsys):
    example = "".join(blocks("docs/library.md", "python"))
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (4032, 3024)).save("photo.jpg")
    Path("example.py").write_text(example.replace(HUB_ID, str(folders / "qwen")))
    runpy.run_path("example.py")
    assert capsys.readouterr().out == "".join(blocks("docs/library.md", "text"))


def test_the_library_page_lists_every_public_name():
    assert rows("library.md").keys() == set(vlm_proxy.__all__)


@pytest.mark.parametrize("name", GENERATED)
def test_the_reference_is_up_to_date(name):
    assert (generate.FOLDER / name).read_text(encoding="utf-8") == GENERATED[name], "run scripts/reference"


def test_the_reference_has_every_metric_that_is_exposed(start):
    exposed = re.findall(r"^# TYPE (vlm_proxy_\w+)(?<!_created) ", start()[0].get("/metrics").text, re.MULTILINE)
    assert set(exposed) == rows("reference/metrics.md").keys()


def test_the_reference_names_every_verdict_reason_and_key_of_a_page():
    assert set(PageVerdict) == rows("documents.md").keys() - {"report.pdf.md", "review.html", "pages.jsonl"}
    assert {*PageVerdict, *Problem} <= names("reference/http.md")
    assert {field.name for field in dataclasses.fields(Page)} <= names("reference/reports.md")


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), ROOT / "tests/real/README.md", *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings}, anchor
