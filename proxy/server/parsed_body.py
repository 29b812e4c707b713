"""What a client sent, parsed: without its files where that gives the same result, and otherwise whole."""

from contextlib import suppress
from typing import Any

from proxy.core.conversation import Batch, Conversation
from proxy.core.errors import ProxyError
from proxy.core.fixes import Fix
from proxy.formats import Format, json_body
from proxy.server.extraction import Body


class ParsedBody:
    """A body as a JSON value, or the reason why it is none."""

    def __init__(self, received: Body, max_depth: int) -> None:
        self.body = received
        self.value: Any = None
        self._max_depth = max_depth
        self._parse()
        if self.unreadable:  # the message gives a position
            self.reparse_full()

    def reparse_full(self) -> None:
        """Afterwards `body.json` and `value` hold no sentinels."""
        if self.body.extracted:
            self.body.restore()
            self._parse()

    def conversation(self, wire: Format, max_media_parts: int) -> Conversation | Batch:
        def read() -> Conversation | Batch:
            if self.unreadable:
                raise self.unreadable
            return wire.read(self.value, max_media_parts, [*self._fixes])

        if self.body.extracted:
            with suppress(ProxyError):  # a refusal, too, must rest on what the client sent
                request = read()
                if isinstance(request, Conversation) and (complete := self.body.attach_media(request)):
                    return complete
            self.reparse_full()
        return read()

    def discard(self) -> None:
        """Lets go of all that the client sent."""
        self.body, self.value = Body(), None

    def _parse(self) -> None:
        self.value = None
        self.unreadable: ProxyError | None = None  # kept for later, since a route that is passed on need not be JSON
        self._fixes: list[Fix] = []
        try:
            self.value = json_body.parse(self.body.json, self._max_depth, self._fixes)
        except ProxyError as error:
            self.unreadable = error.without_frames()
