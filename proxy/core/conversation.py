"""The typed request that every stage works on. All values are immutable: a stage replaces what it changes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self, TypeVar

from proxy.core.fixes import Fix
from proxy.core.inline_files import InlineFile

Json = dict[str, Any]
Source = str | InlineFile  # of media: a URL of any kind, or a data URL that is decoded already
T = TypeVar("T")
RENDERED_FIELDS = ("tools", "functions", "documents", "chat_template_kwargs")  # into the prompt
QUERY_FIELDS = ("query", "queries", "text_1", "data_1")  # of score and rerank requests
DOCUMENT_FIELDS = ("documents", "items", "text_2", "data_2")


class Route(StrEnum):
    """The routes whose requests are sanitized."""

    CHAT = "/v1/chat/completions"
    CHAT_BATCH = "/v1/chat/completions/batch"
    COMPLETIONS = "/v1/completions"
    RESPONSES = "/v1/responses"
    MESSAGES = "/v1/messages"
    COUNT_TOKENS = "/v1/messages/count_tokens"
    TOKENIZE = "/tokenize"
    EMBEDDINGS = "/v1/embeddings"
    POOLING = "/pooling"
    CLASSIFY = "/classify"
    COHERE_EMBED = "/v2/embed"
    SCORE = "/score"
    SCORE_V1 = "/v1/score"
    RERANK = "/rerank"
    RERANK_V1 = "/v1/rerank"
    RERANK_V2 = "/v2/rerank"


GENERATING = frozenset({Route.CHAT, Route.CHAT_BATCH, Route.COMPLETIONS, Route.RESPONSES, Route.MESSAGES})
COUNTING = frozenset({Route.COUNT_TOKENS, Route.TOKENIZE})
SCORING = frozenset({Route.SCORE, Route.SCORE_V1, Route.RERANK, Route.RERANK_V1, Route.RERANK_V2})


class Size(NamedTuple):
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def aspect(self) -> float:
        return self.width / self.height

    def scaled(self, factor: float) -> "Size":
        return Size(max(1, int(self.width * factor)), max(1, int(self.height * factor)))

    def fitted_in(self, box: "Size") -> "Size":
        """The largest size of this shape inside `box`, and no larger than it is."""
        if self.width <= box.width and self.height <= box.height:
            return self
        if self.width * box.height >= self.height * box.width:
            return Size(box.width, max(1, self.height * box.width // self.width))
        return Size(max(1, self.width * box.height // self.height), box.height)

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    kind: str = "text"  # or "refusal" or "thinking": both the part's type and the key of its text
    extra: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Hints:
    """What the client asked of an image's resolution."""

    low_detail: bool = False
    max_tiles: int | None = None
    min_pixels: int | None = None
    max_pixels: int | None = None
    for_all: bool = False  # they came in mm_processor_kwargs, which an engine follows if it accepts it


@dataclass(frozen=True, slots=True)
class EncodedImage:
    """An encoded image, or a page of a PDF, of which only the header has been read."""

    data: bytes = field(repr=False)
    digest: bytes = field(repr=False)
    format: str
    size: Size  # upright, as a person sees it
    page: int = 0


@dataclass(frozen=True, slots=True)
class Timeline:
    """A whole video as the client sent it, whichever of its frames are passed on."""

    number: int = 1  # among the videos of its request
    length: int = 1  # in frames
    rate: float = 1.0  # frames a second
    is_timed: bool = False  # the rate is the file's or the client's, and not an assumption
    has_sound: bool = False
    file: InlineFile | None = field(default=None, repr=False)  # None for a list of frames

    @property
    def seconds(self) -> float:
        return self.length / self.rate

    def time_of(self, position: int) -> float:
        return position / self.rate


@dataclass(frozen=True, slots=True)
class Visual:
    """An image, or the frames of a video. Loading fills `frames` and `size`; rendering fills `urls`."""

    path: str
    sources: tuple[Source, ...] = field(repr=False)
    is_video: bool = False
    in_history: bool = False
    hints: Hints = Hints()
    options: Mapping[str, Any] = field(default_factory=dict)  # the keys beside `url`
    extra: Mapping[str, Any] = field(default_factory=dict)  # the keys beside `type`
    frames: tuple[EncodedImage, ...] = ()
    size: Size = Size(0, 0)  # noqa: RUF009 (a tuple) - the size to send
    urls: tuple[InlineFile, ...] = field(default=(), repr=False)
    was_typed: bool = False  # a marker in the client's text gave its place
    # The rest is for videos. A file's frames are decoded last of all, so its first stands in for each in `frames`.
    timeline: Timeline = Timeline()
    positions: tuple[int, ...] = ()  # of the frames, on the timeline
    is_thinned: bool = False  # frames were left out to meet a limit
    as_images: bool = False  # although the engine takes video
    as_file: bool = False  # although it came as a list
    labels: tuple[str, ...] = ()  # the text before each frame, if they go as images

    @property
    def frame_count(self) -> int:
        return len(self.frames or self.sources)

    @property
    def original(self) -> Size:
        return self.frames[0].size

    @property
    def is_resized(self) -> bool:
        return self.size != self.original

    def sized(self, size: Size) -> Self:
        return self if size == self.size else replace(self, size=size)

    def with_frames(self, kept: Sequence[int]) -> Self:
        """The video with only the frames at these indexes."""

        def picked(items: tuple[T, ...]) -> tuple[T, ...]:
            return tuple(items[index] for index in kept) if items else ()

        sources, frames, positions = picked(self.sources), picked(self.frames), picked(self.positions)
        return replace(self, sources=sources, frames=frames, positions=positions, is_thinned=True)


@dataclass(frozen=True, slots=True)
class UninspectedMedia:
    """Media that is made inline but not looked into: audio, and video files that cannot be decoded here."""

    path: str
    kind: Literal["audio_url", "video_url"]
    url: Source = field(repr=False)
    in_history: bool = False


@dataclass(frozen=True, slots=True)
class Opaque:
    """A part of a type that we don't know. It passes through."""

    raw: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Media in the history that could not be loaded or decoded."""

    path: str
    reason: str


Part = Text | Visual | UninspectedMedia | Opaque | Unreadable


@dataclass(frozen=True, slots=True)
class Message:
    path: str
    role: str
    parts: tuple[Part, ...]
    form: Literal["string", "list", "null", "absent"] = "list"  # how the client wrote `content`
    fields: Mapping[str, Any] = field(default_factory=dict)  # tool_calls, name, reasoning ...

    @property
    def visuals(self) -> list[Visual]:
        return [part for part in self.parts if isinstance(part, Visual)]

    @property
    def only_text(self) -> str | None:
        """Its text, if a template could find nothing else in it. Most messages are like that."""
        part = self.parts[0] if len(self.parts) == 1 and not self.fields else None
        return part.text if isinstance(part, Text) and not part.extra else None

    def with_parts(self, parts: Iterable[Part]) -> Self:
        new = tuple(parts)
        return self if new == self.parts else replace(self, parts=new)


@dataclass(frozen=True, slots=True)
class Features:
    """What a request asks for that has no standard field on the chat route. Each engine has its own words for it."""

    thinking: bool | None = None
    thinking_budget: int | None = None
    effort: str | None = None
    prefill: bool = False  # The last message is the assistant's, and is to be continued.
    early_usage: bool = False  # The stream is to begin with the size of the prompt.


@dataclass(frozen=True, slots=True)
class Conversation:
    messages: tuple[Message, ...]  # none, if `fields` holds a raw prompt
    fields: Mapping[str, Any]  # the rest of the body, by the chat route's names
    fixes: tuple[Fix, ...] = ()  # what parsing had to change
    route: Route = Route.CHAT
    native: Mapping[str, Any] = field(default_factory=dict)  # the same by its own route's names, where those differ
    features: Features = Features()
    stored_sizes: tuple[Size, Size] | None = None  # of the last image that the engine has stored: as seen, and as meant


@dataclass(frozen=True, slots=True)
class Batch:
    """One request that holds several prompts. Each is sanitized on its own, and `join` makes one body of theirs."""

    items: tuple[Conversation, ...]
    join: Callable[[list[Json]], Json]


def is_prose(part: Part) -> bool:
    return isinstance(part, Text) and part.kind == "text"


def parts_of(messages: Iterable[Message], kind: type[T]) -> list[T]:
    return [part for message in messages for part in message.parts if isinstance(part, kind)]


def evenly(items: Sequence[T], count: int) -> tuple[T, ...]:
    """At most `count` items at even steps, the first and the last among them."""
    if count >= len(items):
        return tuple(items)
    if count == 1:
        return (items[len(items) // 2],)
    return tuple(items[i * (len(items) - 1) // (count - 1)] for i in range(count))
