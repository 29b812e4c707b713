"""Turns a Word, PowerPoint or Excel file, or one like them, into Markdown. This needs the `documents` extra."""

import importlib.util

from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import process, text_files

SUFFIXES = (".docx", ".pptx", ".xlsx", ".xlsm", ".doc", ".ppt", ".xls", ".odt", ".odp", ".ods", ".rtf", ".epub")
TIMEOUT = 20.0  # seconds for one file
_COMMAND = process.command_for("office_process.py")


def available() -> bool:
    return importlib.util.find_spec("anydoc") is not None


def to_markdown(data: bytes, max_memory_mib: int = 1024) -> str:
    """Returns the file's text and tables, and a last line that counts its pictures. It blocks until they are ready."""
    if not available():
        message = "This is an Office file or an archive. To read Office files, the proxy needs the `documents` extra."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message, is_by_setting=True)
    answer = _converted(data, max_memory_mib)
    if isinstance(answer, str):
        raise ProxyError(ErrorCode.INVALID_MEDIA, f"The file {answer}.")
    markdown, pictures = answer
    if len(markdown) > text_files.MOST_CHARACTERS:
        raise text_files.too_long()
    return f"{markdown}\n[{pictures} picture(s) of this file omitted]\n" if pictures else markdown


def _converted(data: bytes, max_memory_mib: int) -> tuple[str, int] | str:
    converter = process.BoundedProcess(_COMMAND)
    try:
        answer: tuple[str, int] | str = converter.ask((data, text_files.MOST_CHARACTERS), TIMEOUT, max_memory_mib)
    except process.TooLarge:
        message = f"The file takes more than {max_memory_mib} MiB to read (--max-pdf-memory-mib). Send a part of it."
        raise ProxyError(ErrorCode.IMAGE_TOO_LARGE, message, is_by_setting=True) from None
    except process.TooSlow:  # A busy machine can cause this and the next, so they are not remembered.
        message = f"The file could not be read within {TIMEOUT:g} s. Send a part of it."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message, is_transient=True) from None
    except process.Died:
        message = "The process that reads Office files stopped on this one. Send it again, or as a PDF."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message, is_transient=True) from None
    finally:
        converter.kill()
    return answer
