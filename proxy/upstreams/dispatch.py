"""Takes a request to a replica that is fit for it, moves on from one that fails, and keeps score of their health."""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from proxy.core.errors import ErrorCode, ProxyError
from proxy.engines.failures import EngineError
from proxy.upstreams.client import Unreachable
from proxy.upstreams.forwarding import Reply, RequestContext
from proxy.upstreams.spool import HeldRequest
from proxy.upstreams.upstream import Upstream

T = TypeVar("T")
_ENGINE_FAULTS = (ErrorCode.ENGINE_ERROR, ErrorCode.ENGINE_UNAVAILABLE, ErrorCode.ENGINE_TIMEOUT)


class _Ejected(ProxyError):
    """The replica was ejected while the request was being prepared for it."""

    def __init__(self) -> None:
        super().__init__(ErrorCode.ENGINE_UNAVAILABLE, "The engine is failing its requests.")


async def on_a_replica(
    context: RequestContext, work: Callable[[Upstream], Awaitable[T]], key: bytes | None = None
) -> T:
    """Moves on to the next replica only if this one is known to have generated nothing.

    A request counts against one replica at most. If it fails on a second too, the fault may well be its own.
    """
    replicas, has_counted = context.pool.by_preference(key), False
    while True:
        upstream = replicas.pop(0)
        context.record.upstream = upstream.client.root
        upstream.acquire()
        try:
            result = await work(upstream)
        except BaseException as error:
            upstream.release()
            if isinstance(error, Unreachable):
                upstream.mark_down(error.message)
            elif _is_engines_fault(error) and not has_counted:
                has_counted = True
                upstream.health.failed(may_eject=context.pool.has_usable_besides(upstream))
            if not _may_try(replicas, error):
                raise
        else:
            context.scope.callback(upstream.release)
            return result


async def send(
    context: RequestContext,
    upstream: Upstream,
    held: HeldRequest[Any],
    prepared: Callable[[], Awaitable[T]],
    forward: Callable[[T, Callable[[], None] | None], Awaitable[Reply]],
) -> Reply:
    """Sends once the replica is fit to take the request, and sets the request aside while the engine works.

    What `prepared` gives is never put in a variable here, since that would keep it in memory.
    """
    await prepared()
    await _require_admission(context, upstream)  # A burst can wait here, so the backlog is looked at only afterwards.
    if held.size and upstream.backlog.is_full:
        await upstream.backlog.wait_for_room(held.set_aside)
        await prepared()  # It may have been spooled meanwhile.
        await _require_admission(context, upstream)
    if held.size:
        with ExitStack() as sending:
            sending.enter_context(upstream.backlog.counting(held.size))

            def on_delivered() -> None:
                sending.close()
                held.set_aside()

            reply = await forward(await prepared(), on_delivered)
    else:
        reply = await forward(await prepared(), None)
    if reply.status >= 500:
        upstream.health.failed(may_eject=context.pool.has_usable_besides(upstream))
    elif reply.status < 400:
        upstream.health.succeeded()
    return reply


async def _require_admission(context: RequestContext, upstream: Upstream) -> None:
    if context.pool.has_usable_besides(upstream) and not await upstream.health.admits():
        raise _Ejected


def _is_engines_fault(error: BaseException) -> bool:
    if isinstance(error, _Ejected) or (isinstance(error, EngineError) and error.is_busy):
        return False
    return isinstance(error, ProxyError) and error.code in _ENGINE_FAULTS


def _may_try(others: list[Upstream], error: BaseException) -> bool:
    """Whether the request goes to the next of the `others` after this error."""
    if not others or not isinstance(error, ProxyError):
        return False
    # Only the engine that made a response has stored it.
    is_unknown_response = error.code is ErrorCode.NOT_FOUND and error.param == "response_id"
    if is_unknown_response or isinstance(error, Unreachable | _Ejected):
        return True
    return isinstance(error, EngineError) and error.generated_nothing and any(other.is_usable for other in others)
