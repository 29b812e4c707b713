"""A request that is passed on unread, apart from the model that it names."""

import re
from dataclasses import dataclass, replace
from email.message import Message
from functools import cached_property
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from pydantic_core import to_json

_MODEL_FIELD = (
    rb"--%s\r\n(?:[^\r\n]+\r\n){0,4}?"
    rb'(?i:content-disposition): *form-data; *name=(?:"model"|model)\r\n(?:[^\r\n]+\r\n){0,4}\r\n'
    rb"(?P<value>[^\r\n]{0,1024})\r\n"
)


@dataclass(frozen=True)
class RawRequest:
    """The model can be named in a JSON body, in a field of a multipart form, or in the query."""

    method: str
    path: str
    query: str = ""
    content_type: str = ""
    body: bytes = b""
    json: Any = None  # the body, if it is JSON

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def model(self) -> Any:
        if isinstance(self.json, dict) and "model" in self.json:
            return self.json["model"]
        if self._form_field:
            return self._form_field["value"].decode(errors="replace")
        return dict(parse_qsl(self.query)).get("model")

    def for_model(self, name: str) -> Self:
        """The same request with another name in the same place."""
        if name == self.model:
            return self
        if isinstance(self.json, dict) and "model" in self.json:
            return replace(self, body=to_json(self.json | {"model": name}))
        if self._form_field:
            start, end = self._form_field.span("value")
            return replace(self, body=self.body[:start] + name.encode() + self.body[end:])
        pairs = parse_qsl(self.query, keep_blank_values=True)
        return replace(self, query=urlencode([(key, name if key == "model" else value) for key, value in pairs]))

    @cached_property
    def _form_field(self) -> re.Match[bytes] | None:
        """It is found in place, so that the files beside it keep their bytes."""
        header = Message()
        header["content-type"] = self.content_type
        boundary = header.get_boundary() if header.get_content_type() == "multipart/form-data" else None
        return re.search(_MODEL_FIELD % re.escape(boundary.encode()), self.body) if boundary else None
