"""The faults of `scripts/benchmark faults`, small. Each scenario checks every answer, and raises on a wrong one."""

import asyncio
import sys

import pytest

from benchmarks import fault_scenarios, load, pictures
from benchmarks.harness import Harness

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def harness(tmp_path, folders, stack):
    return Harness(tmp_path, folders / "qwen", stack)


def test_more_streams_than_a_connection_pool_holds_stay_apart(harness):
    async def scenario():
        await load.slow_streams(await harness.proxy(await harness.engine()), 120, chunks=3, gap=0.05)

    asyncio.run(scenario())


def test_a_burst_of_uploads_is_queued_and_answered(harness):
    async def scenario():
        proxy = await harness.proxy(await harness.engine(), "--max-inflight-mib", 16)
        at_rest = proxy.resident_mib()
        await load.uploads(proxy, pictures.photo((320, 240)) + bytes(3 << 20), 40, cap_mib=1024)
        assert proxy.peak_mib() - at_rest < 100  # the bodies come to 160 MiB

    asyncio.run(scenario())


def test_failing_engines_and_clients_get_a_clear_end_and_leak_nothing(harness):
    async def scenario():
        scenario = await fault_scenarios.Scenario.set_up(harness, 2, client_timeout=0.5, engine_timeout=1)
        await fault_scenarios.engine_killed(scenario)
        await fault_scenarios.engine_frozen(scenario)
        await fault_scenarios.engine_fault("hang", 3, 200, "engine_timeout")(scenario)
        await fault_scenarios.client_trickles_body(scenario)
        await fault_scenarios.client_stalls_in_headers(scenario)
        await fault_scenarios.client_stops_reading(scenario)
        await fault_scenarios.client_vanishes(scenario)
        await scenario.require_no_leak()

    asyncio.run(scenario())


def test_mixed_requests_leave_memory_and_open_files_flat(harness):
    async def scenario():
        proxy = await harness.proxy(await harness.engine(), "--cache-mib", 1)
        await load.mixed(proxy, 200)
        memory, files = proxy.resident_mib(), proxy.open_files()
        await load.mixed(proxy, 600)
        assert proxy.resident_mib() - memory < 4
        assert proxy.open_files() - files <= load.MIXED_AT_ONCE  # idle connections to the engine

    asyncio.run(scenario())
