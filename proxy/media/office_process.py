"""The process that `office.py` starts. It answers one pickled request; a string means a failure."""

import pickle
import sys

import anydoc

_NO_TEXT = "has no text, only pictures. Export it as a PDF, and send that"
_NOT_OFFICE = "is an archive, or is truncated or corrupt. Send the files in it, or send it again in full"


def answer(data: bytes, most_characters: int) -> tuple[str, int] | str:
    """Returns the Markdown, cut just beyond the limit, and how many pictures were left out."""
    kind = anydoc.format_from_bytes(data)
    if kind == "pdf":
        return _NOT_OFFICE
    try:
        # The library could send a scan to its maker's service. It is told not to, although that is its default.
        markdown = anydoc.to_markdown_bytes(data, kind, ocr="reject")
        pictures = sum(asset.media_type.startswith("image/") for asset in anydoc.to_document(data, kind).assets)
    except anydoc.EncryptedError:
        return "needs a password"
    except anydoc.ResourceLimitError:
        return "unpacks to more than can be converted. Send a part of it"
    except anydoc.UnsupportedError:
        return _NOT_OFFICE
    except anydoc.ConvertError:
        return "is truncated or corrupt"
    return _NO_TEXT if pictures and not markdown.strip() else (markdown[: most_characters + 1], pictures)


if __name__ == "__main__":
    pickle.dump(answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
