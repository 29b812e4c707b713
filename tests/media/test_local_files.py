"""--allow-media-path. Every file here, inside the allowed folder or outside it, is the test's own."""

import os
import threading

import pytest

from proxy.core.errors import ProxyError
from proxy.media import local_files
from tests.support import files
from tests.support.requests import assistant, data_url, image_part, outline, urls_in, user

PNG = files.noise("PNG")


@pytest.fixture
def folder(tmp_path):
    for name in ("open/sub/a b.png", "open/a.png", "open-too/a.png", "closed/a.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(PNG)
    return tmp_path / "open"


@pytest.fixture
def reading(sanitizer_for, folder):
    return sanitizer_for(allow_media_path=[folder], max_image_mib=1, max_body_mib=1)


def test_a_file_in_the_folder_is_sent_inline(reading, folder):
    (folder / "link.png").symlink_to(folder / "a.png")
    for url in (
        f"file://{folder}/sub/a%20b.png",
        f"FILE://localhost{folder}/a.png?v=2",
        f"file:{folder}/sub/../a.png",
        f"file://{folder}/link.png",
        f"{folder}/sub/a b.png",
    ):
        assert reading.chat(user(image_part(url))).fixes == {"media_fetched"}, url
        assert urls_in(reading.last) == [data_url(PNG)]


def test_the_folder_itself_may_be_a_link(sanitizer_for, folder, tmp_path):
    (tmp_path / "alias").symlink_to(folder)
    sanitizer = sanitizer_for(allow_media_path=[tmp_path / "alias"])
    assert sanitizer.chat(user(image_part(f"{tmp_path}/alias/a.png"), image_part(f"{folder}/a.png"))).accepted


def test_nothing_outside_is_read_and_the_error_does_not_tell_what_is_there(reading, folder, tmp_path):
    (folder / "out").symlink_to(tmp_path / "closed")
    (tmp_path / "closed/in.png").symlink_to(folder / "a.png")
    for name in ("a.png", "missing.png"):
        (folder / f"to-{name}").symlink_to(tmp_path / "closed" / name)
    ways = ("../closed/", "%2e%2e/closed/", "..%2fclosed%2F", "sub/../../closed/", "../open-too/", "out/", "to-")
    urls = [f"file://{folder}/{way}{name}" for way in ways for name in ("a.png", "missing.png")]
    urls += [f"{tmp_path}/closed/{name}" for name in ("a.png", "missing.png", "in.png", "a.png/b", "")]
    outcomes = [reading.chat(user(image_part(url))) for url in urls]
    ((refusal, message),) = {(outcome.refusal, outcome.message) for outcome in outcomes}
    assert (refusal[1], "--allow-media-path" in message) == ("media_url_refused", True)


def test_a_link_that_appears_after_the_check_is_not_followed(folder, tmp_path, monkeypatch):
    located = local_files._located

    def locate_then_swap(*arguments):
        found = located(*arguments)
        (folder / "sub").rename(folder / "moved")
        (folder / "sub").symlink_to(tmp_path / "closed")
        return found

    monkeypatch.setattr(local_files, "_located", locate_then_swap)
    with pytest.raises(ProxyError, match="could not be read"):
        local_files.read(f"{folder}/sub/a.png", [folder], len(PNG))


def test_each_failure_in_the_folder_names_its_cause(reading, folder):
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to(folder / "loop")
    (folder / "big.png").write_bytes(PNG + bytes(1 << 20))
    for name, words in [
        ("missing.png", "no such file"),
        ("%252e%252e/closed/a.png", "no such file"),
        ("pipe", "not a regular file"),
        ("sub", "not a regular file"),
        ("loop/a.png", "symbolic links"),
        ("a.png%00", "cannot be followed"),
        ("big.png", "--max-image-mib"),
    ]:
        assert words in reading.chat(user(image_part(f"file://{folder}/{name}"))).message, name
    assert "no host" in reading.chat(user(image_part(f"file://elsewhere{folder}/a.png"))).message


def test_a_file_that_grows_is_not_sent_in_part(folder):
    with pytest.raises(ProxyError, match="changed"):
        local_files.read(f"{folder}/a.png", [folder], len(PNG) - 1)


def test_files_share_the_body_limit_and_the_oldest_give_way(reading, folder):
    (folder / "half.png").write_bytes(PNG.ljust(600_000, b"\0"))
    part = image_part(f"{folder}/half.png")
    assert reading.chat(user(part, part)).refusal[:2] == (413, "body_too_large")
    assert reading.chat(user(part), assistant(), user(part)).accepted
    assert ["@" in outline(message) for message in reading.last["messages"][::2]] == [False, True]


def test_the_disk_is_not_touched_on_the_event_loop(reading, folder, monkeypatch):
    located, threads = local_files._located, set()
    monkeypatch.setattr(local_files, "_located", lambda *given: threads.add(threading.get_ident()) or located(*given))
    assert reading.chat(user(image_part(f"{folder}/a.png"))).accepted
    assert threads
    assert threading.get_ident() not in threads
