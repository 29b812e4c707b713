import json
import stat

import pytest
from starlette.responses import JSONResponse

from proxy.cli import main
from proxy.core.conversation import Route
from tests.support import files
from tests.support.engine import chunk, completion, refusal, stream
from tests.support.requests import data_url, image, image_part, sizes_in, user
from tests.support.routes import body_for
from tests.support.servers import free_port, wait_for


@pytest.fixture
def compare(tmp_path, capsys):
    """Writes a file for each body, and returns the exit code and the output."""

    def run(url, bodies, *flags):
        (folder := tmp_path / "requests").mkdir(exist_ok=True)
        for name, body in bodies.items():
            content = body if isinstance(body, bytes) else json.dumps({"model": "alias", **body}).encode()
            (folder / f"{name}.json").write_bytes(content)
        code = 0
        try:
            main(["compare", str(folder), "--upstream", url, *map(str, flags)])
        except SystemExit as stopped:
            code = stopped.code
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in flags else out + err

    return run


def asking(*parts, **fields):
    return {"messages": [user(*parts)], **fields}


def is_direct(body):
    return "stop_token_ids" not in body


def results_of(report):
    return [each["result"] for each in report["requests"]]


def test_each_kind_of_result_is_counted(compare, engine_for):
    outcomes = {  # Each has the direct reply, and then the one that the proxy gets.
        "a": (completion("On and on", "length"), completion("On")),
        "b": (refusal("No."), completion()),
        "c": (completion(), completion()),
        "d": (completion("Red"), completion("Blue")),
        "e": (completion(), refusal("No.")),
        "f": (refusal("No."), refusal("No.")),
    }
    engine = engine_for()
    engine.reply = lambda body: outcomes[body["messages"][0]["content"]][not is_direct(body)]
    bodies = {name: asking(name, temperature=1, n=2, max_tokens=9) for name in outcomes}
    code, report = compare(engine.url, bodies | {"g": b"{"}, "--json")
    assert results_of(report) == ["cured", "cured", "same", "changed", "worse", "failed", "skipped"]
    assert report["counts"] == {"cured": 2, "same": 1, "changed": 1, "worse": 1, "failed": 1, "skipped": 1}
    assert (code, report["requests"][1]["direct"]["error"]) == (1, "No.")
    assert {(body["temperature"], body.get("n"), body["max_tokens"]) for body in engine.requests} == {(0, None, 9)}
    assert engine.requests[1] == {"model": "alias", **asking("a", temperature=0, max_tokens=9)}


def test_a_capture_is_replayed_in_its_own_format_with_the_flags_of_serve(compare, engine_for, proxy_to, tmp_path):
    engine = engine_for()
    proxy = proxy_to(engine.url, capture=tmp_path / "requests", max_image_tokens=102, observe_only=True)
    sent = proxy.post(Route.MESSAGES, json={"model": "alias", **body_for(Route.MESSAGES, [user(image(1120, 1120))])})
    wait_for(lambda: list((tmp_path / "requests").glob("*.json")))
    (config := tmp_path / "serve.yaml").write_text("{max_image_tokens: 102, observe_only: true, workers: 2}")
    _, report = compare(engine.url, {}, "--json", "--config", config)
    [request] = report["requests"]
    assert request["request_id"] == sent.headers["x-request-id"]
    assert (sizes_in(engine.last), engine.paths.count(Route.MESSAGES)) == ([(280, 280)], 2)
    assert (request["result"], request["direct"]["status"], "image_resized" in request["fixes"]) == ("cured", 404, True)
    assert (request["proxied"]["text"], request["proxied"]["finish_reason"]) == ("Fine.", "stop")


def test_a_document_is_split_as_the_server_would_split_it(compare, engine_for):
    engine = engine_for()
    engine.reply = lambda body: refusal("No image.") if is_direct(body) else stream(chunk("Page.", "stop"))
    document = image_part(data_url(files.pdf("red", "blue", size=(40, 50)), "application/pdf"))
    _, report = compare(engine.url, {"a": asking(document, vlm_proxy={"split": "pages"})}, "--json")
    assert (results_of(report), report["requests"][0]["proxied"]["text"].count("Page.")) == (["cured"], 2)
    assert report["requests"][0]["verdicts"] == {"unchecked": {"count": 2, "pages": "1-2"}}
    assert "vlm_proxy" not in engine.last


def test_a_direct_call_that_never_ends_is_abandoned(compare, engine_for):
    engine = engine_for()
    engine.reply = lambda body: stream(chunk("So far"), hang=True) if is_direct(body) else stream(chunk("So", "stop"))
    _, report = compare(engine.url, {"a": asking("Hi", stream=True)}, "--json", "--timeout", 2)
    direct = report["requests"][0]["direct"]
    assert (results_of(report), direct["text"], "--timeout" in direct["error"]) == (["cured"], "So far", True)
    wait_for(lambda: not engine.open_requests, 5)


def test_a_loop_that_the_proxy_has_only_cut_is_no_cure(compare, engine_for):
    engine = engine_for()
    engine.reply = lambda body: refusal("No.") if is_direct(body) else completion("again and " * 900, "length")
    assert results_of(compare(engine.url, {"a": asking("Hi")}, "--json")[1]) == ["changed"]


def test_the_run_ends_when_a_direct_call_stops_the_engine(compare, engine_for):
    engine = engine_for()

    def reply(body):
        engine.loading = is_direct(body)
        return JSONResponse({"error": "Dead"}, 500) if engine.loading else completion()

    engine.reply = reply
    code, report = compare(engine.url, {"a": asking("Hi"), "b": asking("Hi")}, "--json")
    assert (code, results_of(report)) == ("vlm-proxy: the engine has stopped; restart it", ["cured", "skipped"])
    assert (len(engine.requests), "after the direct call" in report["requests"][0]["notes"][0]) == (2, True)


@pytest.mark.parametrize(
    ("options", "make_body", "reason"),
    [
        ({"model": "internvl", "release": "0.5.4"}, lambda _: asking(image(448, 448)), "known to crash"),
        ({}, lambda web: asking(image_part(web + "/a.png")), "fetch a URL"),
        ({}, lambda _: asking(image_part(data_url(files.huge_png(20_000)))), "memory"),
        ({}, lambda _: asking("Hi", chat_template="{{ 1 }}"), "chat_template"),
        ({}, lambda _: asking("Hi", chat_template_kwargs={"chat_template": "{{ 1 }}"}), "chat_template"),
    ],
)
def test_a_dangerous_request_is_sent_directly_only_on_demand(compare, engine_for, web, options, make_body, reason):
    engine, body = engine_for(**options), make_body(web)
    as_it_came = {"model": "alias", **body, "temperature": 0}
    [request] = compare(engine.url, {"a": body}, "--json")[1]["requests"]
    assert (request["result"], reason in request["notes"][0], as_it_came in engine.requests) == ("skipped", True, False)
    compare(engine.url, {"a": body}, "--unguarded")
    assert engine.last == as_it_came


def test_files_are_read_as_people_save_them_and_a_models_text_cannot_drive_the_terminal(compare, engine_for, tmp_path):
    engine, text = engine_for(), json.dumps(asking("Hi", model="other"))
    engine.reply = lambda _: completion("\x1b[2J[red]Hi")
    bodies = {"a": text.encode("utf-16"), "b": text.encode("utf-8-sig"), "c": {"input": "Hi"}, "._a": b"\0"}
    code, output = compare(engine.url, bodies, "--html", tmp_path / "page.html")
    assert (code, output.count(r"\x1b[2J[red]Hi"), output.count("It names other, and was sent to alias.")) == (0, 4, 2)
    assert ("--route" in output, "._a" in output, "can crash an old engine" in output) == (True, False, True)
    assert stat.S_IMODE((tmp_path / "page.html").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("bodies", "flags", "words"),
    [
        ({}, [], "holds no .json file"),
        ({"a": asking("Hi")}, [], "--upstream: The engine is down"),
        ({"a": asking("Hi")}, ["--html", "request.json"], "would be overwritten"),
        ({"a": asking("Hi")}, ["--html", "/no/such/page.html"], "--html"),
        ({"a": asking("Hi")}, ["--timeout", "0"], "above 0"),
    ],
)
def test_a_mistake_is_named(compare, bodies, flags, words):
    code, output = compare(f"http://127.0.0.1:{free_port()}", bodies, *flags)
    assert (code, words in output) == (2, True)
