"""`/v1/models`: the configured names and aliases, and all that `--upstream` lists."""

from collections.abc import Mapping

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.upstreams.router import Router


async def merged(router: Router, headers: Mapping[str, str]) -> Json:
    cards = []
    for name, pool in router.named.items():
        known = next((replica.card for replica in pool.replicas if replica.card), {})
        cards.append({"created": 0, "owned_by": "vlm-proxy", **known, "id": name, "object": "model"})
    if router.fallback:
        try:
            cards += [
                card for card in await router.fallback.replicas[0].list_cards(headers) if card["id"] not in router.named
            ]
        except ProxyError as error:
            if not cards or error.code is not ErrorCode.ENGINE_UNAVAILABLE:
                raise
    return {"object": "list", "data": cards}
