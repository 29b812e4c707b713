"""`--capture`, as the server sees it: following a request, and opening a capture for the key that made it."""

import asyncio
from functools import partial

from proxy.capture import files
from proxy.capture.files import Capture
from proxy.capture.folder import Folder
from proxy.capture.recorder import Draft, Recorder
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import Reservation
from proxy.exchange.body import Body
from proxy.exchange.context import Reply
from proxy.exchange.service import Service
from proxy.server import headers
from proxy.server.endpoint import HttpContext


def follow(recorder: Recorder, http: HttpContext, body: Body) -> None:
    """Has the request captured when it ends, if it turns out to be worth keeping."""
    settings = http.router.settings
    clients = settings.api_key.values() if isinstance(settings.api_key, dict) else settings.api_key
    engines = (pool.settings.upstream_api_key or "" for pool in http.router.pools)
    draft = Draft(http.record, _owner(http), {*clients, *engines, *headers.offered_keys(http.headers)})
    body.is_wanted_at_end = True
    http.watchers.append(partial(recorder.add_reply, draft))
    http.scope.callback(recorder.finish, draft, body.hand_over)


async def show(service: Service, http: HttpContext) -> Reply:
    """Serves `GET /proxy/capture?id=...`."""
    capture = await opened(service, http, http.scope.enter_context(service.limiter.reserve(http.client)))

    def content() -> bytes:
        return files.json_bytes(capture.shown(capture.body()) | {"request": capture.request})

    return Reply(await asyncio.to_thread(content))


async def opened(service: Service, http: HttpContext, reservation: Reservation) -> Capture:
    """Returns the client's newest capture with the id in the query. Another key's is as if it did not exist."""
    if not service.recorder:
        raise ProxyError(ErrorCode.NOT_FOUND, "The proxy keeps no requests. Start it with --capture DIR.", "id")
    if not (request_id := http.request.query_params.get("id", "").strip()):
        raise ProxyError(ErrorCode.INVALID_REQUEST, "Give ?id= the x-request-id of a reply.", "id")
    try:
        capture = await _newest(service.recorder.folder, request_id, _owner(http), reservation)
    except FileNotFoundError:
        capture = None
    except (OSError, ValueError) as error:
        problem = error.strerror if isinstance(error, OSError) else error
        raise ProxyError(ErrorCode.INTERNAL_ERROR, f"The capture cannot be opened: {problem}.") from None
    if capture is None:
        message = (
            "There is no capture with this id for this key. Use the key that the request was sent with. Only requests "
            "that were changed, refused or doubted are kept, for a time, by the copy of the proxy that served them."
        )
        raise ProxyError(ErrorCode.NOT_FOUND, message, "id")
    return capture


async def _newest(folder: Folder, request_id: str, owner: str, reservation: Reservation) -> Capture | None:
    entries = await asyncio.to_thread(folder.find, request_id, owner)
    if not entries or folder.has_expired(newest := entries[-1]):
        return None
    await reservation.add(newest.size)
    return await asyncio.to_thread(lambda: files.read(newest.path.read_bytes()))


def _owner(http: HttpContext) -> str:
    """If the proxy has no keys, the engine may have. So a capture then belongs to whatever key the client offered."""
    offered = [*headers.offered_keys(http.headers), http.headers.get("authorization", "")]
    return http.owner or "offered " + next(filter(None, offered), "")
