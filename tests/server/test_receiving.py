"""Refusals in a process of its own, whose memory is capped below what any of these inputs would take unpacked."""

import gzip
import json
import socket
import sys

import pytest

from tests.support import files
from tests.support.requests import data_url, error_of, image, image_part, user
from tests.support.servers import kilobytes


def body(*parts):
    return json.dumps({"messages": [user(*parts)]}).encode()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_refusals_allocate_no_pixels(command, engine_for, subtests):
    import resource

    proxy = command("--upstream", engine_for().url)
    process = proxy.process
    assert proxy.chat(user(image(), image(65, 65))).status_code == 200
    resource.prlimit(process.pid, resource.RLIMIT_DATA, [(kilobytes(process, "VmData") << 10) + (256 << 20)] * 2)
    before, frame = kilobytes(process, "VmHWM"), image()["image_url"]["url"]

    for name, content, expected in [
        ("400 MP", body(image_part(data_url(files.huge_png(20_000)))), "image_too_large"),
        ("121 MP", body(image_part(data_url(files.huge_png(11_000)))), "image_too_large"),
        ("5,000 frames", body({"type": "video", "video": [frame] * 5000}), "too_many_images"),
        ("5,000 in a URL", body({"video_url": "data:video/jpeg;base64" + ",AAAA" * 5000}), "too_many_images"),
        ("deep", b"[" * 500_000, "invalid_json"),
        ("deep behind a surrogate", rb'["\ud83d",' + b"[" * 500_000, "invalid_json"),
        ("wide", b"[" + b"[]," * 4_000_000 + b"[]]", "invalid_json"),
    ]:
        with subtests.test(name):
            assert error_of(proxy.post(content=content))[:2] == (400, expected)
    assert kilobytes(process, "VmHWM") - before < 64 << 10

    bomb = gzip.compress(bytes(400 << 20), 1)
    assert error_of(proxy.post(content=bomb, headers={"content-encoding": "gzip"}))[:2] == (413, "body_too_large")
    assert proxy.chat(user(image())).status_code == 200


def test_the_body_limit_holds_with_or_without_a_declared_length(start):
    proxy, _ = start(max_body_mib=1)
    large = body("x" * (1 << 20))
    for content in (large, iter([large[:1000], large[1000:]])):
        assert error_of(proxy.post(content=content)) == (413, "body_too_large", None)


def test_a_body_that_does_not_arrive_in_time_is_given_up_on(start):
    proxy, _ = start(client_timeout=0.2)
    with socket.create_connection(("127.0.0.1", int(proxy.url.rpartition(":")[2])), 10) as connection:
        connection.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n{")
        assert connection.recv(12) == b"HTTP/1.1 408"
