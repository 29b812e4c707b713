"""The faults of `scripts/benchmark faults`, small. Each scenario checks every answer, and raises on a wrong one."""

import asyncio
import sys

import pytest

from benchmarks import crowds, mishaps, pictures
from benchmarks.rig import Rig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def rig(tmp_path, folders, stack):
    return Rig(tmp_path, folders / "qwen", stack)


def test_more_streams_than_a_connection_pool_holds_stay_apart(rig):
    async def scenario():
        await crowds.slow_streams(await rig.proxy(await rig.engine()), 120, chunks=3, gap=0.05)

    asyncio.run(scenario())


def test_a_burst_of_uploads_is_answered_or_told_to_retry(rig):
    async def scenario():
        proxy = await rig.proxy(await rig.engine(), "--max-inflight-mib", 16)
        at_rest = proxy.resident_mib()
        await crowds.uploads(proxy, pictures.photo((320, 240)) + bytes(3 << 20), 40, cap_mib=1024)
        assert proxy.peak_mib() - at_rest < 100  # the bodies come to 160 MiB

    asyncio.run(scenario())


def test_failing_engines_and_clients_get_a_clear_end_and_leak_nothing(rig):
    async def scenario():
        scene = await mishaps.Scene.set_up(rig, 2, client_timeout=0.5, engine_timeout=1)
        await mishaps.engine_killed(scene)
        await mishaps.engine_frozen(scene)
        await mishaps.engine_fault("hang", 3, 200, "engine_timeout")(scene)
        await mishaps.client_trickles_body(scene)
        await mishaps.client_stalls_in_headers(scene)
        await mishaps.client_stops_reading(scene)
        await mishaps.client_vanishes(scene)
        await scene.require_no_leak()

    asyncio.run(scenario())


def test_mixed_requests_leave_memory_and_open_files_flat(rig):
    async def scenario():
        proxy = await rig.proxy(await rig.engine(), "--cache-mib", 1)
        await crowds.mixed(proxy, 200)
        memory, files = proxy.resident_mib(), proxy.open_files()
        await crowds.mixed(proxy, 600)
        assert proxy.resident_mib() - memory < 4
        assert proxy.open_files() - files <= crowds.MIXED_AT_ONCE  # idle connections to the engine

    asyncio.run(scenario())
