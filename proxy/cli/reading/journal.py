"""What the output folder holds of one input file.

A page is appended to the file's journal as soon as it has been read, and the Markdown exists only while the journal is
complete. No two shards write to the same journal, so they can share a folder on a network drive.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from blake3 import blake3
from PIL import Image

from proxy.cli.reading.page import VERSION, Page
from proxy.core.errors import ConfigError

STATE = ".vlm-proxy"
PICTURES = "review_files"
_LONGEST_NAME = 255  # bytes
_KEYS = {field.name for field in fields(Page)}


def key(name: str) -> str:
    """Stands for a file's name where that might be too long or too odd."""
    return blake3(os.fsencode(name)).hexdigest(12)


def markdown_path(name: str) -> Path:
    """The suffix is kept, so that report.pdf and report.png get a file each."""
    path = Path(name + ".md")
    if len(os.fsencode(path.name)) > _LONGEST_NAME:
        return path.with_name(f"{path.name[:50]}-{key(name)}.md")
    return path


def picture_path(page: Page) -> Path:
    return Path(PICTURES, f"{key(page.file)}-{page.page}.jpg")


def load(path: Path) -> dict[int, Page]:
    """Returns the newest record of each page. A line that was cut off by a kill is ignored."""
    pages = {}
    with suppress(FileNotFoundError), path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):
                record = json.loads(line)
                if record["version"] != VERSION:
                    raise ConfigError(f"{path} is from a newer vlm-proxy. Upgrade, or choose another --out.")
                pages[record["page"]] = Page(**{name: record[name] for name in record.keys() & _KEYS})
    return dict(sorted(pages.items()))


def write_whole(out: Path, name: Path | str, pieces: Iterable[str]) -> None:
    """Others see either the old file or all of the new one."""
    draft = out / STATE / f"{key(str(name))}.draft"
    with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(pieces)
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    draft.replace(out / name)


class Journal:
    """The pages of one file that have been read so far."""

    def __init__(self, out: Path, name: str) -> None:
        self._out, self._path = out, out / STATE / f"{key(name)}.jsonl"
        self.markdown = out / markdown_path(name)
        self.pages = load(self._path)

    def add(self, page: Page, picture: Image.Image | None = None) -> None:
        if page == self.pages.get(page.page):  # It has failed again, which is no reason to lose edits to the Markdown.
            return
        self.markdown.unlink(missing_ok=True)
        path = self._out / picture_path(page)
        if picture:
            path.parent.mkdir(exist_ok=True)
            picture.rotate(-page.turned, expand=True).convert("RGB").save(path, quality=80)
        elif page.page in self.pages:
            path.unlink(missing_ok=True)
        with self._path.open("a", encoding="ascii") as file:
            file.write("\n" + page.line())  # The break comes first, to end a line that was cut off.
        self.pages[page.page] = page

    def clear(self) -> None:
        for path in (self.markdown, *(self._out / picture_path(page) for page in self.pages.values()), self._path):
            path.unlink(missing_ok=True)
        self.pages = {}
