"""The report of `explain`, for a terminal."""

import json
from itertools import groupby

from rich.text import Text

from proxy.cli.terminal import plain, section, table
from proxy.core.conversation import Json


def show(report: Json) -> None:
    if capture := report.get("capture"):
        _show_capture(capture)
    model = report["model"]
    if model:
        section("Model", table([[f"{model['name']}, profile {model['profile']}, on {model['engine']}"]]))
    if report["summary"]:
        section("Summary", table([[entry] for entry in report["summary"]]))
    refusal = report["refusal"]
    if refusal:
        section("Refused", table([[plain(refusal["code"], "red"), refusal["message"]]]))
    else:
        section("Fixes", table(_fixes(report["fixes"]) or [["none"]]))
    if report["images"]:
        rows = [[_place(each), _view(each["received"]), _view(each["sent"]), _seen(each)] for each in report["images"]]
        section("Images", table(rows, "place", "received (size, grid, tokens)", "sent", "the model sees"))
    if report["budget"]:
        section("Budget", table(_budget(report["budget"])))
    if report["prompt"]:
        prompt = plain(report["prompt"])
        prompt.highlight_regex("⟦[^⟦⟧]*⟧", "cyan")
        section(f"Prompt (template: {model['template']})", prompt)
    if report["request"]:
        lines = (f"  {_json(key)}: {_field(key, value)}" for key, value in report["request"].items())
        section("Request", plain("{\n" + ",\n".join(lines) + "\n}"))


def _show_capture(capture: Json) -> None:
    rows = [[name, value if isinstance(value, str) else _json(value)] for name, value in capture["record"].items()]
    if capture["media_is_redacted"]:
        rows.append(["note", plain("A media URL has lost its credentials, so fetching it may fail below.", "yellow")])
    section(f"Captured at {capture['time']}", table(rows))
    section(
        "The client got (only the start was kept)" if capture["reply_is_cut"] else "The client got",
        plain(capture["answer"]),
    )


def _fixes(fixes: list[Json]) -> list[list[Text]]:
    rows = []
    for (code, reason), alike in groupby(fixes, lambda fix: (fix["code"], fix["reason"])):
        places = "".join(f"{fix['param']}: {fix['detail']}\n" for fix in alike)
        rows.append([plain(code, "green"), plain(places) + plain(reason, "dim")])
    return rows


def _place(image: Json) -> str:
    if image.get("as_video"):
        return f"{image['param']} (a video, so these are estimates)"
    notes = [f"{image['frames']} frames"] if image["frames"] > 1 else []
    if image["page"]:
        notes.append(f"page {image['page']}")
    if image["slice"]:
        notes.append("slice {number} of {count}".format(**image["slice"]))
    return f"{image['param']} ({', '.join(notes)})" if notes else str(image["param"])


def _seen(image: Json) -> Text:
    effective = image["effective"]
    seen = "{width}x{height}".format(**effective) if effective else "?"
    if effective and effective["crop"]:
        seen += ", cropped"
    return plain(f"{seen}, detail lost", "red") if image["detail_lost"] else plain(seen)


def _view(view: Json | None) -> str:
    if view is None:
        return "-"
    grid = "{columns}x{rows}".format(**view["grid"]) if view["grid"] else "?"
    return f"{view['width']}x{view['height']}  " + (f"{grid}  {view['tokens']}" if view["tokens"] else "refused")


def _budget(budget: Json) -> list[list[object]]:
    at_least = "at least " if budget["text_is_lower_bound"] else ""
    if budget["context"] is None:
        context_note = "give --context-length to fit the images"
    else:
        excess = budget["text"] + budget["images"] - budget["context"]
        context_note = f"{at_least}{excess} too few" if excess > 0 else ""
    notes = {
        "text": at_least or ("" if budget["text_is_counted"] else "not counted exactly"),
        "images": "",
        "answer": "at most" if budget["answer"] else "",
        "context": context_note,
    }
    return [
        [name, "unknown" if budget[name] is None else f"{budget[name]:>7}", plain(note, "dim")]
        for name, note in notes.items()
    ]


def _field(key: str, value: object) -> str:
    if key == "messages" and isinstance(value, list):
        return "[\n" + ",\n".join(f"    {_json(message)}" for message in value) + "\n  ]"
    return _json(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
