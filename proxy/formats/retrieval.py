"""Score, rerank and Cohere's embed. Their inputs are not conversations, but strings and lists of parts.

Each input with parts becomes a conversation of its own, so that its images are checked and fitted. The rest of the
body, with the plain strings, is the batch's first item.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from proxy.core.conversation import (
    DOCUMENT_FIELDS,
    QUERY_FIELDS,
    Batch,
    Conversation,
    Json,
    Message,
    Route,
    Standing,
    Text,
    parts_of,
)
from proxy.core.fixes import Fix
from proxy.formats import chat, embedding_inputs
from proxy.formats.parts import PartReader
from proxy.formats.schema import malformed

_CHARACTERS_PER_TOKEN = 4


class _Place(NamedTuple):
    """Where an input is in the body: a field, and an index if the field is a list."""

    key: str
    position: int | None

    def __str__(self) -> str:
        return self.key if self.position is None else f"{self.key}[{self.position}]"


def parse_scoring(body: Any, max_media_parts: int, fixes: list[Fix], route: Route) -> Batch:
    fields = chat.fields_beside(body)
    reader = PartReader(fields, max_media_parts, fixes)
    queries, documents = (dict(_inputs(fields, keys, reader)) for keys in (QUERY_FIELDS, DOCUMENT_FIELDS))
    prompts: dict[_Place, tuple[Message, ...]] = {}
    sides = ((queries, documents, "max_tokens_per_doc"), (documents, queries, "max_tokens_per_query"))
    for side, other_side, other_limit in sides:
        # A cross-encoder reads a query and a document in one prompt, so images must leave room for the other's text.
        longest = max(map(_text_of, other_side.values()), key=len, default="")
        if isinstance(most_tokens := fields.get(other_limit), int) and most_tokens > 0:  # The engine cuts it to that.
            longest = longest[: most_tokens * _CHARACTERS_PER_TOKEN]
        for place, message in side.items():
            if message.form == "list":
                prompts[place] = (Message(str(place), "user", (Text(longest),)), message)
    return _batch(fields, prompts, route, fixes)


def parse_cohere_embed(body: Any, max_media_parts: int, fixes: list[Fix]) -> Batch:
    fields = chat.fields_beside(body)
    reader = PartReader(fields, max_media_parts, fixes)
    prompts: dict[_Place, tuple[Message, ...]] = {
        place: (message,) for place, message in _inputs(fields, ("inputs",), reader)
    }
    for place, url in _entries(fields, "images"):
        image = reader.read({"type": "image_url", "image_url": {"url": url}}, str(place), standing=Standing.EDITABLE)
        prompts[place] = (Message(str(place), "user", (image,)),)
    return _batch(fields, prompts, Route.COHERE_EMBED, fixes)


def with_clients_documents(request: Json, content: bytes) -> bytes:
    """A rerank reply repeats each document, which must be the one that the client sent."""
    reply, documents = from_json(content), [value for _, value in _entries(request, "documents")]
    results = reply if isinstance(reply, list) else reply.get("results")  # SGLang's reply is a bare list.
    for result in results or ():
        repeated, sent = result.get("document"), documents[result["index"]]
        if isinstance(repeated, dict):
            repeated |= {"text": sent} if isinstance(sent, str) else {"multi_modal": _parts_in(sent)}
        elif repeated:
            result["document"] = sent
    return to_json(reply)


def with_clients_texts(request: Json, content: bytes) -> bytes:
    """Cohere's reply repeats the texts."""
    return to_json(from_json(content) | {"texts": request["texts"]}) if request.get("texts") else content


def _entries(fields: Json, key: str) -> Iterator[tuple[_Place, Any]]:
    value = fields.get(key)
    is_one_query = key == "query" and _parts_in(value) is not None
    if isinstance(value, list) and not is_one_query:
        yield from ((_Place(key, index), item) for index, item in enumerate(value))
    elif value is not None:
        yield _Place(key, None), value


def _inputs(fields: Json, keys: tuple[str, ...], reader: PartReader) -> Iterator[tuple[_Place, Message]]:
    for key in keys:
        for place, value in _entries(fields, key):
            if isinstance(value, str) and embedding_inputs.is_image(value):
                yield place, Message(str(place), "user", (embedding_inputs.image_in(value, str(place), reader),))
                continue
            content = value if isinstance(value, str) and key != "inputs" else _parts_in(value)
            if content is None:
                raise malformed(
                    str(place), "Expected a string, a list of parts, or an object with those as its content"
                )
            yield place, chat.read_message({"role": "user", "content": content}, str(place), Standing.EDITABLE, reader)


def _parts_in(value: Any) -> list[Any] | None:
    """vLLM has an input's parts under `content`, and SGLang has them as a bare list."""
    match value:
        case {"content": list(parts)}:
            return parts
        case [{"type": _}, *_]:
            return list(value)
    return None


def _text_of(message: Message) -> str:
    return "".join(part.text for part in parts_of([message], Text))


def _batch(fields: Json, prompts: dict[_Place, tuple[Message, ...]], route: Route, fixes: list[Fix]) -> Batch:
    # The options that change what an image costs are all that an input needs to know of the body.
    shared: Json = {
        key: fields[key] for key in ("model", "mm_processor_kwargs", "truncate_prompt_tokens") if key in fields
    }
    items = [Conversation(messages, shared, (), route) for messages in prompts.values()]
    return Batch((Conversation((), fields, tuple(fixes), route), *items), partial(_joined, list(prompts)))


def _joined(places: list[_Place], bodies: list[Json]) -> Json:
    whole = {key: list(value) if isinstance(value, list) else value for key, value in bodies[0].items()}
    holder: Any
    for place, body in zip(places, bodies[1:], strict=True):
        content = body["messages"][-1]["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        holder, key = (whole, place.key) if place.position is None else (whole[place.key], place.position)
        if place.key == "images":
            holder[key] = _only_url(parts, place)
        else:
            holder[key] = parts if body["as_list"] or isinstance(holder[key], list) else {"content": parts}
    return whole


def _only_url(parts: list[Json], place: _Place) -> Any:
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    if len(urls) != 1:
        raise malformed(str(place), "Expected one image. Send a document of several pages under inputs")
    return urls[0]
