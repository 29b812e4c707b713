"""Takes credentials out of JSON text, and leaves it valid JSON. A capture holds no headers, so only bodies need this.

A secret in the path of a URL, or one that a user has typed into a prompt, cannot be told from other text, and stays.
"""

import json
import re
from collections.abc import Iterable

MARK = "REDACTED"
_SHORTEST_KEY = 12  # A shorter one, such as "EMPTY" or "anything", is too often an ordinary word as well.
# Each pattern begins with a literal, which makes searching megabytes of base64 quick.
# The backslashes are for JSON that is quoted inside a string, such as a tool's result.
_URL_AFTER_SCHEME = re.compile(r':(?:\\*/){2}(?:[^\s"\\<>]+|\\+[/u])*')
_MEDIA_URL = re.compile(r'url": "(?i:https?)://(?:[^"\\]+|\\.)*')  # This one may hold spaces.
_KEY_FIELD = re.compile(r'("(?i:(?:x-)?api[_-]?key|authorization(?:_token)?)(\\*)": ?\2")(?:[^"\\]+|\\+[/u])+')
_USER = re.compile(r"^([^/]*/\\*/)[^/?#]*@")


def redacted(text: str, keys: Iterable[str]) -> str:
    """Removes these keys, the values of fields that are named for a key, and every URL's user, password and query."""
    text = _MEDIA_URL.sub(_bare_url, text)
    text = _URL_AFTER_SCHEME.sub(_bare_url, text)
    text = _KEY_FIELD.sub(rf"\1{MARK}", text)
    for key in keys:
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(json.dumps(key)[1:-1], MARK)
    return text


def has_redacted_media(text: str) -> bool:
    """Whether a request names media that can probably no longer be fetched."""
    return any(MARK in url for url in _MEDIA_URL.findall(text))


def _bare_url(found: re.Match[str]) -> str:
    url = _USER.sub(rf"\1{MARK}@", found[0])
    address, _, query = url.partition("?")
    if query:
        url = f"{address}?{MARK}"
    address, _, fragment = url.partition("#")
    return f"{address}#{MARK}" if "=" in fragment else url
