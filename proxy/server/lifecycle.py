"""What happens to a running proxy apart from requests: it is sampled, its files change, or it is told to end."""

import asyncio
import logging
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import FrameType

from proxy.capture.folder import Folder
from proxy.capture.recorder import Recorder
from proxy.core.memory import MIB
from proxy.exchange.service import Service
from proxy.observe import Observer
from proxy.settings import guards
from proxy.settings.schema import NEED_A_RESTART, Settings
from proxy.settings.sources import Sources

log = logging.getLogger(__name__)
POLL_SECONDS = 1.0
_LAST_WORDS_STEPS, _STEP_SECONDS = 100, 0.01
_LAST_CAPTURES_SECONDS = 5.0
# Captures get this share of --max-inflight-mib on top of it. Inside it, a slow disk would make requests wait.
_CAPTURES_SHARE = 1 / 8


async def reload_on_change(service: Service, sources: Sources) -> None:
    started_with = service.router.settings
    applied = seen = await asyncio.to_thread(sources.fingerprint, started_with)
    reported = None
    while True:
        await asyncio.sleep(POLL_SECONDS)
        before, seen = seen, await asyncio.to_thread(sources.fingerprint, service.router.settings)
        if seen == applied or seen != before:  # a file that is still being written must not be applied
            continue
        try:
            settings = await asyncio.to_thread(sources.load)
            guards.require(guards.in_force(service.router.settings), settings)
            await asyncio.to_thread(guards.share, settings)
        except Exception as error:  # The watch goes on whatever the fault, since a missing file may yet appear.
            if reported != (seen, str(error)):
                reported = (seen, str(error))
                log.error("The configuration is not reloaded, and the old one stays in force. %s", error)
            continue
        applied = seen
        if stale := [name for name in NEED_A_RESTART if getattr(settings, name) != getattr(started_with, name)]:
            log.warning("A change of %s takes a restart.", ", ".join(stale))
        await service.reconfigure(settings)
        log.info("The configuration is reloaded.")


@asynccontextmanager
async def capturing(service: Service, settings: Settings) -> AsyncIterator[None]:
    if not settings.capture:
        yield
        return
    folder = Folder(settings.capture, settings.capture_mib, settings.capture_hours)
    service.recorder = recorder = Recorder(folder, int(settings.max_inflight_mib * MIB * _CAPTURES_SHARE))
    log.info("Capture:  to %s, up to %d MiB and %g hours", folder.path, settings.capture_mib, settings.capture_hours)
    recorder.start()
    try:
        yield
    finally:
        await asyncio.to_thread(recorder.close, _LAST_CAPTURES_SECONDS)


async def sample_status(service: Service, observer: Observer) -> None:
    """Any worker may be the one that is asked for the metrics, so each keeps its own share of them fresh."""
    while True:
        observer.sample(service.status())
        await asyncio.sleep(POLL_SECONDS)


def drain_on_sigterm(service: Service) -> None:
    """Turns unready at once, and only later lets uvicorn stop listening: load balancers are slow to notice."""
    shut_down = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread() or not callable(shut_down):
        return
    loop = asyncio.get_running_loop()

    def drain(number: int, _: FrameType | None) -> None:
        service.draining = True
        loop.call_soon_threadsafe(loop.call_later, service.router.settings.shutdown_delay, shut_down, number, None)

    signal.signal(signal.SIGTERM, drain)


async def wait_for_last_words(observer: Observer) -> None:
    """uvicorn has cancelled the requests that outlasted the grace. They get a moment to tell their clients so."""
    for _ in range(_LAST_WORDS_STEPS):
        if not observer.open_requests:
            return
        await asyncio.sleep(_STEP_SECONDS)
