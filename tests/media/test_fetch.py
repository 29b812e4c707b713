"""Every name here resolves, through an injected resolver, to our own server on loopback."""

import pytest

from proxy.media import fetch
from tests.support.requests import (
    assistant,
    data_url,
    fixes_of,
    image,
    image_part,
    outline,
    urls_in,
    user,
)


@pytest.fixture
def looked_up():
    return []


@pytest.fixture
def resolver(looked_up):
    async def resolve(host):
        looked_up.append(host)
        if host == "gone.test":
            raise OSError
        return ["127.0.0.1"]

    return resolve


@pytest.fixture
def fetching(sanitizer_for, resolver):
    return lambda **flags: sanitizer_for(resolver=resolver, **{"allow_media_host": ["Pictures.test"], **flags})


@pytest.fixture
def at(web):
    return lambda path, host="pictures.test": web.replace("127.0.0.1", host) + path


def test_a_url_is_fetched_once_with_a_user_agent_and_no_credentials(start, resolver, at, site, looked_up):
    proxy, engine = start(resolver=resolver, allow_media_host=["Pictures.test"])
    response = proxy.chat(
        user(image_part(at("/flag.png"))), headers={"authorization": "Bearer secret", "cookie": "a=b", "x-key": "k"}
    )
    assert (fixes_of(response), urls_in(engine.last)) == ({"media_fetched"}, [data_url(site.files["/flag.png"])])
    (seen,) = site.requests
    assert set(seen.headers) == {"host", "user-agent", "accept"}
    assert (seen.url.hostname, seen.headers["user-agent"].partition("/")[0]) == ("pictures.test", "vlm-proxy")
    assert looked_up == ["pictures.test"]  # so the address that was checked is the one connected to


def test_urls_are_fetched_concurrently(fetching, at):
    assert fetching().chat(user(*[image_part(at("/together?n=6"))] * 6)).accepted


def test_a_host_that_is_not_public_is_refused_at_every_hop(fetching, at, site, web):
    sanitizer = fetching()
    for url in (
        at("/flag.png", "inner.test"),
        f"{web}/flag.png",
        at("/to?url=" + at("/flag.png", "inner.test")),
        at("/to?url=file:///x"),
    ):
        assert sanitizer.chat(user(image_part(url))).refusal == (400, "media_url_refused", "messages[0].content[0]")
    assert {request.url.path for request in site.requests} == {"/to"}


def test_a_public_host_needs_no_flag(fetching, at, monkeypatch):
    monkeypatch.setattr(fetch, "is_public", lambda address: address == "127.0.0.1")
    assert fetching(allow_media_host=[]).chat(user(image_part(at("/flag.png")))).accepted


def test_which_addresses_are_public():
    """Arithmetic only: nothing is connected to."""
    inner = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fe80::1 fd00::1"
    inner += " fec0::1 ff0e::1 ::ffff:10.1.2.3 ::10.1.2.3 64:ff9b::10.1.2.3 64:ff9b:1::1 2002:a01:203::1"
    assert [address for address in inner.split() if fetch.is_public(address)] == []
    assert all(map(fetch.is_public, ["93.184.215.14", "2606:2800::1", "64:ff9b::93.184.215.14"]))


def test_paths_and_other_schemes_are_refused(fetching, tmp_path, looked_up):
    sanitizer = fetching()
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
            assert sanitizer.chat(user({"type": kind, kind: {"url": source}})).refusal[1] == "media_url_refused", source
    assert (sanitizer.bodies, looked_up) == ([], [])


def test_three_redirects_are_followed_without_cookies(fetching, at, site):
    sanitizer = fetching()
    assert sanitizer.chat(user(image_part(at("/hops?n=3")))).accepted
    assert not any("cookie" in request.headers for request in site.requests)
    assert "redirects more than 3" in sanitizer.chat(user(image_part(at("/hops?n=4")))).message


def test_each_failure_names_its_cause(fetching, at):
    sanitizer = fetching(fetch_timeout=1, max_image_mib=1)
    assert sanitizer.chat(user(image_part(at("/gzip?mib=0")))).accepted
    for url, code, words in [
        (at("/missing"), "media_fetch_failed", "404"),
        (at("/", "gone.test"), "media_fetch_failed", "not found"),
        (at("/trickle"), "media_fetch_failed", "more than 1 s"),
        (at("/flag.png").replace("http:", "https:"), "media_fetch_failed", "connection failed"),
        (at("/login"), "invalid_media", "HTML page"),
        (at("/flood"), "image_too_large", "1 MiB"),
        (at("/gzip?mib=8"), "image_too_large", "1 MiB"),
    ]:
        refused = sanitizer.chat(user(image_part(url)))
        assert (refused.refusal, words in refused.message) == ((400, code, "messages[0].content[0]"), True), url


def test_all_of_a_requests_urls_share_the_body_limit(fetching, at, site):
    site.files["/big"] = site.files["/flag.png"] + bytes(600_000)
    assert fetching(max_body_mib=1).chat(user(*[image_part(at("/big"))] * 2)).refusal[:2] == (
        413,
        "body_too_large",
    )


def test_a_history_of_urls_is_fetched_as_far_back_as_the_limit_reaches(fetching, at, site):
    sanitizer = fetching(max_body_mib=1)
    site.files["/big"] = site.files["/flag.png"] + bytes(300_000)
    assert sanitizer.chat(*[user(image_part(at("/big"))), assistant()] * 40, user("And?")).accepted
    assert [outline(message) == "@" for message in sanitizer.last["messages"][-9::2]] == [
        False,
        True,
        True,
        True,
        False,
    ]
    assert len(site.requests) < 16 + 4  # Those that fit, and those that were on their way.


def test_dead_urls_in_the_history_share_one_wait(fetching, at, site):
    assert (
        fetching(fetch_timeout=0.3).chat(user(*[image_part(at("/trickle"))] * 64), assistant(), user("And?")).accepted
    )
    assert len(site.requests) <= 32


def test_a_url_that_hangs_costs_the_history_only_itself_and_only_once(fetching, at, site):
    sanitizer = fetching(fetch_timeout=1)
    urls = [at("/flag.png")] * 29 + [at("/trickle")]
    for _ in range(2):
        assert sanitizer.chat(user(*map(image_part, urls)), assistant(), user("And?")).accepted
        assert outline(sanitizer.last["messages"][0]).count("@") == 29
    assert [request.url.path for request in site.requests].count("/trickle") == 1


def test_an_expired_url_in_the_history_becomes_a_note(fetching, at):
    sanitizer = fetching()
    assert sanitizer.chat(user(image_part(at("/missing"))), assistant(), user("And?")).fixes == {"media_unreadable"}
    note = outline(sanitizer.last["messages"][0])
    assert (note.startswith("[attachment could not be read] "), note.endswith("answered 404.\n")) == (True, True)


def test_an_image_that_the_limit_evicts_is_never_fetched(fetching, at, site):
    assert fetching(max_images=1).chat(user(image_part(at("/flag.png"))), assistant(), user(image())).fixes == {
        "image_evicted"
    }
    assert site.requests == []
