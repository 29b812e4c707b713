"""POST /proxy/explain, and how /proxy/ui is served."""

import socket

from tests.support.requests import assistant, error_of, image, image_part, opened, user


def explain(client, *messages, query="", **fields):
    return client.post("/proxy/explain" + query, json={"model": "alias", "messages": list(messages), **fields})


def test_it_shows_the_very_request_that_is_sent_and_sends_nothing(start):
    client, engine = start("internvl", max_images=1)
    messages = [user(image(), "Old"), assistant(), user(image(1600, 1200), "New")]
    response = explain(client, *messages, query="?data=true", max_tokens=9000)
    assert engine.requests == []
    answered, report = client.chat(*messages, max_tokens=9000), response.json()
    assert report["request"] == engine.last
    assert {fix["code"] for fix in report["fixes"]} == set(answered.headers["x-vlm-proxy-fixes"].split(","))
    assert ("image_evicted", "messages[0].content[0]") in [(fix["code"], fix["param"]) for fix in report["fixes"]]
    assert report["budget"]["answer"] == engine.last["max_tokens"]
    for view in (report["images"][0]["received"], report["images"][0]["sent"]):
        assert opened(view["url"]).size == (view["width"], view["height"])


def test_media_is_not_echoed_unless_asked_for(start):
    sound = {"type": "input_audio", "input_audio": {"data": "UklG" * 5000, "format": "wav"}}
    response = explain(start()[0], user(image(1000, 1000), sound))
    assert len(response.content) < 2500
    assert list(response.json()) == ["model", "refusal", "summary", "fixes", "images", "budget", "prompt", "request"]


def test_a_refusal_is_the_one_that_a_client_gets_with_the_figures_behind_it(start):
    client, _ = start(max_images=1)
    for message, images in [(user(image(), image()), 2), (user(image_part("data:image/png;base64,AAAA")), 0)]:
        report, error = explain(client, message).json(), client.chat(message).json()["error"]
        assert report["refusal"] == {key: error[key] for key in ("code", "param", "message")}
        assert (report["request"], [each["sent"] for each in report["images"]]) == (None, [None] * images)
    budget = explain(client, user("word " * 5000)).json()["budget"]
    assert (budget["text"] > budget["context"], budget["answer"]) == (True, 0)
    assert client.post("/proxy/explain", content=b"{").json()["refusal"]["code"] == "invalid_json"


def test_a_model_that_the_engine_does_not_serve_is_not_found(start):
    response = explain(start("internvl", "lmdeploy")[0], user("Hi"), model="misspelt")
    assert error_of(response) == (404, "model_not_found", "model")


def test_a_video_is_one_entry_and_one_fold(start):
    video = {"type": "video", "video": [image(280, 280)["image_url"]["url"]] * 3}
    report = explain(start()[0], user(video, "What happens?")).json()
    assert [(each["frames"], each["sent"]["tokens"]) for each in report["images"]] == [(3, 204)]
    assert "⟦video of 3 frames about 204 tokens⟧What happens?" in report["prompt"]


def test_the_key_is_checked_before_the_body_is_read(start):
    client, _ = start(api_key=["sesame"])
    with socket.create_connection(("127.0.0.1", int(client.url.rpartition(":")[2])), timeout=5) as connection:
        connection.sendall(b"POST /proxy/explain HTTP/1.1\r\nhost: proxy\r\ncontent-length: 1000\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 401"
    keyed = client.post("/proxy/explain", json={"messages": [user("Hi")]}, headers={"x-api-key": "sesame"})
    assert keyed.json()["refusal"] is None
