"""The faults at full size. Each raises if the proxy misbehaves; tests/test_faults.py runs them small."""

from collections.abc import AsyncIterator

from benchmarks import fault_scenarios, load, pictures
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.table import Table

_STREAMS, _UPLOADS, _CAP_MIB, _CLIENTS_PER_FAULT, _MIXED = 1000, 100, 1024, 20, 50_000


async def run(harness: Harness) -> AsyncIterator[Table]:
    engine = await harness.engine()
    proxy = await harness.proxy(engine)
    await load.slow_streams(proxy, _STREAMS, chunks=20, gap=0.5)
    yield Table("Slow streams at once", ["Streams, all intact", "Peak MiB"], [[_STREAMS, proxy.peak_mib()]])
    proxy.kill()

    rows: list[list[str | float]] = []
    for name, flags in [("Passed on whole", ()), ("Resized to 1 MP", ONE_MEGAPIXEL)]:
        proxy = await harness.proxy(engine, *flags)
        await load.uploads(proxy, pictures.photo(), _UPLOADS, _CAP_MIB)
        rows.append([name, proxy.peak_mib()])
        proxy.kill()
    title = f"{_UPLOADS} uploads of 12 MP at once, all answered in {_CAP_MIB} MiB"
    yield Table(title, ["", "Peak MiB"], rows)

    endings = await fault_scenarios.all_of(harness, _CLIENTS_PER_FAULT)
    title = f"Failures, {_CLIENTS_PER_FAULT} at once of each, with nothing leaked"
    yield Table(title, ["", "Ending"], list(endings.items()))

    proxy, rows = await harness.proxy(engine, "--max-image-tokens", 64, "--cache-mib", 8), []
    for fifth in range(1, 6):
        await load.mixed(proxy, _MIXED // 5)
        rows.append([fifth * _MIXED // 5, proxy.resident_mib(), proxy.open_files()])
    yield Table("Mixed requests", ["After", "Resident MiB", "Open files"], rows)
