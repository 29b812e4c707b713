"""Puts the coordinates of a reply into the client's pixels. Where nothing else settles them, it asks a second time."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from pydantic_core import from_json, to_json

from proxy.core.concurrency import gather_or_cancel, in_thread_if
from proxy.core.conversation import Batch, Conversation, Json, Message, Route, Text
from proxy.core.errors import ProxyError
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig
from proxy.exchange.body import Request
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.exchange import Exchange
from proxy.exchange.responses_relay import error_event
from proxy.reply import events, second_look
from proxy.reply.coordinates import CoordinateRules, MappedText
from proxy.reply.mapping import ReplyMapper, slots_in
from proxy.sanitize.engine_call import CallSummary
from proxy.sanitize.split import CONSTRAINTS, ID_FIELDS

_LONG = 8192  # Mapping this many bytes of nothing but coordinates takes about 20 ms.
_SPARE_TOKENS = 16
_NOT_FOR_A_LOOK = (
    *("stream", "stream_options", "n", "best_of", "logprobs", "top_logprobs", "prompt_logprobs", "background"),
    *("min_tokens", *ID_FIELDS),
)


async def mapped(context: RequestContext, request: Request, reply: Reply) -> Reply:
    """Raises `coordinates_ambiguous`, or ends a stream that has begun with it."""
    call = reply.call
    if not (call and any(call.coordinates)):
        return reply
    if call.route is not Route.CHAT_BATCH:
        assert call.coordinates[0]
        return await Mapping(context, call.coordinates[0], call, request).apply(reply)
    completion, batch = from_json(reply.content), await request.read()
    assert isinstance(batch, Batch)
    for choice in completion.get("choices") or ():
        if rules := call.coordinates[choice["index"]]:
            alone = request.with_same_media(replace(batch.items[choice["index"]], route=Route.CHAT))
            await Mapping(context, rules, call, alone).whole({"choices": [choice]})
    return replace(reply, content=to_json(completion))


class Mapping:
    """The mapping of one reply. A stored one has neither its `call` nor its `request`, and so gets no second look."""

    def __init__(
        self,
        context: RequestContext,
        rules: CoordinateRules,
        call: CallSummary | None = None,
        request: Request | None = None,
    ) -> None:
        self._context, self._rules, self._call, self._request = context, rules, call, request
        self._mapper = ReplyMapper(rules)
        if rules.is_sizing_known is not False:
            context.record.coordinates = f"{rules.path}={rules.scale.source}->{rules.scale.target}"

    async def apply(self, reply: Reply) -> Reply:
        if reply.rest is None:
            whole = from_json(reply.content)
            is_changed = await self.whole(whole, is_long=len(reply.content) > _LONG)
            return replace(reply, content=to_json(whole)) if is_changed else reply
        stream = self._stream(reply)
        return replace(reply, content=await anext(stream), rest=stream)

    async def whole(self, reply: Json, is_long: bool = False) -> bool:
        """Maps it in place, and returns whether that changed it."""
        await in_thread_if(is_long, self._mapper.add, reply)
        await self._settle()
        self._ready()
        return any(text.edits for text in self._mapper.texts.values())

    async def _stream(self, reply: Reply) -> AsyncIterator[bytes]:
        encode = events.named if reply.route is Route.RESPONSES else events.encode
        done = b"" if reply.route is Route.RESPONSES else events.encode(events.DONE)
        has_begun, event = False, {}
        async for event in events.parsed(reply.pieces()):
            if event.get("error"):  # What is held back would be in the wrong pixels.
                yield encode(event) + done
                return
            self._mapper.add(event)
            may_pass = self._rules.is_sizing_known or not self._mapper.has_places
            if may_pass and (ready := b"".join(map(encode, self._ready()))):
                has_begun = True
                yield ready
        try:
            await self._settle()
        except ProxyError as error:
            if not has_begun:
                raise
            self._context.record.error = error.code
            last = error_event(error) | {"sequence_number": event.get("sequence_number")}
            yield encode(error.body() if done else last) + done
        else:
            yield b"".join(map(encode, self._ready())) + done

    def _ready(self) -> list[Json]:
        ready = list(self._mapper.ready())
        if any(text.edits and text.edits[0].end <= text.settled_length for text in self._mapper.texts.values()):
            self._context.record.fixes.add(FixCode.COORDINATES_MAPPED)
        return ready

    async def _settle(self) -> None:
        mapper, rules, count = self._mapper, self._rules, self._context.record.prompt_tokens
        await in_thread_if(any(len(text.text) > _LONG for text in mapper.texts.values()), mapper.finish)
        if rules.is_sizing_known is None and self._call and count and self._call.prediction.is_contradicted_by(count):
            rules = replace(rules, is_sizing_known=False)
        if rules.is_sizing_known is False and mapper.has_places:
            raise rules.ambiguity()
        choices = {choice for (choice, _), text in mapper.texts.items() if text.unsettled}
        if choices and self._request and rules.other_sizes:
            request = await self._request.read()
            assert isinstance(request, Conversation)
            await gather_or_cancel(partial(self._look_again, request, choice) for choice in choices)
        if any(text.unsettled for text in mapper.texts.values()):
            raise rules.ambiguity()

    async def _look_again(self, request: Conversation, choice: int) -> None:
        texts = {key: text for (index, key), text in self._mapper.texts.items() if index == choice and text.unsettled}
        can_prefill = self._call and self._call.takes_prefill and texts.keys() == {"content"} and _is_free_text(request)
        prefill = texts["content"].rewritten(0, texts["content"].settled_length).rstrip() if can_prefill else ""
        second = _at_another_scale(request, self._rules)
        if prefill:
            second = _continued(second, prefill, texts["content"])
        assert self._request
        async with self._context.for_child(f"look-{choice}") as context:
            reply = await Exchange(context, self._request.with_same_media(second)).run()
        self._context.record.add_cost(context.record)
        assert isinstance(reply, Reply)
        slots = [slot for slot in slots_in(from_json(reply.content)) if "reasoning" not in slot.key]
        answer = "\n".join(slot.holder[slot.field] for slot in slots)
        answer = prefill + answer.removeprefix(prefill)  # llama.cpp repeats a prefill, and other engines do not.
        for text in texts.values():
            await asyncio.to_thread(second_look.settle, text, answer, self._rules)


def _is_free_text(request: Conversation) -> bool:
    """A constraint would begin anew after a prefill, and a client's own prefill cannot be followed by another."""
    has_format = dig(request.fields, "response_format", "type") not in (None, "text")
    is_constrained = has_format or any(
        request.fields.get(name) for name in (*CONSTRAINTS, "guided_json", "json_schema")
    )
    return not is_constrained and request.messages[-1].role != "assistant"


def _at_another_scale(request: Conversation, rules: CoordinateRules) -> Conversation:
    def greedy(fields: Json) -> Json:
        return {name: value for name, value in fields.items() if name not in _NOT_FOR_A_LOOK} | {"temperature": 0}

    sizes = {name: rules.other_sizes[scale] for name, scale in rules.images.items() if scale in rules.other_sizes}
    return replace(
        request,
        fields=greedy({**request.fields}),
        native=greedy({**request.native, "store": False}) if request.route is Route.RESPONSES else request.native,
        features=replace(request.features, early_usage=False),
        options=replace(request.options, split="off", second_look=sizes),
    )


def _continued(request: Conversation, prefill: str, text: MappedText) -> Conversation:
    """The model writes on from just before the first unsettled number, and no further than it needs to."""
    characters = text.unsettled[-1].numbers[-1].end - text.settled_length
    fields = {name: value for name, value in request.fields.items() if name != "max_completion_tokens"}
    return replace(
        request,
        messages=(*request.messages, Message("messages", "assistant", (Text(prefill),), "string")),
        fields=fields | {"max_tokens": characters + _SPARE_TOKENS},
        features=replace(request.features, prefill=True),
    )
