"""The server's end of a client's socket."""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALLED = "client_stalled"  # set in a request's state when its connection is dropped
_LOOKS_PER_TIMEOUT = 4
_INVALID = "Invalid HTTP request received."


class Connection(HttpToolsProtocol):
    """Drops a client that stalls for `--client-timeout` in its headers, or with a reply left unread.

    uvicorn waits for the first without end, and closes a socket only once all has been written to it.

    It also ignores offers to upgrade the protocol, which Java's HttpClient and `curl --http2` make. uvicorn's parser
    takes such a request to end with its headers, so the request is parsed again without the offer.
    """

    _head_without_offer: bytes | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._drains = 0
        self._watch(None, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if self._head_without_offer is None:
                    return  # It is a CONNECT, which the application refuses.
                end_of_head = upgrade.args[0]
                data, self._head_without_offer = self._head_without_offer + data[end_of_head:], None
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn sets its own.
            except httptools.HttpParserError:
                self.logger.warning(_INVALID)
                self.send_400_response(_INVALID)
                return

    def on_headers_complete(self) -> None:
        method = self.parser.get_method()
        if not self.parser.should_upgrade() or method == b"CONNECT":
            super().on_headers_complete()
            return
        lines = [b"%s %s HTTP/%s" % (method, self.url, self.parser.get_http_version().encode())]
        lines += [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        self._head_without_offer = b"\r\n".join(lines) + b"\r\n\r\n"

    def on_message_complete(self) -> None:
        if self._head_without_offer is None:
            super().on_message_complete()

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
            timeout = self.app_state["service"].router.settings.client_timeout
            self._next_look = self.loop.call_later(timeout / _LOOKS_PER_TIMEOUT, self._watch, stall, looks)
