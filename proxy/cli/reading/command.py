"""One run of `read`, from its arguments to its exit status."""

import argparse
import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import aiohttp
import filelock

from proxy.cli.reading import inputs, overview
from proxy.cli.reading.client import Client, Unavailable
from proxy.cli.reading.journal import STATE
from proxy.cli.reading.progress import Progress
from proxy.cli.reading.reader import Reader
from proxy.cli.terminal import plain
from proxy.core.errors import ConfigError

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=20, sock_read=300)  # The proxy's streams are never silent for that long.
_GO_ON = "Run the same command to go on."


async def read(arguments: argparse.Namespace) -> int:
    found = inputs.find(arguments.inputs, arguments.out, arguments.shard)
    progress, this_task = Progress(found), asyncio.current_task()
    assert this_task
    with suppress(NotImplementedError):  # Kubernetes stops a pod with this signal. Windows has no such handlers.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this_task.cancel)
    try:
        await _read(arguments, found, progress)
    except ConfigError as error:
        raise ConfigError(plain(error).plain) from None
    except (Unavailable, OSError) as error:
        progress.note(f"Stopped early. {str(error).rstrip('.')}. {_GO_ON}", "bold red")
        return 3
    except asyncio.CancelledError:
        progress.note(f"Interrupted. {_GO_ON}", "yellow")
        return 130
    return 1 if progress.verdicts["failed"] else 0


async def _read(arguments: argparse.Namespace, found: inputs.Inputs, progress: Progress) -> None:
    headers = {"content-type": "application/json"}
    if arguments.api_key:
        headers["authorization"] = f"Bearer {arguments.api_key}"
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)  # The proxy would close an idle one later than this.
    async with aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT, connector=connector) as session:
        client = Client(session, arguments.url, arguments.patience, progress.note)
        task = await client.task(arguments.model, arguments.prompt)
        if task.format == "doctags" and not find_spec("docling_core"):
            raise ConfigError(f"{task.model} writes DocTags. To convert them, install the `documents` extra.")
        with _claimed(arguments.out, arguments.shard):
            progress.note(f'Reading with {task.model} and the prompt "{task.prompt}"', "dim")
            try:
                with progress.bar:
                    await Reader(client, task, arguments.out, progress).read(found, arguments.concurrency)
            finally:
                overview.write(arguments.out)
                progress.summarize(arguments.out)


@contextmanager
def _claimed(out: Path, shard: tuple[int, int]) -> Iterator[None]:
    """Keeps a second run from reading the same files. The system frees the lock if this one is killed."""
    try:
        (out / STATE).mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(out / STATE / f"{shard[0]}-of-{shard[1]}.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ConfigError(f"Another `read` is writing to {out}. Wait for it, or give each its own --shard.") from None
    except OSError as error:
        raise ConfigError(f"--out {out}: {error.strerror}") from None
    with lock:
        yield
