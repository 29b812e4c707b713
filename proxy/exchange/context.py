"""What goes into an exchange beside the body, and what comes out of it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

from proxy.core.conversation import Route
from proxy.core.memory import Reservation
from proxy.media.services import MediaServices
from proxy.observe.record import Record
from proxy.sanitize.engine_call import CallSummary
from proxy.upstreams.router import Pool


@dataclass(frozen=True)
class RequestContext:
    """One client's request, apart from its content."""

    pool: Pool
    media: MediaServices
    headers: Mapping[str, str]  # These are for the engine.
    reservation: Reservation
    scope: AsyncExitStack  # It ends when the reply has been sent, or the client has left.
    record: Record
    owner: str = ""  # If the proxy has keys, this stands for the client's in the responses that engines store.

    @asynccontextmanager
    async def for_child(self, name: str) -> AsyncIterator["RequestContext"]:
        """A child has its own id, since engines take that for the call's name. Its parent has reserved its memory."""
        record = Record(self.record.route, f"{self.record.request_id}-{name}")
        headers = {**self.headers, "x-request-id": record.request_id}
        reservation = Reservation.unlimited(self.reservation.client)
        async with AsyncExitStack() as scope:
            yield replace(self, headers=headers, reservation=reservation, scope=scope, record=record)


@dataclass
class Reply:
    """What is to be sent to the client. It is a stream if it has a `rest`."""

    content: bytes  # This is all of it, or the opening of a stream.
    rest: AsyncIterator[bytes] | None = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)  # These are the engine's.
    route: Route | None = None  # It is in this route's format. None means that it is passed on unread.
    prompt_tokens: int = 0  # The proxy expects this many.
    call: CallSummary | None = None  # It answers this call.

    async def pieces(self) -> AsyncIterator[bytes]:
        yield self.content
        if self.rest is not None:
            async for piece in self.rest:
                yield piece
