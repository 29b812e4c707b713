"""Which text a served model or its engine would read as a vision or turn token."""

import re
from collections.abc import Awaitable, Callable, Iterable

from proxy.engines import Dialect
from proxy.models import profile
from proxy.models.files import ModelFiles
from proxy.models.profile import Profile
from proxy.upstreams.snapshot import Stop

Encode = Callable[[str], Awaitable[list[int] | None]]

_TOKEN = re.compile(r"<[^<>\s{]+>|\[[A-Z_]+\]")
_VISION_NAME = re.compile(r"image|img|vision|video|media|patch|row_\d", re.IGNORECASE)
_TURN_NAME = re.compile(r"im_|turn|eot|header|user|assistant|system|end_of", re.IGNORECASE)
_GROUNDING_NAME = re.compile(r"box|ref|quad|det|point|grounding", re.IGNORECASE)


async def patterns(
    encode: Encode, files: ModelFiles, family: Profile, dialect: Dialect, stops: Iterable[Stop]
) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For all such tokens, and for the vision tokens alone."""
    vision = list(dialect.markers)
    turns = [
        *family.turns.stops,
        *family.turns.tokens,
        *(stop.text for stop in stops),
        files.named_tokens.get("bos_token", ""),
    ]
    if family.is_generic:  # go by its template, by its added tokens' names, and by the known tokens that it has
        added = [token for token in files.added_tokens if not _GROUNDING_NAME.search(token)]
        others = profile.profiles().values()
        vision += [*_placeholder_tokens(family), *filter(_VISION_NAME.search, added)]
        vision += await _single(encode, (token for other in others for token in _placeholder_tokens(other)))
        turns += filter(_TURN_NAME.search, added)
        turns += await _single(
            encode, (token for other in others for token in (*other.turns.stops, *other.turns.tokens))
        )
    own = [pattern.pattern for pattern in family.vision_tokens]
    return _either(own, vision + turns), _either(own, vision)


async def vision_ids(encode: Encode, family: Profile) -> frozenset[int]:
    return frozenset((await _single(encode, _placeholder_tokens(family))).values())


def _placeholder_tokens(family: Profile) -> list[str]:
    return _TOKEN.findall(f"{family.placeholder or ''}{family.pad or ''}")


async def _single(encode: Encode, tokens: Iterable[str]) -> dict[str, int]:
    encoded = {token: await encode(token) or [] for token in sorted(set(tokens))}
    return {token: ids[0] for token, ids in encoded.items() if len(ids) == 1}


def _either(expressions: list[str], literals: list[str]) -> re.Pattern[str]:
    escaped = [re.escape(token) for token in sorted(set(literals), key=lambda t: (-len(t), t)) if len(token) > 1]
    return re.compile("|".join(expressions + escaped) or "(?!)")
