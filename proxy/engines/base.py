"""The plain OpenAI dialect, which gets only standard fields. The other dialects say how they differ from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from packaging.version import Version

from proxy.conversation import Json, Message
from proxy.engines import failures, prompting, wire
from proxy.engines.failures import EngineError, Limit
from proxy.engines.prompting import Prompting, Templates, Typing
from proxy.errors import ErrorCode
from proxy.fixes import Fix, FixCode
from proxy.models.profile import Profile


class Ask(Protocol):
    """A small request to the engine about the model in question: a GET, or with `body` a POST."""

    async def __call__(self, path: str, body: Json | None = None) -> tuple[int, Any]: ...


@dataclass(frozen=True)
class Dialect:
    name: ClassVar[str] = "openai"
    title: ClassVar[str] = "an OpenAI-compatible server"
    assumed_release: ClassVar[Version | None] = None  # when the engine does not tell
    serves_one_model: ClassVar[bool] = False  # its other names are aliases and adapters
    stops_are_safe: ClassVar[bool] = False  # `transformers serve` answers 500 to any `stop` for a vision model
    takes_stop_ids: ClassVar[bool] = False
    matches_stop_text: ClassVar[bool] = True
    markers: ClassVar[tuple[str, ...]] = ()  # text that the engine itself takes for a placeholder
    reads_detail: ClassVar[bool] = False
    image_limit_flag: ClassVar[str] = "the engine's limit"
    limit_errors: ClassVar[tuple[tuple[Limit, str], ...]] = (
        (Limit.CONTEXT, r"This model's maximum context length is (?P<limit>\d{1,9}) tokens"),
    )

    release: Version = Version("0")  # noqa: RUF009 (immutable)

    @property
    def max_stops(self) -> int | None:
        return 4

    @property
    def max_images(self) -> int | None:
        return None

    @property
    def release_in_words(self) -> str:
        return str(self.release)

    @classmethod
    async def find_release(cls, ask: Ask) -> Version | None:
        return None

    async def encode(self, ask: Ask, text: str) -> list[int] | None:
        """The engine's own tokens for a text, if it will tell."""
        return None

    async def try_prompting(self, ask: Ask, profile: Profile, templates: Templates) -> Prompting:
        advice = "--chat-template is not applied: this server takes none in a request. Give it to the server."
        return await self._as_files_say(templates, advice if templates.operator else None)

    async def _as_files_say(self, templates: Templates, advice: str | None = None) -> Prompting:
        """For an engine whose template we cannot try: it presumably uses the one in the model's files."""
        if not templates.own:
            return Prompting(templates.stand_in, skipped=bool(advice), advice=advice)
        render = prompting.locally(templates.own)
        roles, end = await prompting.try_roles(render), await prompting.try_end_of_turn(render)
        return Prompting(templates.own, roles=roles, end_of_turn=end, skipped=bool(advice), advice=advice)

    def write(self, messages: Sequence[Message], fields: Mapping[str, Any], how: Prompting, fixes: list[Fix]) -> Json:
        """The request's body, in the form that gives one placeholder per image, in the client's order."""
        written = []
        for message in messages:
            before = wire.write(message)
            after = wire.write(wire.in_one_text(message, how.marker)) if self._needs_one_text(message, how) else before
            if after != before:
                fixes.append(Fix(FixCode.PARTS_MERGED, message.path, "the engine needs the text in one piece"))
            written.append(after)
        return {**fields, "messages": written}

    def _needs_one_text(self, message: Message, how: Prompting) -> bool:
        if how.typing is Typing.INTERLEAVED:
            return wire.has_text_before_an_image(message)
        return how.typing is Typing.ALWAYS and bool(message.visuals)

    def error_from(self, status: int, body: Any) -> EngineError:
        return failures.from_body(status, body, self.limit_errors)

    def asks_to_resend(self, error: EngineError) -> bool:
        """Whether the same request, which has media, is expected to work the next time."""
        return False

    def failure_in(self, reply: Json, *, unlimited_opening: bool = False) -> EngineError | None:
        """The failure that a reply or chunk with status 200 may hide.

        `unlimited_opening`: it is the first chunk of a stream whose request set no `max_tokens`.
        """
        if reply.get("error") or reply.get("object") == "error":
            return self.error_from(200, reply)
        wrote_nothing = (reply.get("usage") or {}).get("completion_tokens") == 0
        if wrote_nothing and any(choice.get("finish_reason") == "length" for choice in reply.get("choices") or ()):
            return silent_overflow()
        return None


def silent_overflow() -> EngineError:
    message = "The prompt does not fit the engine's context. Start the proxy with the engine's --context-length."
    return EngineError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message, "messages")
