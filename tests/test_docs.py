"""The manual against the product."""

import re
import runpy
from pathlib import Path

import pytest
from PIL import Image

import vlm_proxy
from docs import generate
from proxy.settings.schema import NEED_AN_ENGINE, SanitizerSettings
from tests.support.requests import outline

ROOT = Path(__file__).parents[1]
HUB_ID = "Qwen/Qwen2.5-VL-7B-Instruct"  # The examples run on a local folder in its place.
GENERATED = generate.pages()


def rows(page):
    """The table rows that begin with a name in backticks, by that name."""
    lines = re.finditer(r"^\| `([^`]+)`(.*)", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.MULTILINE)
    return {line[1]: [cell.strip(" `") for cell in line[2].split("|")] for line in lines}


def blocks(page, language):
    """The page's code blocks in one language, in order."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def test_the_readmes_examples_run(start, folders, tmp_path, monkeypatch, capsys):
    proxy, engine = start()
    example = "".join(blocks("README.md", "python"))
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (4032, 3024)).save("photo.jpg")
    local = example.replace("http://localhost:8080", proxy.url).replace(HUB_ID, str(folders / "qwen"))
    Path("example.py").write_text(local)
    runpy.run_path("example.py")["sanitizer"].close()
    answer, fixes, library_fixes = capsys.readouterr().out.splitlines()
    assert (answer, outline(engine.last["messages"][0])) == ("Fine.", "@\nWhat is in this photo?")
    assert set(re.search(r"# such as (\S+)", example)[1].split(",")) <= set(fixes.split(","))
    assert "image_resized" in library_fixes


def test_the_library_pages_examples_print_what_it_shows(folders, tmp_path, monkeypatch, capsys):
    example = "".join(blocks("docs/library.md", "python"))
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (4032, 3024)).save("photo.jpg")
    Path("example.py").write_text(example.replace(HUB_ID, str(folders / "qwen")))
    runpy.run_path("example.py")
    assert capsys.readouterr().out == "".join(blocks("docs/library.md", "text"))


def test_the_library_page_lists_every_public_name_and_keyword():
    assert rows("library.md").keys() == set(vlm_proxy.__all__)
    table = (ROOT / "docs/library.md").read_text(encoding="utf-8").partition("| For | Keywords |")[2].split("\n\n")[0]
    keywords = SanitizerSettings.model_fields.keys() - {*NEED_AN_ENGINE, "assemble_replies", "split", "max_split_pages"}
    assert set(re.findall(r"`(\w+)`", table)) == keywords


@pytest.mark.parametrize("name", GENERATED)
def test_the_reference_is_up_to_date(name):
    assert (generate.FOLDER / name).read_text(encoding="utf-8") == GENERATED[name], "run scripts/reference"


def test_the_reference_has_every_metric_that_is_exposed(start):
    exposed = re.findall(r"^# TYPE (vlm_proxy_\w+)(?<!_created) ", start()[0].get("/metrics").text, re.MULTILINE)
    assert set(exposed) == rows("reference/metrics.md").keys()


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings}, anchor
