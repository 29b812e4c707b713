"""The plain OpenAI dialect, which gets only standard fields. The other dialects say how they differ from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Protocol

from packaging.version import InvalidVersion, Version

from proxy.core.conversation import Features, Json, Message, Route
from proxy.core.errors import ErrorCode
from proxy.core.fixes import Fix, FixCode
from proxy.core.json_values import dig
from proxy.engines import failures, features, prompting, wire
from proxy.engines.capabilities import Capabilities
from proxy.engines.failures import EngineError
from proxy.engines.native import NativeCall
from proxy.engines.prompting import PlaceholderMode, TemplateBehavior, Templates
from proxy.models.files import ModelFiles
from proxy.models.profile import Profile
from proxy.models.tokenizer import LocalTokenizer

_version = cache(Version)


class EngineQuery(Protocol):
    """A small request to the engine about the model in question: a GET, or with `body` a POST."""

    async def __call__(self, path: str, body: Json | None = None) -> tuple[int, Any]: ...


class ModelFacts(NamedTuple):
    """What an engine tells about one of its models. None is what it does not tell."""

    source: str | None  # The folder or hub id that it was started with.
    context_length: int | None
    files: ModelFiles | None = None  # What it tells in place of the model's files, when it has none to point to.
    tokenizer: LocalTokenizer | None = None
    other_names: tuple[str, ...] = ()  # They may tell the family where the served name does not.
    sees_images: bool = True
    shares_context: bool = False  # The calls that it works on at once must fit the context together.


@dataclass(frozen=True)
class Dialect:
    """One version of one kind of engine. An engine overrides only what it does differently."""

    name: ClassVar[str] = "openai"
    title: ClassVar[str] = "an OpenAI-compatible server"
    assumed_version: ClassVar[Version | None] = None  # This is used if the engine does not tell its version.

    version: Version = Version("0")  # noqa: RUF009 (immutable)

    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities()

    @property
    def version_label(self) -> str:
        return str(self.version)

    def is_before(self, version: str) -> bool:
        return self.version < _version(version)

    # These read the entries of its /v1/models.

    def answers_to(self, card: Json, name: str) -> bool:
        return bool(name == card["id"])

    def loads_on_demand(self, card: Json) -> bool:
        """Whether asking about this model makes the engine load it, perhaps in place of one that is in use."""
        return False

    def revision(self, card: Json) -> object:
        """Returns a value that changes when the model is replaced under the same name."""
        return card.get("max_model_len")

    # Discovery asks these questions once for each engine or model.

    @classmethod
    async def recognizes(cls, query: EngineQuery, card: Json) -> bool:
        """Whether the server that lists this model in /v1/models is an engine of this kind."""
        return card.get("owned_by") == cls.name

    @classmethod
    async def find_version(cls, query: EngineQuery) -> Version | None:
        return None

    async def load(self, query: EngineQuery, card: Json) -> None:
        """Waits for a model to load, where that can go on beside the discovery of other models."""

    async def describe_model(self, query: EngineQuery, card: Json) -> ModelFacts:
        return ModelFacts(card.get("root"), card.get("max_model_len"))

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        """Finds out how this engine turns messages into a prompt, and in which forms it takes video."""
        advice = "--chat-template is not applied: this server takes none in a request. Give it to the server."
        return await prompting.as_files_say(templates, advice if templates.operator else None)

    async def encode(self, query: EngineQuery, text: str) -> list[int] | None:
        """Returns the engine's own tokens for a text, or None if it does not tell."""
        return None

    async def find_placeholder(self, query: EngineQuery) -> str | None:
        """Returns what the engine itself writes for an image where the template does not, or None if it is not seen."""
        return None

    # These count the prompt of a probe, which is a chat request's body, with its images.

    async def count_prompt(self, query: EngineQuery, body: Json, behavior: TemplateBehavior) -> int | None:
        """Counts without running the model. Returns None if the engine cannot, or if it refuses the prompt."""
        return None

    async def count_by_generating(self, query: EngineQuery, body: Json) -> int | None:
        """Reads the count from the usage of a reply. Raises an `EngineError` if the engine refuses the prompt."""
        status, reply = await query(Route.CHAT, body)
        if status != 200:
            raise self.error_from(status, reply)
        if isinstance(reply, dict) and (failure := self.failure_in(reply)):
            raise failure
        tokens = dig(reply, "usage", "prompt_tokens")
        return tokens if isinstance(tokens, int) and tokens > 0 else None

    # These put a request into the engine's form.

    def translate(self, fields: Json, wanted: Features, behavior: TemplateBehavior, fixes: list[Fix]) -> Json:
        """Returns the request's fields, with those that ask this engine for the features."""
        return features.translated(fields, wanted, self.capabilities, fixes)

    def for_messages_route(self, messages: Sequence[Message], fixes: list[Fix]) -> list[Message]:
        """Returns a request of the Messages API, which is parsed into vLLM's layout, in this engine's own."""
        return list(messages)

    def repetition_option(self, characters: int) -> Json:
        """Returns fields that make the engine end a looping reply, once it has repeated at least `characters`."""
        return {}

    def takes_response(self, messages: Sequence[Message], native: Mapping[str, Any]) -> bool:
        """Whether its own Responses route can carry these messages, the stops and the rest of the client's body."""
        return False

    def write(
        self, messages: Sequence[Message], fields: Mapping[str, Any], behavior: TemplateBehavior, fixes: list[Fix]
    ) -> Json:
        """Writes the request's body, in the form that gives one placeholder per image, in the client's order."""
        written, markers = [], wire.numbered(behavior.marker)
        for message in messages:
            before = wire.write(message)
            if not isinstance(before.get("content"), list):  # It has no parts to arrange.
                written.append(before)
                continue
            its_markers = list(islice(markers, wire.image_count(message)))
            after = before
            if self._needs_one_text(message, behavior):
                after = wire.write(wire.in_one_text(message, its_markers))
            is_as_typed = behavior.typing is PlaceholderMode.INTERLEAVED and wire.has_typed_marker(message)
            if after != before and not is_as_typed:
                fixes.append(Fix(FixCode.PARTS_MERGED, message.path, "the engine needs the text in one piece"))
            written.append(after)
        return behavior.with_template({**fields, "messages": written})

    def native_call(self, route: Route, body: Json) -> NativeCall | None:
        """Returns the written request in the engine's own format, if it is better sent that way."""
        return None

    def _needs_one_text(self, message: Message, behavior: TemplateBehavior) -> bool:
        if behavior.typing is PlaceholderMode.INTERLEAVED:
            keeps_order = not behavior.images_first and wire.has_text_before_an_image(message)
            return keeps_order or wire.has_typed_marker(message)
        return behavior.typing is PlaceholderMode.ALWAYS and bool(message.visuals)

    # These read its failures.

    def error_from(self, status: int, body: Any) -> EngineError:
        error = failures.from_body(status, body, self.capabilities.limit_errors)
        if status == 404 and (error.param == "response_id" or error.message == "Not Found"):
            error.code = ErrorCode.NOT_FOUND  # It is a stored response or a route that is missing, not the model.
        error.is_busy = error.status == 503 and error.message.startswith(self.capabilities.busy_errors)
        return error

    def failure_in(self, reply: Json, *, unlimited_opening: bool = False) -> EngineError | None:
        """Returns the failure that a reply or chunk with status 200 hides, if any.

        `unlimited_opening` says that it is the first chunk of a stream whose request set no `max_tokens`.
        """
        if reply.get("error") or reply.get("object") == "error":
            return self.error_from(200, reply)
        wrote_nothing = (reply.get("usage") or {}).get("completion_tokens") == 0
        if wrote_nothing and any(choice.get("finish_reason") == "length" for choice in reply.get("choices") or ()):
            return silent_overflow()
        return None


async def tokens_from(query: EngineQuery, path: str, body: Json, key: str) -> list[int] | None:
    """The token ids under `key` in the answer of a tokenizing route, or None if it fails."""
    status, reply = await query(path, body)
    return reply.get(key) if status == 200 and isinstance(reply, dict) else None


def version_in(reply: Any) -> Version | None:
    try:
        return Version(Version(reply["version"]).base_version)
    except (InvalidVersion, KeyError, TypeError):
        return None


def silent_overflow() -> EngineError:
    message = "The prompt does not fit the engine's context. Start the proxy with the engine's --context-length."
    return EngineError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message, "messages")
