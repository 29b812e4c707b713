"""A request that is passed on unread, apart from the model that it names and the proxy's own field."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlencode

from pydantic_core import to_json
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header


class _Field(NamedTuple):
    """One field of a multipart form."""

    headers: bytes
    value: bytes

    @property
    def name(self) -> str:
        lines = (line.partition(b":") for line in self.headers.split(b"\r\n"))
        disposition = next((value for key, _, value in lines if key.lower() == b"content-disposition"), b"")
        return parse_options_header(disposition)[1].get(b"name", b"").decode(errors="replace")


@dataclass(frozen=True)
class RawRequest:
    """The model can be named in a JSON body, in a field of a multipart form, or in the query."""

    method: str
    path: str
    query: str = ""
    content_type: str = ""
    body: bytes = b""
    json: Any = None  # This is the body, if it is JSON.
    form: tuple[_Field, ...] = ()  # This is the body, if it is a multipart form.

    async def with_body(self, body: bytes, json: Any) -> Self:
        form = await asyncio.to_thread(_fields_of, body, self._boundary) if self._boundary else ()
        return replace(self, body=body, json=json, form=form)

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def model(self) -> Any:
        if isinstance(self.json, dict) and "model" in self.json:
            return self.json["model"]
        named = (field.value.decode(errors="replace") for field in self.form if field.name == "model")
        return next(named, dict(parse_qsl(self.query)).get("model"))

    def for_model(self, name: str) -> Self:
        """Returns the same request with another name in the same place."""
        if name == self.model:
            return self
        if isinstance(self.json, dict) and "model" in self.json:
            return replace(self, body=to_json(self.json | {"model": name}))
        if any(field.name == "model" for field in self.form):
            return self._with_form([f._replace(value=name.encode()) if f.name == "model" else f for f in self.form])
        pairs = parse_qsl(self.query, keep_blank_values=True)
        return replace(self, query=urlencode([(key, name if key == "model" else value) for key, value in pairs]))

    def without_field(self, name: str) -> Self | None:
        """Returns the same request without a field of its body, or None if it has no such field."""
        if isinstance(self.json, dict) and name in self.json:
            rest = {key: value for key, value in self.json.items() if key != name}
            return replace(self, body=to_json(rest), json=rest)
        # The official clients write a nested object as one field for each key, such as `name[key]`.
        kept = [field for field in self.form if field.name.partition("[")[0] != name]
        return self._with_form(kept) if len(kept) < len(self.form) else None

    @property
    def _boundary(self) -> bytes:
        kind, options = parse_options_header(self.content_type)
        return options.get(b"boundary", b"") if kind == b"multipart/form-data" else b""

    def _with_form(self, fields: list[_Field]) -> Self:
        parts = [b"--%s\r\n%s\r\n%s\r\n" % (self._boundary, field.headers, field.value) for field in fields]
        return replace(self, body=b"".join([*parts, b"--%s--\r\n" % self._boundary]), form=tuple(fields))


def _fields_of(body: bytes, boundary: bytes) -> tuple[_Field, ...]:
    """A form that is malformed has no fields here, and is left for the engine to refuse."""
    fields: list[_Field] = []
    name, value, headers, content = bytearray(), bytearray(), bytearray(), bytearray()

    def end_header() -> None:
        headers.extend(b"%s: %s\r\n" % (name, value))
        del name[:], value[:]

    def end_part() -> None:
        fields.append(_Field(bytes(headers), bytes(content)))
        del headers[:], content[:]

    try:
        parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": end_header,
                "on_part_data": lambda data, start, end: content.extend(data[start:end]),
                "on_part_end": end_part,
            },
        )
        parser.write(body)
    except FormParserError:
        return ()
    return () if headers else tuple(fields)  # Headers that are left belong to a part that was cut off.
