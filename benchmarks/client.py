"""Requests whose answers are known beforehand, and a client that checks every one."""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from pydantic_core import from_json, to_json

from benchmarks import pictures
from benchmarks.script import MODEL, Script
from benchmarks.server import Server

Json = dict[str, Any]
KEY = "sk-benchmark-on-loopback"
ROUTE = "/v1/chat/completions"


class WrongAnswer(Exception):
    """A server did not do what it must, so its figures mean nothing."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongAnswer(problem)


def user(text: str, *files: bytes) -> Json:
    images = [{"type": "image_url", "image_url": {"url": pictures.url(file)}} for file in files]
    return {"role": "user", "content": [*images, {"type": "text", "text": text}] if files else text}


def dialogue(turns: Iterable[Json]) -> list[Json]:
    """The user's turns, with a reply between each two."""
    return [message for turn in turns for message in (turn, {"role": "assistant", "content": "I see it."})][:-1]


@dataclass(frozen=True)
class Question:
    """A request body, and the text that its answer must have."""

    body: bytes
    expected: str

    @classmethod
    def of(cls, *messages: Json, script: Script | None = None, **fields: object) -> "Question":
        script = script or Script()
        sent = [{"role": "system", "content": script.line()}, *messages]
        images = sum(len(message["content"]) - 1 for message in messages if isinstance(message["content"], list))
        body = to_json({"model": MODEL, "messages": sent, "stream": bool(script.chunks), "max_tokens": 512, **fields})
        return cls(body, "".join(script.pieces(len(sent), images)))


@dataclass
class Answer:
    """What a server replied, gathered from a non-streaming reply or from the chunks of a stream."""

    status: int
    retry_after: str | None
    text: str = ""
    error: str | None = None  # This is the error's code.
    reason: str | None = None
    complete: bool = False  # The reply was non-streaming, or its stream reached [DONE].
    usage: Json = field(default_factory=dict)
    arrivals: list[float] = field(default_factory=list)  # Each chunk arrived this many seconds after the request began.

    def take(self, reply: Json) -> None:
        error = reply.get("error")
        if error:
            self.error, self.reason = error.get("code"), error.get("message")
        self.usage = reply.get("usage") or self.usage
        for choice in reply.get("choices") or ():
            self.text += choice.get("delta", choice.get("message")).get("content") or ""

    def is_right_for(self, question: Question) -> bool:
        return (self.status, self.error, self.complete, self.text) == (200, None, True, question.expected)


@dataclass(frozen=True)
class Client:
    """Sends requests to one server. `ask` also checks the answer, and `send` does not."""

    session: aiohttp.ClientSession

    async def send(self, body: bytes) -> Answer:
        started = time.perf_counter()
        async with self.session.post(ROUTE, data=io.BytesIO(body) if len(body) > 1 << 20 else body) as response:
            answer = Answer(response.status, response.headers.get("retry-after"))
            if response.content_type != "text/event-stream":
                answer.take(from_json(await response.read()))
                answer.complete = True
                return answer
            async for line in response.content:
                if line.startswith(b"data: [DONE]"):
                    answer.complete = True
                elif line.startswith(b"data: "):
                    answer.arrivals.append(time.perf_counter() - started)
                    answer.take(from_json(line[6:]))
            return answer

    async def ask(self, question: Question) -> Answer:
        answer = await self.send(question.body)
        require(answer.is_right_for(question), f"{answer.status} {answer.error} {answer.reason} {answer.text[:80]}")
        return answer

    async def ask_all(self, questions: Iterable[Question], at_once: int) -> None:
        waiting = iter(questions)

        async def keep_asking() -> None:
            for question in waiting:
                await self.ask(question)

        await asyncio.gather(*(keep_asking() for _ in range(at_once)))


@asynccontextmanager
async def connected(server: Server, key: str = KEY) -> AsyncIterator[Client]:
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(3600)
    async with aiohttp.ClientSession(server.url, connector=connector, headers=headers, timeout=timeout) as session:
        yield Client(session)


async def cpu_ms_each(server: Server, questions: Sequence[Question], at_once: int = 1) -> float:
    async with connected(server) as client:
        before = server.cpu_seconds()
        await client.ask_all(questions, at_once)
        await asyncio.sleep(0.05)  # A server logs after it has answered.
        return 1000 * (server.cpu_seconds() - before) / len(questions)
