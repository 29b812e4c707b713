"""Which text a served model or its engine would read as a control token.

The tokenizer says what is a token, and the template says what the token is for. There are three kinds:

- Media tokens stand for an image, a video or a sound. Text must not hold them.
- Turn tokens open and close a message. Text must not hold them either.
- Tags frame tool calls, tool results and reasoning. Clients type them into prompts and resend them in answers, so
  they count only inside a tool's data.

Every other token is left alone: grounding, document markup, fill-in-the-middle and so on.
"""

import re
from collections.abc import Awaitable, Callable, Iterable

from proxy.core.conversation import Json
from proxy.discovery.model_info import ControlTokens, Stop
from proxy.engines import Dialect
from proxy.engines.prompting import FIRST, SECOND, PlaceholderMode, Render, TemplateBehavior, attempt, locally
from proxy.models import profile
from proxy.models.files import ModelFiles
from proxy.models.profile import Profile
from proxy.models.template import TOKEN

Encode = Callable[[str], Awaitable[list[int] | None]]


def _words(alternatives: str) -> re.Pattern[str]:
    """Matches only whole words of a token's name, so that `ref` is not found in `prefix`."""
    return re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])", re.IGNORECASE)


_VISION_NAME = re.compile(r"image|img|vision|video|media|patch|row_\d", re.IGNORECASE)
_SOUND_NAME = re.compile(r"audio|speech|sound", re.IGNORECASE)
_TURN_NAME = _words(r"im_[a-z]+|turn|eot|eom|role|header_id|(?:endof)?(?:user|assistant|system)|end_of_utterance")
_TAG_NAME = re.compile(r"think|thought|reason|channel|answer|tool", re.IGNORECASE)
_GROUNDING_NAME = _words(r"b?box|ref|quad|det|points?|grounding")
_HELLO: Json = {"role": "user", "content": "Hello"}


async def control_tokens(
    encode: Encode,
    files: ModelFiles,
    family: Profile,
    dialect: Dialect,
    behavior: TemplateBehavior,
    stops: Iterable[Stop],
) -> ControlTokens:
    render = locally(behavior.template)
    around_turns = await _real_tokens(encode, files, await _plain_prompts(render))
    written = around_turns | await _real_tokens(encode, files, behavior.template.source)
    # Some tokenizers list HTML tags such as <img> as ordinary added tokens. Those are text.
    reserved = written | files.special_tokens | {token for token in files.added_tokens if re.search("[|｜]", token)}
    reserved = {token for token in reserved if TOKEN.fullmatch(token) and not _GROUNDING_NAME.search(token)}

    vision = {*dialect.capabilities.markers, *filter(_VISION_NAME.search, reserved)}
    sounds = set(filter(_SOUND_NAME.search, reserved))
    turns = {*family.turns.stops, *family.turns.tokens, *(stop.text for stop in stops)}
    turns.add(files.named_tokens.get("bos_token", ""))
    turns.update(filter(_TURN_NAME.search, reserved))
    turns.update(token for token in around_turns & reserved if not _TAG_NAME.search(token))
    if family.is_generic:  # Its files may be missing, so the tokens of the known families are tried as well.
        others = profile.profiles().values()
        vision.update(_placeholder_tokens(family))
        vision.update(token for token in files.added_tokens if TOKEN.fullmatch(token) and _VISION_NAME.search(token))
        vision.update(await _single(encode, (token for other in others for token in _placeholder_tokens(other))))
        known_turns = (token for other in others for token in (*other.turns.stops, *other.turns.tokens))
        turns.update(token for token in await _single(encode, known_turns) if not _TAG_NAME.search(token))

    from_profile = [pattern.pattern for pattern in family.vision_tokens] + [*dialect.capabilities.marker_patterns]
    everywhere = vision | sounds | turns
    tags = (written & reserved) - everywhere
    template_places_media = behavior.typing is PlaceholderMode.NEVER and bool(behavior.marker)
    return ControlTokens(
        in_text=_any_of(from_profile, everywhere),
        media=_any_of(from_profile, vision | sounds),
        in_tool_data=_any_of(from_profile, everywhere | tags),
        in_past_answer=_any_of(from_profile + await _stray_openers(render, tags), everywhere),
        beside_sound=_any_of(from_profile, everywhere if template_places_media else everywhere - sounds),
    )


async def vision_ids(encode: Encode, family: Profile) -> frozenset[int]:
    return frozenset((await _single(encode, _placeholder_tokens(family))).values())


async def _plain_prompts(render: Render) -> str:
    """Returns what the template writes for a conversation of text alone."""
    turns = [_HELLO, {"role": "assistant", "content": "Hello"}, _HELLO]
    # A system message keeps out the template's default one, which may mention tokens that frame nothing.
    with_system = await attempt(render, [{"role": "system", "content": "Hello"}, *turns])
    return with_system or await attempt(render, turns) or ""


async def _real_tokens(encode: Encode, files: ModelFiles, text: str) -> set[str]:
    """Returns the strings in the text that look like tokens and are single tokens in this vocabulary."""
    candidates = set(TOKEN.findall(text))
    listed = candidates & {*files.added_tokens, *files.special_tokens}
    return listed | set(await _single(encode, candidates - listed))


async def _stray_openers(render: Render, tags: set[str]) -> list[str]:
    """Patterns for a tag in mid-answer that is never closed, where the template would drop all that follows it."""

    async def keeps_the_rest(middle: str) -> bool:
        answer = {"role": "assistant", "content": FIRST + middle + SECOND}
        return SECOND in (await attempt(render, [_HELLO, answer, _HELLO]) or "")

    expressions = []
    for opener in sorted(tags):
        if await keeps_the_rest(opener):
            continue
        for closer in sorted(tags):
            if await keeps_the_rest(opener + closer):
                opens, closes = re.escape(opener), re.escape(closer)
                # The search for the closer ends at the next opener, which keeps it linear.
                expressions.append(rf"{opens}(?<!\A{opens})(?=(?s:(?!{opens}|{closes}).)*+(?!{closes}))")
                break
    return expressions


def _placeholder_tokens(family: Profile) -> list[str]:
    return TOKEN.findall(f"{family.placeholder or ''}{family.pad or ''}")


async def _single(encode: Encode, tokens: Iterable[str]) -> dict[str, int]:
    encoded = {token: await encode(token) or [] for token in sorted(set(tokens))}
    return {token: ids[0] for token, ids in encoded.items() if len(ids) == 1}


def _any_of(expressions: list[str], literals: set[str]) -> re.Pattern[str]:
    escaped = [re.escape(token) for token in sorted(literals, key=lambda t: (-len(t), t)) if len(token) > 1]
    return re.compile("|".join(expressions + escaped) or "(?!)")
