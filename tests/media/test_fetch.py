"""Every name here resolves, through an injected resolver, to our own server on loopback."""

import pytest

from proxy.media import fetch
from tests.support.requests import (
    assistant,
    data_url,
    error_of,
    fixes_of,
    image,
    image_part,
    message_of,
    outline,
    urls_in,
    user,
)


@pytest.fixture
def looked_up():
    return []


@pytest.fixture
def fetching(start, web, looked_up):
    async def resolver(host):
        looked_up.append(host)
        if host == "gone.test":
            raise OSError
        return ["127.0.0.1"]

    return lambda **flags: start(resolver=resolver, **{"allow_media_host": ["Pictures.test"], **flags})


@pytest.fixture
def at(web):
    return lambda path, host="pictures.test": web.replace("127.0.0.1", host) + path


def test_a_url_is_fetched_once_with_a_user_agent_and_no_credentials(fetching, at, site, looked_up):
    proxy, engine = fetching()
    response = proxy.chat(
        user(image_part(at("/flag.png"))), headers={"authorization": "Bearer secret", "cookie": "a=b", "x-key": "k"}
    )
    assert (fixes_of(response), urls_in(engine.last)) == ({"media_fetched"}, [data_url(site.files["/flag.png"])])
    (seen,) = site.requests
    assert set(seen.headers) == {"host", "user-agent", "accept"}
    assert (seen.url.hostname, seen.headers["user-agent"].partition("/")[0]) == ("pictures.test", "vlm-proxy")
    assert looked_up == ["pictures.test"]  # so the address that was checked is the one connected to


def test_urls_are_fetched_concurrently(fetching, at):
    assert fetching()[0].chat(user(*[image_part(at("/together?n=6"))] * 6)).status_code == 200


def test_a_host_that_is_not_public_is_refused_at_every_hop(fetching, at, site, web):
    proxy, _ = fetching()
    for url in (
        at("/flag.png", "inner.test"),
        f"{web}/flag.png",
        at("/to?url=" + at("/flag.png", "inner.test")),
        at("/to?url=file:///x"),
    ):
        assert error_of(proxy.chat(user(image_part(url)))) == (400, "media_url_refused", "messages[0].content[0]")
    assert {request.url.path for request in site.requests} == {"/to"}


def test_a_public_host_needs_no_flag(fetching, at, monkeypatch):
    monkeypatch.setattr(fetch, "is_public", lambda address: address == "127.0.0.1")
    assert fetching(allow_media_host=[])[0].chat(user(image_part(at("/flag.png")))).status_code == 200


def test_which_addresses_are_public():
    """Arithmetic only: nothing is connected to."""
    inner = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fe80::1 fd00::1"
    inner += " fec0::1 ff0e::1 ::ffff:10.1.2.3 ::10.1.2.3 64:ff9b::10.1.2.3 64:ff9b:1::1 2002:a01:203::1"
    assert [address for address in inner.split() if fetch.is_public(address)] == []
    assert all(map(fetch.is_public, ["93.184.215.14", "2606:2800::1", "64:ff9b::93.184.215.14"]))


def test_paths_and_other_schemes_are_refused(fetching, tmp_path, looked_up):
    proxy, engine = fetching()
    for source in (
        str(tmp_path / "a.png"),
        tmp_path.as_uri(),
        "a.png",
        "C:\\a.png",
        "ftp://pictures.test/a",
        "blob:a",
        "http://",
    ):
        for kind in ("image_url", "video_url", "audio_url"):
            assert error_of(proxy.chat(user({"type": kind, kind: {"url": source}})))[1] == "media_url_refused", source
    assert (engine.requests, looked_up) == ([], [])


def test_three_redirects_are_followed_without_cookies(fetching, at, site):
    proxy, _ = fetching()
    assert proxy.chat(user(image_part(at("/hops?n=3")))).status_code == 200
    assert not any("cookie" in request.headers for request in site.requests)
    assert "redirects more than 3" in message_of(proxy.chat(user(image_part(at("/hops?n=4")))))


def test_each_failure_names_its_cause(fetching, at):
    proxy, _ = fetching(fetch_timeout=1, max_image_mib=1)
    assert proxy.chat(user(image_part(at("/gzip?mib=0")))).status_code == 200
    for url, code, words in [
        (at("/missing"), "media_fetch_failed", "404"),
        (at("/", "gone.test"), "media_fetch_failed", "not found"),
        (at("/trickle"), "media_fetch_failed", "more than 1 s"),
        (at("/flag.png").replace("http:", "https:"), "media_fetch_failed", "connection failed"),
        (at("/login"), "invalid_media", "HTML page"),
        (at("/flood"), "image_too_large", "1 MiB"),
        (at("/gzip?mib=8"), "image_too_large", "1 MiB"),
    ]:
        refused = proxy.chat(user(image_part(url)))
        assert (error_of(refused), words in message_of(refused)) == ((400, code, "messages[0].content[0]"), True), url


def test_all_of_a_requests_urls_share_the_body_limit(fetching, at, site):
    site.files["/big"] = site.files["/flag.png"] + bytes(600_000)
    assert error_of(fetching(max_body_mib=1)[0].chat(user(*[image_part(at("/big"))] * 2)))[:2] == (
        413,
        "body_too_large",
    )


def test_a_history_of_urls_is_fetched_as_far_back_as_the_limit_reaches(fetching, at, site):
    proxy, engine = fetching(max_body_mib=1)
    site.files["/big"] = site.files["/flag.png"] + bytes(300_000)
    assert proxy.chat(*[user(image_part(at("/big"))), assistant()] * 40, user("And?")).status_code == 200
    assert [outline(message) == "@" for message in engine.last["messages"][-9::2]] == [False, True, True, True, False]
    assert len(site.requests) == 16


def test_dead_urls_in_the_history_share_one_wait(fetching, at, site):
    assert (
        fetching(fetch_timeout=0.3)[0]
        .chat(user(*[image_part(at("/trickle"))] * 64), assistant(), user("And?"))
        .status_code
        == 200
    )
    assert len(site.requests) <= 32


def test_an_expired_url_in_the_history_becomes_a_note(fetching, at):
    proxy, engine = fetching()
    assert fixes_of(proxy.chat(user(image_part(at("/missing"))), assistant(), user("And?"))) == {"media_unreadable"}
    assert outline(engine.last["messages"][0]) == "[attachment could not be read]\n"


def test_an_image_that_the_limit_evicts_is_never_fetched(fetching, at, site):
    assert fixes_of(fetching(max_images=1)[0].chat(user(image_part(at("/flag.png"))), assistant(), user(image()))) == {
        "image_evicted"
    }
    assert site.requests == []
