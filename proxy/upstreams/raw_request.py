"""A request that is passed on unread, apart from the model that it names and the proxy's own field."""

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
# The official clients write a nested object as one field for each key, such as `name[key]`.
_OTHER_FIELD = (
    rb"--%s\r\n(?:[^\r\n]+\r\n){0,4}?"
    rb'(?i:content-disposition): *form-data; *name="%s(?:\[[^"\r\n]*)?"\r\n(?:[^\r\n]+\r\n){0,4}\r\n'
    rb"[^\r\n]{0,8192}\r\n"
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
            return self.body[self._form_field].decode(errors="replace")
        return dict(parse_qsl(self.query)).get("model")

    def for_model(self, name: str) -> Self:
        """The same request with another name in the same place."""
        if name == self.model:
            return self
        if isinstance(self.json, dict) and "model" in self.json:
            return replace(self, body=to_json(self.json | {"model": name}))
        if self._form_field:
            start, end = self._form_field.start, self._form_field.stop
            return replace(self, body=self.body[:start] + name.encode() + self.body[end:])
        pairs = parse_qsl(self.query, keep_blank_values=True)
        return replace(self, query=urlencode([(key, name if key == "model" else value) for key, value in pairs]))

    def without_field(self, name: str) -> Self | None:
        """The same request without a field of its body, or None if it has no such field."""
        if isinstance(self.json, dict) and name in self.json:
            rest = {key: value for key, value in self.json.items() if key != name}
            return replace(self, body=to_json(rest), json=rest)
        if self._boundary:
            body, removed = re.subn(_OTHER_FIELD % (self._boundary, re.escape(name.encode())), b"", self.body)
            if removed:
                return replace(self, body=body)
        return None

    @cached_property
    def _form_field(self) -> slice | None:
        """Where the model's name is in a form. It is found in place, so that the files beside it keep their bytes."""
        field = re.search(_MODEL_FIELD % self._boundary, self.body) if self._boundary else None
        return slice(*field.span("value")) if field else None

    @cached_property
    def _boundary(self) -> bytes | None:
        """The pattern for the boundary between the fields, if the body is a multipart form."""
        header = Message()
        header["content-type"] = self.content_type
        boundary = header.get_boundary() if header.get_content_type() == "multipart/form-data" else None
        return re.escape(boundary.encode()) if boundary else None
