"""Printing for people. Requests and engines write some of the text, so none of it is taken for markup or control."""

import logging
import unicodedata
from collections.abc import Iterable

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

_UNSAFE = ("Cc", "Cf", "Cs", "Zl", "Zp")  # controls, direction marks, surrogates and separators


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which the commands use for their own findings."""
        raise BrokenPipeError


def plain(value: object, style: str = "") -> Text:
    text = str(value)
    unsafe = {ord(c): ascii(c)[1:-1] for c in set(text) if c not in "\n\t" and unicodedata.category(c) in _UNSAFE}
    return Text(text.translate(unsafe), style)


def section(title: str, *contents: Text | Table) -> None:
    console = _Console(highlight=False)
    console.print(plain(title, "bold"))
    for content in contents:
        if isinstance(content, Text):  # Text is not wrapped, so that it can be copied.
            console.print(content, soft_wrap=True)
        else:
            console.print(Padding(content, (0, 0, 0, 2), expand=content.expand))
    console.print()


def table(rows: Iterable[Iterable[object]], *headings: str) -> Table:
    result = Table(*headings, box=None, show_header=bool(headings), header_style="dim", pad_edge=False)
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    for column in result.columns:
        column.overflow = "fold"
    return result


def quiet_log() -> None:
    """Silences the proxy's log, for commands that report the same things themselves."""
    logging.getLogger("proxy").addHandler(logging.NullHandler())
