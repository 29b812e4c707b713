"""Keeps a number of pages under way, and stores each as it comes back."""

import asyncio
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from proxy.cli.reading import markdown
from proxy.cli.reading.client import Client, Task
from proxy.cli.reading.document import Document, kind_of
from proxy.cli.reading.inputs import Inputs
from proxy.cli.reading.journal import Journal, markdown_path, write_whole
from proxy.cli.reading.page import Page
from proxy.cli.reading.progress import Progress
from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import formats, office
from proxy.media.pdf import PdfReader
from proxy.settings.schema import SanitizerSettings

T = TypeVar("T")
_CONVERTED = {"code": "no_evidence", "message": "The text was taken from the file itself, without a model."}


@dataclass(frozen=True)
class _File:
    """A file with pages that are still to be read."""

    unread: Page  # Each of its pages starts out as a copy of this.
    journal: Journal
    document: Document
    left: set[int]


class Reader:
    """Reads the files of one command. All work on files is done by one thread, so none of it needs a lock."""

    def __init__(self, client: Client, task: Task, out: Path, progress: Progress) -> None:
        self._client, self._task, self._out, self._progress = client, task, out, progress
        self._thread, self._pdfs = ThreadPoolExecutor(1), PdfReader()
        self._pdfs.max_memory_mib = SanitizerSettings().max_pdf_memory_mib

    async def read(self, inputs: Inputs, at_once: int) -> None:
        """A file is opened only when its turn comes, so the memory does not grow with their number."""
        slots = asyncio.Semaphore(at_once)
        try:
            async with asyncio.TaskGroup() as group:
                for name in inputs.names:
                    file = await self._in_thread(self._open, inputs.root / name, name)
                    self._progress.opened(len(file.left) if file else 0)
                    if not file:
                        continue
                    for number in sorted(file.left):
                        await slots.acquire()
                        group.create_task(self._read_page(file, number)).add_done_callback(lambda _: slots.release())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            self._thread.shutdown()
            self._pdfs.kill()

    async def _read_page(self, file: _File, number: int) -> None:
        page = replace(file.unread, page=number)
        try:
            upload = await self._in_thread(file.document.upload, number)
        except (ProxyError, OSError) as error:
            page = _failed(page, error)
        else:
            page = await self._client.read(self._task, page, upload)
        await self._in_thread(self._store, file, page)

    async def _in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _open(self, path: Path, name: str) -> _File | None:
        """Returns None if there is nothing to ask the model."""
        journal, task = Journal(self._out, name), self._task
        unread = Page(file=name, source=str(path), model=task.model, prompt=task.prompt, format=task.format)
        try:
            with path.open("rb") as data:
                unread = replace(unread, sha256=hashlib.file_digest(data, "sha256").hexdigest())
            if is_office := kind_of(path) in formats.OFFICE:
                unread = replace(unread, model="", prompt="", format="text")
            done = self._still_valid(journal, unread)
            if done and len(done) == journal.pages[min(done)].pages:
                outcome = None
            elif is_office:
                text = office.to_markdown(path.read_bytes())
                outcome = replace(unread, pages=1, verdict="unchecked", reasons=[_CONVERTED], text=text)
            else:
                document = Document(path, bytes.fromhex(unread.sha256), self._pdfs)
                left = set(range(1, document.pages + 1)) - done
                return _File(replace(unread, pages=document.pages), journal, document, left)
        except (ProxyError, OSError) as error:
            outcome = _failed(unread, error)
            if any(page.pages for page in journal.pages.values()):  # The fault may pass, so what was read is kept.
                self._progress.finished([outcome], is_new=False)
                return None
        if outcome:
            journal.add(outcome)
        self._finish(journal)
        return None

    def _still_valid(self, journal: Journal, unread: Page) -> set[int]:
        """Returns the numbers of the pages that need not be read again. A journal that is out of date is cleared."""
        old = next(iter(journal.pages.values()), unread)
        if old.sha256 != unread.sha256 and old.source != unread.source and Path(old.source).exists():
            problem = f"{journal.markdown} holds the text of {old.source}. Choose another --out."
            raise ProxyError(ErrorCode.INVALID_REQUEST, problem)
        if change := _change(old, unread):
            self._progress.note(f"{unread.file} is read again, because {change}.")
            journal.clear()
        return {number for number, page in journal.pages.items() if page.verdict != "failed"}

    def _store(self, file: _File, page: Page) -> None:
        picture = None
        with suppress(ProxyError, OSError):  # A page may have failed because it cannot be drawn.
            picture = file.document.picture(page.page) if page.needs_review else None
        file.journal.add(page, picture)
        file.left.remove(page.page)
        self._progress.read(page)
        if not file.left:
            self._finish(file.journal)

    def _finish(self, journal: Journal) -> None:
        pages = [journal.pages[number] for number in sorted(journal.pages)]
        is_new = not journal.markdown.exists()
        if is_new:
            write_whole(self._out, markdown_path(pages[0].file), markdown.of(pages))
        self._progress.finished(pages, is_new)


def _change(old: Page, new: Page) -> str | None:
    if old.sha256 != new.sha256:
        return "it has changed"
    if old.model != new.model:
        return f"it was read by {old.model}"
    return "it was read with another prompt" if old.prompt != new.prompt else None


def _failed(page: Page, error: ProxyError | OSError) -> Page:
    if isinstance(error, ProxyError):
        return replace(page, error={"code": error.code, "message": error.message})
    return replace(page, error={"code": "file_unreadable", "message": f"{error.strerror}."})
