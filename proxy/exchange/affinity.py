"""The key that keeps a conversation on one replica, whose prefix cache then holds its earlier turns."""

from blake3 import blake3

from proxy.core.conversation import Batch, Conversation, Source, Text, UninspectedMedia, Visual
from proxy.core.inline_files import InlineFile

_ENDING = 256  # Files are told apart by their length and this many of their last bytes, which spares reading them.


def key_of(request: Conversation | Batch) -> bytes | None:
    """A digest of the client's `prompt_cache_key`, or else of the messages up to the user's first.

    It is None for a request that no later one continues.
    """
    if isinstance(request, Batch):
        return None
    if given := request.fields.get("prompt_cache_key") or request.native.get("prompt_cache_key"):
        return blake3(str(given).encode()).digest()
    digest = blake3()
    for message in request.messages:
        for part in message.parts:
            if isinstance(part, Text):
                digest.update(part.text.encode())
            elif isinstance(part, Visual | UninspectedMedia):
                for source in part.sources if isinstance(part, Visual) else [part.url]:
                    digest.update(_fingerprint(source))
        if message.role == "user":
            return digest.digest()
    return None


def _fingerprint(source: Source) -> bytes:
    ending = source.files[-1][-_ENDING:] if isinstance(source, InlineFile) else source[-_ENDING:].encode()
    return b"%d:%s" % (len(source), ending)
