"""The attempts of one request, with what they mean for the replicas' load and health."""

from collections.abc import Iterator
from contextlib import contextmanager

from proxy.core.errors import ErrorCode, ProxyError
from proxy.discovery.limits import Limits
from proxy.engines.failures import EngineError
from proxy.exchange import retry
from proxy.exchange.context import RequestContext
from proxy.exchange.retry import Attempt, Failure, Verdict
from proxy.observe.record import Retry
from proxy.upstreams.client import ConnectionBroke, Response, Unreachable, Upload
from proxy.upstreams.upstream import Upstream


class Attempts:
    """Holds the current attempt's replica and response until the next attempt, or the end of the request."""

    def __init__(self, context: RequestContext, key: bytes | None = None) -> None:
        """`key` stands for the conversation, and chooses the replica."""
        self.current = Attempt()
        self.history: list[Failure] = []
        self.calls = 0
        self._context = context
        self._replicas = context.pool.by_preference(key)
        self._key, self._fingerprint = key, 0
        self._replica: Upstream | None = None
        self._response: Response | None = None
        self._was_sent = False
        context.scope.callback(self.end)

    def begin(self) -> Upstream:
        """Returns the replica for the current attempt."""
        self.end()
        self._replica, self._was_sent = self._replicas[self.current.replica], False
        self._replica.acquire()
        self._context.record.upstream = self._replica.client.root
        return self._replica

    async def send(self, method: str, path: str, upload: Upload) -> Response:
        assert self._replica
        context = self._context
        context.record.note_forwarded()
        self._was_sent, self.calls, self._fingerprint = True, self.calls + 1, upload.fingerprint
        patience, new_connection = context.pool.settings.engine_timeout, self.current.new_connection
        self._response = await self._replica.client.open(
            method, path, context.headers, upload, patience, new_connection
        )
        return self._response

    def end(self) -> None:
        if self._response:
            self._response.close()
        if self._replica:
            self._replica.release()
        self._response = self._replica = None

    def try_again(
        self,
        cause: ProxyError | Verdict,
        stricter: Limits | None = None,
        fallback: Limits | None = None,
        is_page: bool = False,
    ) -> bool:
        """Notes that the current attempt has failed. Returns whether the policy has another, which becomes current."""
        was_sent = self._was_sent and not isinstance(cause, Unreachable)
        failure = Failure(self.current, cause, was_sent, stricter, fallback)
        attempt = retry.next_attempt([*self.history, failure], self._replicas, is_page)
        if isinstance(cause, ProxyError):
            self._note_error(cause.without_frames())
        if attempt:
            name = cause.code.value if isinstance(cause, ProxyError) else cause.name.lower()
            self._context.record.retries.append(Retry(name, self._replicas[self.current.replica].client.root))
            self.history.append(failure)
            self.current = attempt
        return attempt is not None

    @contextmanager
    def next(self) -> Iterator[Upstream]:
        """Runs one attempt. An error that is not final is swallowed, so that the caller's loop goes round again."""
        try:
            yield self.begin()
        except ProxyError as error:
            if not self.try_again(error):
                raise

    def succeeded(self, is_still_open: bool) -> None:
        """A server error counts against a replica only now that another has shown the request to be a good one."""
        if is_still_open:
            self._context.scope.callback(self._note_ending)
        else:
            self._note_ending()
        for failure in self.history:
            is_fault = failure.is_server_error and isinstance(failure.cause, EngineError) and not failure.cause.is_busy
            if is_fault and failure.attempt.replica != self.current.replica:
                self.blame(failure.attempt)

    def blame(self, attempt: Attempt) -> None:
        replica = self._replicas[attempt.replica]
        replica.health.failed(self._key or self._fingerprint, may_eject=self._context.pool.has_usable_besides(replica))

    def _note_ending(self) -> None:
        if self._response and self._response.failure:
            self._note_error(self._response.failure)
        else:
            self._replicas[self.current.replica].health.succeeded()

    def _note_error(self, error: ProxyError) -> None:
        if isinstance(error, Unreachable) and error.is_down:
            self._replicas[self.current.replica].mark_down(error.message)
        elif (isinstance(error, ConnectionBroke) and not error.was_idle) or error.code is ErrorCode.ENGINE_TIMEOUT:
            self.blame(self.current)
