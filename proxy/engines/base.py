"""The plain OpenAI dialect, which gets only standard fields. The other dialects say how they differ from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, ClassVar, Protocol

from packaging.version import InvalidVersion, Version

from proxy.core.conversation import Features, Json, Message, Size
from proxy.core.errors import ErrorCode
from proxy.core.fixes import Fix, FixCode
from proxy.engines import failures, prompting, wire
from proxy.engines.failures import EngineError, Limit
from proxy.engines.prompting import Injection, PlaceholderMode, TemplateBehavior, Templates, VideoSupport
from proxy.models.profile import Profile

_version = cache(Version)


class EngineQuery(Protocol):
    """A small request to the engine about the model in question: a GET, or with `body` a POST."""

    async def __call__(self, path: str, body: Json | None = None) -> tuple[int, Any]: ...


@dataclass(frozen=True)
class Dialect:
    name: ClassVar[str] = "openai"
    title: ClassVar[str] = "an OpenAI-compatible server"
    assumed_version: ClassVar[Version | None] = None  # when the engine does not tell
    lists_adapters: ClassVar[bool] = True  # or else every name that it lists is taken for its first model
    accepts_stop: ClassVar[bool] = False  # `transformers serve` answers 500 to any `stop` for a vision model
    takes_stop_ids: ClassVar[bool] = False
    matches_stop_text: ClassVar[bool] = True
    markers: ClassVar[tuple[str, ...]] = ()  # text that the engine itself takes for a placeholder
    reads_detail: ClassVar[bool] = False
    streams_usage: ClassVar[bool] = False  # in every chunk, if asked
    health_route: ClassVar[str] = "/health"
    image_limit_flag: ClassVar[str] = "the engine's limit"
    limit_errors: ClassVar[tuple[tuple[Limit, str], ...]] = (
        (Limit.CONTEXT, r"This model's maximum context length is (?P<limit>\d{1,9}) tokens"),
    )

    version: Version = Version("0")  # noqa: RUF009 (immutable)

    def is_before(self, version: str) -> bool:
        return self.version < _version(version)

    def is_at_least(self, version: str) -> bool:
        return not self.is_before(version)

    @property
    def max_stops(self) -> int | None:
        return 4

    @property
    def max_images(self) -> int | None:
        return None

    def takes_response(self, messages: Sequence[Message], native: Mapping[str, Any]) -> bool:
        """Whether its own Responses route can carry these messages, the stops and the rest of the client's body."""
        return False

    @property
    def counts_prompts(self) -> bool:
        """Whether its /tokenize gives the true size of a chat prompt, images included."""
        return False

    def with_features(self, fields: Json, features: Features, behavior: TemplateBehavior, fixes: list[Fix]) -> Json:
        """The request's fields, with those that ask this engine for the features. What it lacks is reported."""
        if features.thinking is not None:
            fields = self._with_thinking(fields, features, behavior, fixes)
        if features.effort:
            fields = self._with_effort(fields, features.effort, fixes)
        if features.prefill:
            fields = self._with_prefill(fields, fixes)
        if features.early_usage and self.streams_usage:
            fields = fields | {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}
        return fields

    def _with_thinking(self, fields: Json, features: Features, behavior: TemplateBehavior, fixes: list[Fix]) -> Json:
        fixes.append(Fix(FixCode.FIELD_DROPPED, "thinking", "this server has no field for it"))
        return fields

    def _with_effort(self, fields: Json, effort: str, fixes: list[Fix]) -> Json:
        fixes.append(Fix(FixCode.FIELD_DROPPED, "output_config.effort", "this server has no field for it"))
        return fields

    def _with_prefill(self, fields: Json, fixes: list[Fix]) -> Json:
        fixes.append(Fix(FixCode.FIELD_DROPPED, "messages", "this server cannot be told to continue the last message"))
        return fields

    def repetition_option(self, characters: int) -> Json:
        """Fields that make the engine itself end a reply, but no sooner than it has repeated that much."""
        return {}

    @property
    def version_label(self) -> str:
        return str(self.version)

    @classmethod
    async def find_version(cls, query: EngineQuery) -> Version | None:
        return None

    async def find_source(self, query: EngineQuery, card: Json) -> str | None:
        """The folder or hub id that the engine was started with."""
        return card.get("root")

    async def image_tokens(self, query: EngineQuery, size: Size) -> int | None:
        """What an image of this size costs, if the engine will tell."""
        return None

    async def _tokens(self, query: EngineQuery, path: str, body: Json, key: str) -> list[int] | None:
        status, reply = await query(path, body)
        return reply.get(key) if status == 200 and isinstance(reply, dict) else None

    async def encode(self, query: EngineQuery, text: str) -> list[int] | None:
        """The engine's own tokens for a text, if it will tell."""
        return None

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        advice = "--chat-template is not applied: this server takes none in a request. Give it to the server."
        return await self._as_files_say(templates, advice if templates.operator else None)

    async def probe_video(self, query: EngineQuery, profile: Profile, behavior: TemplateBehavior) -> VideoSupport:
        """OpenAI's own API has no video part."""
        return VideoSupport()

    async def _as_files_say(self, templates: Templates, advice: str | None = None) -> TemplateBehavior:
        """For an engine whose template we cannot try: it presumably uses the one in the model's files."""
        if not templates.own:
            return TemplateBehavior(templates.stand_in, skipped=bool(advice), advice=advice)
        render = prompting.locally(templates.own)
        roles, end = await prompting.probe_roles(render), await prompting.probe_end_of_turn(render)
        return TemplateBehavior(templates.own, roles=roles, end_of_turn=end, skipped=bool(advice), advice=advice)

    def write(
        self, messages: Sequence[Message], fields: Mapping[str, Any], behavior: TemplateBehavior, fixes: list[Fix]
    ) -> Json:
        """The request's body, in the form that gives one placeholder per image, in the client's order."""
        written, markers = [], wire.numbered(behavior.marker)
        for message in messages:
            before, own = wire.write(message), list(islice(markers, wire.image_count(message)))
            after = wire.write(wire.in_one_text(message, own)) if self._needs_one_text(message, behavior) else before
            is_as_typed = behavior.typing is PlaceholderMode.INTERLEAVED and wire.has_typed_marker(message)
            if after != before and not is_as_typed:
                fixes.append(Fix(FixCode.PARTS_MERGED, message.path, "the engine needs the text in one piece"))
            written.append(after)
        body = {**fields, "messages": written}
        if behavior.injection is Injection.FIELD:
            body["chat_template"] = behavior.template.source
        elif behavior.injection is Injection.KWARGS:
            body["chat_template_kwargs"] = {
                **(fields.get("chat_template_kwargs") or {}),
                "chat_template": behavior.template.source,
            }
        return body

    def _needs_one_text(self, message: Message, behavior: TemplateBehavior) -> bool:
        if behavior.typing is PlaceholderMode.INTERLEAVED:
            return wire.has_text_before_an_image(message) or wire.has_typed_marker(message)
        return behavior.typing is PlaceholderMode.ALWAYS and bool(message.visuals)

    def error_from(self, status: int, body: Any) -> EngineError:
        error = failures.from_body(status, body, self.limit_errors)
        if status == 404 and (error.param == "response_id" or error.message == "Not Found"):
            error.code = ErrorCode.NOT_FOUND  # It is a stored response or a route that is missing, not the model.
        return error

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


def with_thinking_switch(fields: Json, on: bool, fixes: list[Fix]) -> Json:
    """Sets the variable by which chat templates turn thinking on and off, unless the client has set it."""
    fixes.append(Fix(FixCode.FIELD_RENAMED, "thinking", "sent as chat_template_kwargs.enable_thinking"))
    return fields | {"chat_template_kwargs": {"enable_thinking": on, **(fields.get("chat_template_kwargs") or {})}}


def with_continuation(fields: Json, fixes: list[Fix]) -> Json:
    fixes.append(Fix(FixCode.FIELD_RENAMED, "messages", "the prefill is sent with continue_final_message"))
    return fields | {"continue_final_message": True, "add_generation_prompt": False}


def version_in(reply: Any) -> Version | None:
    try:
        return Version(Version(reply["version"]).base_version)
    except (InvalidVersion, KeyError, TypeError):
        return None


def silent_overflow() -> EngineError:
    message = "The prompt does not fit the engine's context. Start the proxy with the engine's --context-length."
    return EngineError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message, "messages")
