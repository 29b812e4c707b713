"""Reads the `vlm_proxy` field, which is the same on every route."""

import re
from typing import Any

from proxy.core.request_options import FIELD, PageRange, RequestOptions
from proxy.formats.schema import malformed

_RUN = re.compile(r"\s*([0-9]{1,9})\s*(?:([-\u2013])\s*([0-9]{1,9})?\s*)?")  # Word processors type an en dash.
_LONGEST_RANGE = 4096  # characters


def parse(value: Any) -> RequestOptions:
    if value is None:
        return RequestOptions()
    if not isinstance(value, dict):
        raise malformed(FIELD, 'Expected an object, such as {"split": "pages"}')
    unknown = value.keys() - {"split", "pages", "check", "slices", "coordinates"}
    if unknown:
        problem = "There is no such option. The options are split, pages, check, slices and coordinates"
        raise malformed(f"{FIELD}.{min(unknown)[:64]}", problem)
    split, pages = value.get("split"), value.get("pages")
    if split not in ("pages", "off", None):
        raise malformed(f"{FIELD}.split", 'Expected "pages" or "off"')
    if value.get("coordinates") not in ("pixels", "off", None):
        raise malformed(f"{FIELD}.coordinates", 'Expected "pixels" or "off"')
    if value.get("slices") not in ("all", "off", None):
        raise malformed(f"{FIELD}.slices", 'Expected "all" or "off"')
    check = value.get("check")
    if not isinstance(check, bool | None):
        raise malformed(f"{FIELD}.check", "Expected true or false")
    if check and split == "off":
        raise malformed(f"{FIELD}.check", 'Pages are checked one at a time, so split cannot be "off"')
    chosen = None if pages is None else _page_range(pages)
    return RequestOptions(split, chosen, value.get("coordinates"), check, value.get("slices"))


def _page_range(value: Any) -> PageRange:
    path, expected = f"{FIELD}.pages", 'Expected page numbers such as "7", "3-10", "11-" or "1,4-6"'
    if not isinstance(value, str | int) or len(str(value)) > _LONGEST_RANGE:
        raise malformed(path, expected)
    runs: list[tuple[int, int | None]] = []
    for text in str(value).split(","):
        match = _RUN.fullmatch(text)
        if not match:
            raise malformed(path, expected)
        first, dash, end = match.groups()
        start = int(first)
        last = None if dash and not end else int(end or first)
        if start < 1:
            raise malformed(path, "Pages are numbered from 1")
        if last is not None and last < start:
            raise malformed(path, f"The range {start}-{last} ends before it begins")
        runs.append((start, last))
    return PageRange(tuple(runs))
