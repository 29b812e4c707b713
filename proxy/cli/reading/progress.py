"""What the user sees: a bar in a terminal, a line for each file in a log, and a summary."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from rich import progress
from rich.console import Console

from proxy.cli.reading.inputs import Inputs
from proxy.cli.reading.overview import PAGES, REVIEW
from proxy.cli.reading.page import VERDICTS, Page
from proxy.cli.terminal import plain, table

_COLOURS = {"agrees": "green", "doubtful": "yellow", "failed": "bold red"}
_MEANINGS = {
    "agrees": "the text matches what is on the page",
    "blank": "there is nothing on the page",
    "unchecked": "there was nothing to compare the text with",
    "doubtful": "the text differs from what is on the page",
    "failed": "the same command tries these again",
}
_SPEED_SECONDS = 1800  # On a CPU, a page can take minutes.


class Progress:
    """Counts pages and files. The bar and the notes go to standard error, and the summary to standard output."""

    def __init__(self, inputs: Inputs) -> None:
        self.verdicts = Counter[str]()  # These are of the finished files, whichever run read them.
        self._inputs, self._started = inputs, time.monotonic()
        self._opened = self._to_read = self._read = self._to_review = self._finished = 0
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(20),
            progress.TextColumn("{task.description}"),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=_SPEED_SECONDS,
            disable=not self._console.is_terminal,
        )
        self._task = self.bar.add_task("Starting", total=None)

    def note(self, text: str, style: str = "") -> None:
        self._console.print(plain(text.replace("\n", "\\n"), style))

    def opened(self, pages_to_read: int) -> None:
        self._opened += 1
        self._to_read += pages_to_read
        self._show()

    def read(self, page: Page) -> None:
        self._read += 1
        self._to_review += page.needs_review
        self._show()

    def finished(self, pages: Sequence[Page], is_new: bool) -> None:
        """A terminal gets a line only for a file that needs a look."""
        counts = Counter(page.verdict for page in pages)
        self.verdicts += counts
        self._finished += 1
        worst = max(pages, key=lambda page: VERDICTS.index(page.verdict))
        if worst.error or (is_new and (worst.needs_review or not self._console.is_terminal)):
            tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
            cause = f". {worst.error['message']}" if worst.error else ""
            self.note(f"{worst.file}: {tally if worst.pages else 'failed'}{cause}", _COLOURS.get(worst.verdict, ""))
        self._show()

    def summarize(self, out: Path) -> None:
        console, skipped = Console(highlight=False), self._inputs.skipped
        took = timedelta(seconds=round(time.monotonic() - self._started))
        lines = [f"Read {_count(self._read, 'page')} in {took}. Finished: {self._files()}."]
        if skipped:
            examples = ", ".join(skipped[:3]) + ", ..." * (len(skipped) > 3)
            lines.append(f"Skipped {_count(len(skipped), 'file')} of other kinds: {examples}")
        console.print(plain("\n".join(lines)), soft_wrap=True)
        rows = [
            [f"{count:>7,}", plain(verdict, _COLOURS.get(verdict, "")), plain(_MEANINGS[verdict], "dim")]
            for verdict in VERDICTS
            if (count := self.verdicts[verdict])
        ]
        if rows:
            console.print(table(rows))
        lines = [f"The Markdown is in {out}, and each page's verdict in {out / PAGES}."]
        if to_review := self.verdicts["doubtful"] + self.verdicts["failed"]:
            lines.append(f"Open {out / REVIEW} to see the {_count(to_review, 'page')} to review.")
        console.print(plain("\n".join(lines)), soft_wrap=True)

    def _files(self) -> str:
        return f"{self._finished:,} of {_count(len(self._inputs.names), 'file')}"

    def _show(self) -> None:
        """The files that are not open yet are taken to be as long as the others."""
        total = self._to_read * len(self._inputs.names) / max(1, self._opened)
        text = f"{self._files()}, {_count(self._read, 'page')}, {self._to_review:,} to review"
        self.bar.update(self._task, description=text, completed=self._read, total=total or None)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
