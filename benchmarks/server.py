"""A server on loopback in a process group of its own, and what Linux says that it uses."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import aiohttp

ROOT = Path(__file__).parents[1]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    """A running server process, with the CPU time, memory and files that its process group uses."""

    def __init__(self, command: Sequence[object], port: int, log: Path, environment: Mapping[str, str]) -> None:
        self.port, self.url, self.log = port, f"http://127.0.0.1:{port}", log
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=ROOT,
                env={**os.environ, **environment},
                process_group=0,
            )

    async def ready(self, path: str, seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while await self.get(path) is None:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.log.stem} is not ready:\n{self.log.read_text()[-3000:]}")
            await asyncio.sleep(0.1)

    async def get(self, path: str) -> str | None:
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", self.url + path, raise_for_status=True) as response:
                return await response.text()
        return None

    def kill(self) -> None:
        if self.process.returncode is None:  # Until it is reaped, its id cannot be another's.
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def cpu_seconds(self) -> float:
        """User and system time, from each process's CPU clock: /proc counts only in steps of 10 ms."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._members())  # as clock_getcpuclockid(3)

    def resident_mib(self) -> float:
        return self._mib("VmRSS")

    def peak_mib(self) -> float:
        return self._mib("VmHWM")

    def reset_peak(self) -> None:
        for pid in self._members():
            Path(f"/proc/{pid}/clear_refs").write_text("5")

    def open_files(self) -> int:
        return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in self._members())

    def _mib(self, name: str) -> float:
        statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in self._members())
        return sum(map(int, re.findall(rf"{name}:\s*(\d+)", statuses))) / 1024

    def _members(self) -> list[int]:
        """The process group, and the children that have left it, as the one that draws PDFs does."""
        members = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(ProcessLookupError, FileNotFoundError):
                _, parent, group, *_ = (entry / "stat").read_text().rpartition(")")[2].split()
                if self.process.pid in (int(parent), int(group)):
                    members.append(int(entry.name))
        return members
