"""The responses that engines have stored. Each can be read, cancelled and continued only with the key that made it."""

from dataclasses import replace

from proxy.core.conversation import Conversation, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.engines.base import EngineQuery
from proxy.reply import stored


def not_found() -> ProxyError:
    return ProxyError(ErrorCode.NOT_FOUND, "No engine has stored a response with this id.", "response_id")


async def note_of(response_id: object, query: EngineQuery, owner: str) -> stored.Note:
    """Returns what the proxy noted in the response. For any other key than its owner's, it does not exist."""
    note = await _note(response_id, query)
    if owner and note.owner != owner:
        raise not_found()
    return note


async def require_free(request_id: object, query: EngineQuery, owner: str) -> None:
    """vLLM stores a response under the `request_id` that the client chose, in the place of any that is there."""
    if (await _note(request_id, query)).owner not in ("", owner):
        raise ProxyError(ErrorCode.INVALID_REQUEST, "This request_id is in use. Choose another.", "request_id")


async def continuing(request: Conversation, query: EngineQuery, owner: str) -> Conversation:
    """Returns the request with the scale of the conversation that it continues."""
    note = await note_of(request.native["previous_response_id"], query, owner)
    return replace(request, stored_scale=note.stored_scale)


async def _note(response_id: object, query: EngineQuery) -> stored.Note:
    if not (isinstance(response_id, str) and stored.RESPONSE_ID.fullmatch(response_id)):
        return stored.Note()
    status, response = await query(f"{Route.RESPONSES}/{response_id}")
    if status >= 500:
        raise ProxyError(ErrorCode.ENGINE_ERROR, f"The engine answers {status} when asked for the stored response.")
    return stored.note_in(response)
