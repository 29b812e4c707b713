import asyncio
import threading
from contextlib import closing

import pytest

from proxy.core.conversation import Size
from proxy.core.errors import ProxyError
from proxy.media import interruption, video
from proxy.media.workers import ClientWorkers, MediaWorkers
from tests.support import files


@pytest.fixture
def shared():
    with closing(MediaWorkers(4096, 100, lambda _: None)) as opened:
        yield opened


@pytest.fixture
def workers(shared):
    return ClientWorkers(shared, "one", 1024)


@pytest.fixture
def others(shared):
    return ClientWorkers(shared, "other", 1024)


def run(scenario):
    return asyncio.run(asyncio.wait_for(scenario, 20))


def test_videos_hold_up_no_image_and_stop_when_their_clients_leave(workers):
    clip, started, stopped = files.video(1), [], threading.Semaphore(0)

    def endless():
        started.append(True)
        try:
            for _ in range(100_000):
                video.jpegs(clip, [0], Size(8, 8), 1)
        finally:
            stopped.release()

    async def scenario():
        videos = [asyncio.ensure_future(workers.run_video(number, endless, len)) for number in range(3)]
        await asyncio.sleep(0.05)
        assert await workers.run_picture("image", lambda: b"jpeg", len, 100) == b"jpeg"
        for each in videos:
            each.cancel()
        for _ in started:
            assert await asyncio.to_thread(stopped.acquire, timeout=10)
        assert await workers.run_video(0, lambda: b"not remembered as broken", len)

    run(scenario())
    assert len(started) <= 2


def test_a_job_goes_on_while_another_request_waits_for_it(workers):
    release = threading.Event()

    def job():
        release.wait(10)
        interruption.check()
        return b"done"

    async def scenario():
        leaves, stays = (asyncio.ensure_future(workers.run_video("same", job, len)) for _ in range(2))
        await asyncio.sleep(0.01)
        leaves.cancel()
        await asyncio.sleep(0.01)
        release.set()
        return await stays

    assert run(scenario()) == b"done"


def test_a_video_has_a_deadline(workers, monkeypatch):
    monkeypatch.setattr(interruption, "VIDEO_SECONDS", 0.01)
    clip = files.video(1)
    with pytest.raises(ProxyError, match="to convert"):
        run(workers.run_video("long", lambda: [video.jpegs(clip, [0], Size(8, 8), 1) for _ in range(10_000)], len))


def test_two_pdfs_are_read_at_once_and_the_rest_wait_their_turn(workers):
    both = threading.Barrier(2, timeout=10)

    def job(reader):
        both.wait()
        return reader

    async def scenario():
        return await asyncio.gather(*(workers.run_pdf(n, job, None) for n in range(12)))

    assert len(set(run(scenario()))) == 2


@pytest.mark.parametrize(
    "ask",
    [
        lambda workers, key, work: workers.run_probe(work),
        lambda workers, key, work: workers.run_picture(key, work, None),
        lambda workers, key, work: workers.run_picture(key, work, None, 100 if workers.client == "one" else 24),
        lambda workers, key, work: workers.run_pdf(key, lambda _: work(), None),
        lambda workers, key, work: workers.run_video(key, work, None),
    ],
    ids=["headers", "threads", "pixels", "pdf", "video"],
)
def test_a_client_is_served_while_all_of_anothers_jobs_hang(workers, others, ask):
    release = threading.Event()

    async def scenario():
        hanging = [asyncio.ensure_future(ask(workers, key, lambda: release.wait(30))) for key in range(20)]
        await asyncio.sleep(0.01)
        try:
            # The first client has queued this key too.
            assert await ask(others, 19, lambda: "served") == "served"
            assert not any(each.done() for each in hanging)
        finally:
            release.set()
        assert all(await asyncio.gather(*hanging))

    run(scenario())


def test_a_cache_that_thrashes_is_reported_once(workers, caplog):
    async def scenario():
        for key in [*range(20)] * 10:
            await workers.run_picture(key, lambda: b"", len)

    run(scenario())
    assert caplog.text.count("Raise --cache-mib") == 1
