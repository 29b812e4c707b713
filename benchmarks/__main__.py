"""Runs the parts that are named, or all of them, and prints their tables as Markdown."""

import argparse
import os
import platform
import re
import resource
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

import uvloop

from benchmarks import model
from benchmarks.harness import Harness
from benchmarks.parts import (
    cache,
    faults,
    gains,
    gaps,
    growth,
    loops,
    overhead,
    pages,
    pressure,
    quality,
    readability,
    reading,
    resizing,
    slices,
    workers,
)

PARTS = {
    part.__name__.rpartition(".")[2]: part
    for part in (
        *(overhead, resizing, cache, gaps, growth, pages, reading, workers, faults, pressure),
        *(gains, loops, quality, slices, readability),
    )
}


async def run(name: str, folder: Path, model_folder: Path) -> None:
    with ExitStack() as stack:
        async for table in PARTS[name].run(Harness(folder, model_folder, stack)):
            print(table, end="\n\n", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    names = parser.parse_args().parts or list(PARTS)
    unknown = set(names) - PARTS.keys()
    if unknown:
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{os.cpu_count()} x {processor[1] if processor else platform.machine()}, Python {platform.python_version()}\n"
    )
    failed = False
    with tempfile.TemporaryDirectory(prefix="vlm-proxy-benchmark-") as folder:
        model_folder = model.write(Path(folder) / "model")
        for name in names:
            started = time.monotonic()
            try:
                uvloop.run(run(name, Path(folder), model_folder))
            except Exception:  # The other parts' figures are still wanted.
                traceback.print_exc()
                failed = True
            print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return failed


sys.exit(main())
