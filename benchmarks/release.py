"""The first release of the proxy, taken from git's history, which the speed targets compare today's code with."""

import io
import subprocess
import sys
import tarfile

from benchmarks.harness import Harness
from benchmarks.server import ROOT, Server

COMMIT = "8544f48"
NAME = f"Release {COMMIT}"


async def start(harness: Harness, engine: Server, *flags: object) -> Server | None:
    """Starts it on today's libraries, so that only the proxy's code differs. Returns None if the history lacks it."""
    folder = harness.folder / "release"
    if not folder.exists():
        archive = _archive()
        if archive is None:
            print(f"Skipping {COMMIT}: it is not in this checkout's history. Use a full git clone.", file=sys.stderr)
            return None
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    # Without PYTHONSAFEPATH, the package in the working directory would come first.
    return await harness.proxy(engine, *flags, PYTHONPATH=str(folder), PYTHONSAFEPATH="1")


def _archive() -> bytes | None:
    try:
        command = ["git", "archive", COMMIT, "proxy", "configs"]
        return subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
