"""The server's end of a client's socket."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALLED = "client_stalled"  # set in a request's state when its connection is dropped
_LOOKS_PER_TIMEOUT = 4


class Connection(HttpToolsProtocol):
    """Drops a client that stalls for `--client-timeout` in its headers, or with a reply left unread.

    uvicorn waits for the first without end, and closes a socket only once all has been written to it.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._drains = 0
        self._watch(None, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def _watch(self, before: object, looks: int) -> None:
        unread = self.transport.get_write_buffer_size()
        answering = self.cycle is not None and not self.cycle.response_complete
        resting = self.timeout_keep_alive_task is not None
        stall = (self.cycle, self._drains, unread) if unread or not (answering or resting) else None
        looks = looks + 1 if stall and stall == before else 0
        if looks == _LOOKS_PER_TIMEOUT:
            if answering:
                self.cycle.scope["state"][STALLED] = True
            self.transport.abort()
        else:
            patience = self.app_state["service"].router.settings.client_timeout
            self._next_look = self.loop.call_later(patience / _LOOKS_PER_TIMEOUT, self._watch, stall, looks)
