"""Texts that repeat themselves and are no loops, as a model would transcribe them. Each is a long one of its kind."""

import json
from collections.abc import Callable
from random import Random

_PAGE, _MANY = 120, 1000  # rows: those of a very full page, and those of a long document
_SENTENCE = "The operator checked the valve and found it closed."


def _rows(row: Callable[[int], str], count: int = _MANY) -> str:
    return "".join(map(row, range(1, count + 1)))


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _box(row: int) -> str:
    return f"<loc_40><loc_{4 * row}><loc_460><loc_{4 * row + 3}>"


def tables(random: Random) -> dict[str, str]:
    def amount() -> str:
        return f"{random.uniform(0, 900):.2f}"

    return {
        "a Markdown table of figures": _rows(lambda n: f"| {n} | {amount()} | {amount()} |\n"),
        "a tax table": _rows(lambda n: f"| {50 * n} | {50 * n + 50} | {5 * n} |\n"),
        "a table with one remark in every row": _rows(lambda n: f"| {n} | {_SENTENCE} |\n"),
        "an HTML table": _rows(lambda n: f"<tr><td>{n}</td><td>{_SENTENCE}</td></tr>\n"),
        "an OTSL table": _rows(lambda n: f"<fcel>{n}<fcel>{_SENTENCE}<nl>"),
        "a LaTeX table": _rows(lambda n: f"{n} & {_SENTENCE} \\\\\n"),
        "a table in plain text": _rows(lambda n: f"Serial No. {1000 + n} Standard shipping box 4.50\n"),
        "CSV": _rows(lambda n: f"{n},{_SENTENCE}\n"),
        "a table of zeros": ("<tr>" + "<td>0.00</td>" * 8 + "</tr>") * _PAGE,
        "a table of N/A": ("| N/A " * 12 + "|\n") * _PAGE,
        "a statement": _rows(lambda n: f"Payment {n} of {amount()} dollars was received with thanks.\n"),
        "a multiplication table": _rows(lambda n: f"The product of {n} and 7 is {7 * n}.\n"),
    }


def forms() -> dict[str, str]:
    return {
        "numbered blank rows": _rows(lambda n: f"| {n} |   |   |   |\n"),
        "numbered blank lines": _rows(lambda n: f"{n}. {'_' * 40}\n"),
        "line numbers": _rows(lambda n: f"{n}\n", 5 * _MANY),
        "blank rows in Markdown": ("|          " * 6 + "|\n") * _PAGE,
        "blank rows in HTML": ("<tr>" + "<td></td>" * 10 + "</tr>\n") * _PAGE,
        "blank rows in OTSL": ("<ecel>" * 20 + "<nl>") * _PAGE,
        "a sign-in sheet": f"Name: {'_' * 30} Date: {'_' * 12} Signature: {'_' * 30}\n" * _PAGE,
        "a petition": _rows(lambda n: f"{n}. I support the motion above. Signature: {'_' * 20}\n"),
        "a checklist": _rows(lambda n: f"{n}. Is the seal of this unit intact? ☐ Yes ☐ No\n"),
        "dot leaders": _rows(lambda n: f"Notes on the exercises of chapter {n} {'.' * 50} {4 * n}\n"),
        "spaced dot leaders": _rows(lambda n: f"Notes on the exercises of chapter {n} {'. ' * 25}{n}\n"),
        "a page of reserved sections": _rows(
            lambda n: f"Section {n} is reserved for future use by the board.\n", _PAGE
        ),
    }


def records(random: Random) -> dict[str, str]:
    boxes = [{"bbox_2d": [20 * n, 40, 20 * n + 18, 90], "label": "A book on the top shelf."} for n in range(_MANY)]
    return {
        "a log": _rows(lambda n: f"2031-03-04 {_clock(5 * n)} INFO The health check has passed.\n"),
        "a log without levels": _rows(lambda n: f"{_clock(9 * n + random.randrange(9))} The link is up again.\n"),
        "a screen of a heartbeat": _rows(lambda n: f"{_clock(5 * n)} A heartbeat came from the primary node.\n", _PAGE),
        "an access log": _rows(lambda n: f'10.0.0.7 - - [04/Mar/2031:{_clock(n)}] "GET /health HTTP/1.1" 200 2\n'),
        "ping": _rows(lambda n: f"64 bytes from 10.0.0.7: icmp_seq={n} ttl=64 time=0.04 ms\n"),
        "subtitles": _rows(lambda n: f"{n}\n{_clock(2 * n)}.000 --> {_clock(2 * n + 2)}.000\nWe sing it again.\n\n"),
        "JSON boxes": json.dumps(boxes),
        "indented JSON boxes": json.dumps(boxes, indent=2),
        "DocTags": _rows(lambda n: f"<text>{_box(n)}Entry {n} was left blank on purpose.</text>\n", _PAGE),
        "a header on every page": _rows(
            lambda n: f"<page_header>{_box(1)}Report</page_header><page_footer>{_box(99)}{n}</page_footer><page_break>"
        ),
        "code": _rows(lambda n: f'print("Step {n} of the test has passed.")\n'),
    }


def texts() -> dict[str, str]:
    return tables(Random(0)) | forms() | records(Random(0))
