"""Finds the files to read, and gives each the name under which its text is stored."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proxy.cli.reading import document, journal
from proxy.core.errors import ConfigError

# Hidden files, the lock files of Office, and the folders in which macOS and Synology keep files about other files.
_CLUTTER = (".", "~$", "__MACOSX", "@eaDir")


@dataclass(frozen=True)
class Inputs:
    """The files of one command. A name is a path within `root`, the deepest folder that holds all that was given."""

    root: Path
    names: list[str]
    skipped: list[str]  # These lie in the folders too, but are not documents.


def find(given: Sequence[Path], out: Path, shard: tuple[int, int]) -> Inputs:
    """A file's shard depends on its name alone, so it stays the same when other files are added."""
    for path in given:
        if not (path.is_file() or path.is_dir()):
            raise ConfigError(f"{path} is not a file or a folder.")
    paths = [path.resolve() if path.is_dir() else path.parent.resolve() / path.name for path in given]
    root, out = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths])), out.resolve()
    names, skipped = set[str](), set[str]()
    for path in paths:
        for file in _files_in(path) if path.is_dir() else [path]:
            if file == path or _is_document(file):
                names.add(file.relative_to(root).as_posix())
            elif not (file.is_relative_to(out) and file.suffix in (".md", ".jsonl", ".html")):
                skipped.add(file.relative_to(root).as_posix())
    if not names:
        raise ConfigError(f"There is no PDF, image or Office document in {', '.join(map(str, given))}.")
    index, count = shard
    own = [name for name in names if int(journal.key(name), 16) % count == index]
    return Inputs(root, sorted(own), sorted(skipped - names))


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, unless they lead back. It yields a folder that it cannot list, which then fails as a file."""
    try:
        entries = list(folder.iterdir())
    except OSError:
        yield folder
        return
    above, holds_results = (*above, folder.resolve()), folder / journal.STATE in entries
    for entry in entries:
        if entry.name.startswith(_CLUTTER) or (holds_results and entry.name == journal.PICTURES):
            continue
        if not os.path.isdir(entry):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            yield entry
        elif entry.resolve() not in above:
            yield from _files_in(entry, above)


def _is_document(path: Path) -> bool:
    """The suffix counts too, so that a damaged document is reported and not skipped."""
    with suppress(OSError):
        if not (path.is_file() or path.is_dir() or path.is_symlink()):  # Opening a pipe would wait for ever.
            return False
        return path.suffix.lower() in document.SUFFIXES or document.kind_of(path) in document.USUAL_KINDS
    return True
