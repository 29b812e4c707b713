import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.capture.folder import Folder
from proxy.core.memory import MIB

SIZE = MIB // 8


def add(folder, request_id, owner="one", size=SIZE):
    folder.add(request_id, owner, [bytes(size)], size)


def test_workers_that_share_the_folder_share_its_limit(tmp_path):
    def work(worker):
        folder = Folder(tmp_path, 1, 1)
        for number in range(30):
            add(folder, f"{worker}-{number}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert 5 <= len(list(tmp_path.iterdir())) <= 8 + 2  # Each of the others may have been writing one.


def test_a_key_that_floods_the_folder_pushes_out_only_its_own_oldest(tmp_path):
    folder = Folder(tmp_path, 1, 1)
    add(folder, "rare", "quiet")
    for number in range(20):
        add(folder, str(number))
        time.sleep(0.005)  # A file's time is coarse.
    assert folder.find("rare")
    assert [number for number in range(20) if folder.find(str(number))] == list(range(13, 20))


def test_old_captures_go_and_other_files_stay(tmp_path):
    folder = Folder(tmp_path, 1, 1)
    add(folder, "old")
    (tmp_path / "notes.json").write_bytes(bytes(2 * MIB))
    for path in tmp_path.iterdir():
        os.utime(path, (0, time.time() - 3700))
    add(folder, "new")
    assert (len(folder.find("old")), len(folder.find("new")), (tmp_path / "notes.json").exists()) == (0, 1, True)


def test_a_request_over_the_limit_is_refused_before_anything_is_deleted(tmp_path):
    folder = Folder(tmp_path, 1, 1)
    add(folder, "small")
    with pytest.raises(OSError, match="--capture-mib"):
        add(folder, "large", size=2 * MIB)
    assert folder.find("small")


def test_a_write_that_fails_leaves_no_file(tmp_path):
    def pieces():
        yield b"{"
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        Folder(tmp_path, 1, 1).add("id", "one", pieces(), 10)
    assert not list(tmp_path.iterdir())
