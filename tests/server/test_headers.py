import httpx

from tests.support.requests import error_of, image, user

MINE = {"authorization": "Bearer mine"}


def test_with_no_keys_the_clients_is_forwarded_and_serves_for_discovery(start):
    proxy, engine = start(key="mine")
    assert error_of(proxy.chat(user("Hi")))[:2] == (401, "invalid_api_key")
    assert proxy.chat(user("Hi"), headers=MINE | {"cookie": "a=b", "x-request-id": "r"}).status_code == 200
    assert (engine.headers[-1].get("cookie"), engine.headers[-1]["x-request-id"]) == (None, "r")
    assert engine.last["stop_token_ids"] == [705, 701]


def test_the_proxys_key_is_checked_and_goes_no_further(start):
    proxy, engine = start(api_key="mine")
    for wrong in (
        {},
        {"authorization": "Bearer min"},
        {"authorization": "Basic mine"},
        {"authorization": b"Bearer \xff"},
    ):
        assert error_of(proxy.post(content=b"{", headers=wrong))[:2] == (401, "invalid_api_key")
        assert proxy.get("/v1/models", headers=wrong).status_code == 401
    assert proxy.chat(user("Hi"), headers=MINE).status_code == 200
    assert "authorization" not in engine.headers[-1]


def test_any_of_several_keys_will_do_in_either_header(start):
    proxy, _ = start(api_key="old, new")
    for headers in ({"authorization": "bearer old"}, {"x-api-key": "new"}):
        assert proxy.chat(user("Hi"), headers=headers).status_code == 200
    assert proxy.chat(user("Hi"), headers={"x-api-key": "old, new"}).status_code == 401


def test_cors_is_opt_in(start):
    origin = {"origin": "https://app.test"}
    assert "access-control-allow-origin" not in start()[0].chat(user("Hi"), headers=origin).headers
    proxy, _ = start(allow_origin=["https://app.test"], api_key="mine")
    asking = origin | {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    assert httpx.options(proxy.url + "/v1/chat/completions", headers=asking).status_code == 200
    assert "x-vlm-proxy-fixes" in proxy.chat(user("Hi"), headers=origin | MINE).headers["access-control-expose-headers"]
    assert "access-control-allow-origin" not in proxy.chat(user("Hi"), headers={"origin": "https://other.test"}).headers


def test_the_engine_gets_its_own_key(start):
    proxy, engine = start(key="theirs", upstream_api_key="theirs")
    assert proxy.chat(user("Hi"), headers=MINE).status_code == 200
    assert engine.headers[-1]["authorization"] == "Bearer theirs"


def test_the_report_of_sizes_is_bounded_and_keeps_the_newest(start):
    proxy, _ = start()
    report = proxy.chat(user(*[image(2, 2)] * 200)).headers["x-vlm-proxy-images"]
    more, *entries = report.split(",")
    assert len(report) <= 1024
    assert (int(more) + len(entries), entries[-1]) == (200, "messages[0].content[199]=2x2->4x4")
