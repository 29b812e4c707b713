"""Whether slices harm the answers to questions that are not about the print, and whether they help those that are.

The model is SmolVLM with its real weights and with tiling off, so that it sees every image at 512x512.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from PIL import Image, ImageDraw
from pydantic_core import to_json

from benchmarks import printed
from benchmarks.client import connected, require, user
from benchmarks.harness import Harness
from benchmarks.printed import Printed
from benchmarks.script import MODEL
from benchmarks.server import Server
from benchmarks.table import Table

# Each kind has a size, and type that is too small at 512 pixels.
_KINDS = {"A receipt": ((400, 1800), 18), "A wide page": ((1200, 600), 16), "A screenshot": ((1280, 720), 16)}
_COLOURS, _WORDS = ("red", "blue", "green", "yellow"), ("tiger", "lemon", "piano", "castle")


@dataclass(frozen=True)
class _Question:
    file: bytes
    text: str
    answer: str
    is_about_print: bool = False


async def run(harness: Harness) -> AsyncIterator[Table]:
    engine = await harness.real_engine("smolvlm")
    yield await compare(engine, await harness.proxy(engine, "--processor-kwargs", '{"do_image_splitting": false}'))


async def compare(engine: Server, proxy: Server) -> Table:
    rows: list[list[str | float]] = []
    for kind, (size, type_size) in _KINDS.items():
        questions = list(_questions(size, type_size))
        direct, proxied = [await asyncio.gather(*(_ask(each, q) for q in questions)) for each in (engine, proxy)]
        row: list[str | float] = [kind, "yes" if proxied[0][1] > direct[0][1] else "no"]
        for is_about_print in (False, True):
            chosen = [index for index, each in enumerate(questions) if each.is_about_print == is_about_print]
            row += [f"{sum(side[index][0] for index in chosen)} of {len(chosen)}" for side in (direct, proxied)]
        rows.append(row)
    columns = ["", "Sliced", "Picture, directly", "Picture, proxied", "Print, directly", "Print, proxied"]
    return Table(
        "Right answers of SmolVLM at 512x512, to questions about the picture and about the print", columns, rows
    )


def _questions(size: tuple[int, int], type_size: int) -> Iterator[_Question]:
    """Each picture has print, with a word to find in it, and one or two coloured shapes."""
    width, height = size
    for seed, (colour, word) in enumerate(zip(_COLOURS, _WORDS, strict=True)):
        image = Image.new("RGB", size, "white")
        pen, lines = ImageDraw.Draw(image), printed.sentences(seed, height // (6 * type_size))
        lines[len(lines) * (seed + 1) // 5] = f"The voucher code is {word.upper()}."
        for index, line in enumerate(lines):
            pen.text((16, 20 + index * 6 * type_size), line, "black", font_size=type_size)
        count, radius = 1 + seed % 2, min(size) // 5
        for place in (0.3, 0.75)[:count]:
            middle = (width * (0.25 + 0.8 * place), height / 2) if width > height else (width / 2, height * place)
            pen.circle(middle, radius, colour) if seed < 2 else pen.regular_polygon((*middle, radius), 3, fill=colour)
        file, shape = Printed(image, "").file(), "circle" if seed < 2 else "triangle"
        yield _Question(file, f"What colour is the {shape}?", colour)
        yield _Question(file, f"What is the {colour} shape called?", shape if seed > 1 else "circle oval")
        yield _Question(file, f"How many {colour} shapes are there?", ("1 one", "2 two")[count - 1])
        yield _Question(file, "What is the voucher code?", word, is_about_print=True)


async def _ask(server: Server, question: _Question) -> tuple[bool, int]:
    """Returns whether the answer has one of the right words, and the tokens of the prompt."""
    body = {"model": MODEL, "messages": [user(question.text, question.file)], "max_tokens": 16, "temperature": 0}
    async with connected(server) as client:  # The engine ignores the proxy's field.
        answer = await client.send(to_json(body | {"vlm_proxy": {"slices": "all"}}))
    require(answer.status == 200, f"{server.url} answered {answer.status}: {answer.reason}")
    return any(word in answer.text.lower() for word in question.answer.split()), answer.usage["prompt_tokens"]
