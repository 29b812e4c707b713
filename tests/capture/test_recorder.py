"""`--capture`, through the server."""

import json
import random
import stat
import threading

import pytest

from proxy.capture.answers import answer_in
from proxy.capture.folder import Folder
from proxy.capture.recorder import is_worth_keeping
from proxy.cli import main
from proxy.core.conversation import Route
from proxy.core.memory import MIB
from proxy.observe.record import Record
from tests.support.engine import chunk, completion, stream, streamed_text
from tests.support.files import flag
from tests.support.requests import data_url, encoded, error_of, image, image_part, user
from tests.support.routes import body_for
from tests.support.servers import samples, wait_for

LARGE = user(image(1120, 1120), "What is it?")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "captures"


@pytest.fixture
def capturing(start, folder):
    return lambda **flags: start(capture=folder, max_image_tokens=102, **flags)


def captures_in(folder, count=1):
    """Waits for that many, and returns them by their ids."""
    wait_for(lambda: len(list(folder.glob("*.json"))) >= count)
    captures = [json.loads(path.read_bytes()) for path in folder.glob("*.json")]
    assert len(captures) == count
    return {capture["record"]["request_id"]: capture for capture in captures}


def scan(size):
    return user(image_part(data_url(encoded(flag().resize((1120, 1120))) + random.Random(0).randbytes(size))))


def explained(proxy, request_id, key=None):
    return proxy.post("/proxy/explain", params={"id": request_id}, headers={"x-api-key": key} if key else {})


def test_what_was_changed_refused_or_cut_is_kept_for_the_owner_alone(capturing, folder):
    proxy, engine = capturing()
    engine.reply = lambda body: completion(finish="length" if body.get("seed") else "stop")
    proxy.chat(user("Hi"), headers={"x-request-id": "plain"})
    proxy.post("/proxy/explain", json={"messages": [LARGE]})
    changed = proxy.chat(LARGE, headers={"x-request-id": "changed"})
    refused = proxy.chat(user("word " * 5000), headers={"x-request-id": "refused"})
    proxy.chat(user("Hi"), seed=1, headers={"x-request-id": "cut"})
    proxy.post(content=b'{"messages": [', headers={"x-request-id": "broken"})
    kept = captures_in(folder, 4)
    assert kept.keys() == {"changed", "refused", "cut", "broken"}
    assert (kept["changed"]["version"], kept["changed"]["request"]) == (1, {"model": "alias", "messages": [LARGE]})
    assert (kept["changed"]["reply"], kept["refused"]["reply"]) == (changed.text, refused.text)
    assert kept["broken"]["request"] == '{"messages": ['
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.parametrize(("verdict", "is_kept"), [("agrees", False), ("blank", False), ("doubtful", True)])
def test_one_doubtful_page_is_enough(verdict, is_kept):
    assert is_worth_keeping(Record("", "", status=200, verdicts=[(1, "agrees"), (2, verdict)])) == is_kept


@pytest.mark.parametrize("route", [Route.CHAT, Route.MESSAGES, Route.RESPONSES])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_every_format_is_kept_and_explained(capturing, folder, capsys, route, is_streamed):
    proxy, engine = capturing(kind="sglang")
    engine.reply = lambda body: stream(chunk("Fi"), chunk("ne.", "stop")) if body.get("stream") else completion()
    body = {"model": "alias", "stream": is_streamed, **body_for(route, [LARGE])}
    response = proxy.post(route, json=body, headers={"x-request-id": "a/b"})
    capture = captures_in(folder)["a/b"]
    assert (capture["route"], capture["request"], capture["reply"]) == (route, body, response.text)
    assert explained(proxy, "a/b").json() == proxy.post("/proxy/explain", params={"route": route}, json=body).json()
    main(["explain", "--id", "a/b", "--capture", str(folder), "--profile", "qwen2.5-vl", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["capture"]["answer"], report["images"][0]["received"]["width"]) == ("Fine.", 1120)


def test_a_batch_is_kept_and_explained(capturing, folder, capsys):
    proxy, _ = capturing()
    proxy.post(Route.CHAT_BATCH, json={"model": "alias", "messages": [[LARGE]]}, headers={"x-request-id": "id"})
    captures_in(folder)
    assert explained(proxy, "id").json()["images"][0]["sent"]["width"] == 280
    main(["explain", str(next(folder.iterdir())), "--profile", "qwen2.5-vl"])
    assert "1120x1120" in capsys.readouterr().out


@pytest.mark.parametrize("keys", [{"api_key": ["one", "two", "three"]}, {}], ids=["the proxy's", "the engine's"])
def test_a_key_neither_opens_nor_replaces_anothers_capture(capturing, folder, capsys, keys):
    proxy, _ = capturing(**keys)
    for key, width in [("one", 1120), ("two", 1400)]:
        proxy.chat(user(image(width, 1120)), headers={"x-request-id": "../../same", "authorization": f"Bearer {key}"})
    captures_in(folder, 2)
    widths = [explained(proxy, "../../same", key).json()["images"][0]["received"]["width"] for key in ("one", "two")]
    assert widths == [1120, 1400]
    assert explained(proxy, "../../same", "three").json() == explained(proxy, "unknown", "three").json()
    opened = [proxy.get("/proxy/capture?id=../../same", headers={"x-api-key": key}) for key in ("two", "three")]
    assert (opened[0].json()["request"]["messages"], opened[1].status_code) == ([user(image(1400, 1120))], 404)
    assert explained(proxy, "../../same").status_code == (401 if keys else 404)
    assert list(folder.parent.iterdir()) == [folder]
    with pytest.raises(SystemExit):
        main(["explain", "--id", "../../same", "--capture", str(folder), "--profile", "qwen2.5-vl"])
    assert "several keys have used this id" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_no_key_is_written(capturing, folder, encoding):
    proxy, engine = capturing(api_key={"scanner": "SECRET-of-the-client"}, upstream_api_key="SECRET-of-the-engine")
    engine.reply = lambda _: completion("SECRET-of-the-engine, http://127.0.0.1/a?sig=SECRET")
    history = user(image_part("http://me:SECRET@127.0.0.1/a b.png?x=1&sig=SECRET"), "SECRET-of-the-client \ud83d")
    body = json.dumps({"messages": [history, {"role": "assistant", "content": "Yes."}, LARGE]}).replace("/", "\\/")
    headers = {"authorization": "Bearer SECRET-of-the-client", "x-token": "SECRET", "cookie": "SECRET"}
    assert proxy.post(content=body.encode(encoding), params={"key": "SECRET"}, headers=headers).status_code == 200
    [capture] = captures_in(folder).values()
    assert "SECRET" not in json.dumps(capture) + str(list(folder.iterdir()))
    first, _, last = capture["request"]["messages"]
    assert (first, last) == (user(image_part("http://REDACTED@127.0.0.1/a b.png?REDACTED"), "REDACTED \ud83d"), LARGE)


def test_a_stranger_writes_nothing(capturing, folder):
    proxy, _ = capturing(key="engine's")
    assert proxy.chat(LARGE, headers={"x-api-key": "wrong"}).status_code == 401
    proxy.chat(LARGE, headers={"x-api-key": "engine's", "x-request-id": "known"})
    assert captures_in(folder).keys() == {"known"}


@pytest.mark.parametrize("flags", [{}, {"observe_only": True}, {"max_spool_mib": 0}])
def test_an_open_stream_gives_its_memory_to_other_requests(capturing, folder, flags):
    proxy, engine = capturing(max_inflight_mib=1, coordinates="off", **flags)
    release, message, words = threading.Event(), scan(2 * MIB), [f"{number} " for number in range(300)]
    many = b"".join(b"data: %s\n\n" % json.dumps(chunk(word)).encode() for word in words)
    engine.reply = lambda body: stream(many, release, chunk("end", "stop")) if body.get("stream") else completion()
    with proxy.create(message, stream=True, extra_headers={"x-request-id": "id"}) as chunks:
        wait_for(lambda: not samples(proxy)["held_bytes", "memory"])
        release.set()
        text = "".join(each.choices[0].delta.content or "" for each in chunks)
    if "max_spool_mib" in flags:
        wait_for(lambda: samples(proxy)["captures_total", "dropped"] == 1)
    else:
        capture = captures_in(folder)["id"]
        assert (capture["request"]["messages"], answer_in(capture["reply"])) == ([message], text)
    wait_for(lambda: not any(samples(proxy)["held_bytes", place] for place in ("spool", "capture")))


def test_a_very_long_reply_reaches_the_client_whole_and_is_marked_as_cut(capturing, folder, monkeypatch):
    monkeypatch.setattr("proxy.capture.recorder.MOST_REPLY_BYTES", 200)
    proxy, engine = capturing()
    engine.reply = lambda _: stream(*map(chunk, "abcde"), chunk("f", "stop"))
    assert streamed_text(proxy.chat(LARGE, stream=True)) == "abcdef"
    [capture] = captures_in(folder).values()
    assert (len(capture["reply"]), capture["reply_is_cut"], answer_in(capture["reply"])) == (200, True, "a")


def test_a_disk_that_hangs_holds_up_no_request_and_little_memory(capturing, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Folder, "add", lambda *_: release.wait(60))
    proxy, _ = capturing(max_inflight_mib=8)
    assert {proxy.chat(scan(MIB // 4)).status_code for _ in range(6)} == {200}
    seen = samples(proxy)
    release.set()
    assert 0 < seen["held_bytes", "capture"] <= MIB
    assert (seen["captures_total", "dropped"], seen["held_bytes", "memory"]) == (4, 0)


def test_a_folder_that_cannot_be_written_is_reported_once_and_used_when_it_can(capturing, folder, caplog):
    folder.touch()
    proxy, _ = capturing()
    assert {proxy.chat(LARGE).status_code for _ in range(2)} == {200}
    wait_for(lambda: samples(proxy)["captures_total", "dropped"] == 2)
    assert caplog.text.count("Requests are not captured") == 1
    folder.unlink()
    proxy.chat(LARGE)
    captures_in(folder)


def test_without_the_flag_the_error_names_it(start):
    response = explained(start()[0], "id")
    assert (error_of(response), "--capture" in response.text) == ((404, "not_found", "id"), True)


@pytest.mark.parametrize(("rest", "words"), [(', "version": 2}', "version 1"), (', "version": 1, "ti', "cut off")])
def test_a_capture_that_cannot_be_read_is_not_taken_for_a_request(tmp_path, capsys, rest, words):
    (tmp_path / "file").write_text('{"format": "vlm-proxy capture"' + rest)
    with pytest.raises(SystemExit) as stopped:
        main(["explain", str(tmp_path / "file"), "--profile", "qwen2.5-vl"])
    assert (stopped.value.code, words in capsys.readouterr().err) == (2, True)
