"""The typed request that every stage works on. All values are immutable: a stage replaces what it changes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Any, Literal, NamedTuple, Self, TypeVar

from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix
from proxy.core.inline_files import InlineFile
from proxy.core.request_options import RequestOptions

Json = dict[str, Any]
Source = str | InlineFile  # A source is a URL of any kind, or a data URL that is decoded already.
T = TypeVar("T")
# The template renders these into the prompt.
RENDERED_FIELDS = ("tools", "functions", "documents", "chat_template_kwargs")
QUERY_FIELDS = ("query", "queries", "text_1", "data_1")  # Score and rerank requests use these.
DOCUMENT_FIELDS = ("documents", "items", "text_2", "data_2")
TOOL_ROLES = ("tool", "function")
PDF = "PDF"  # This is the `format` of a PDF's page. The other formats are those of images.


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
    """A width and a height, in pixels or in the cells of a grid."""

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
        """Returns the largest size of this shape that fits inside `box`, without enlarging it."""
        if self.width <= box.width and self.height <= box.height:
            return self
        if self.width * box.height >= self.height * box.width:
            return Size(box.width, max(1, self.height * box.width // self.width))
        return Size(max(1, self.width * box.height // self.height), box.height)

    def scaled_to(self, box: "Size") -> "Size":
        """Returns the largest size of this shape that fits inside `box`, enlarging it if need be."""
        return Size(self.width * max(box), self.height * max(box)).fitted_in(box)

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


class Box(NamedTuple):
    """A rectangle in an image's pixels. The right and bottom edges lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> Size:
        return Size(self.right - self.left, self.bottom - self.top)


class Standing(Enum):
    """Where a part stands in its conversation, which decides whether a problem with it is refused or repaired."""

    HISTORY = auto()  # It comes before the newest turn. It is repaired, and is the first to be evicted.
    NEWEST_TURN = auto()  # Nobody can take it back, as with a tool's result. It is repaired, but not left out.
    EDITABLE = auto()  # The last user message brings it, so it can be refused.


class Attachment:
    """A part that can hold media."""

    __slots__ = ()
    path: str
    standing: Standing

    @property
    def in_history(self) -> bool:
        return self.standing is Standing.HISTORY

    @property
    def is_editable(self) -> bool:
        return self.standing is Standing.EDITABLE

    def is_refused_for(self, error: ProxyError) -> bool:
        """A user can edit their last message, an operator can change a setting, and any client can retry after a 503.

        A setting does not refuse the history, since the conversation has already gone on without that part.
        """
        return self.is_editable or (error.is_by_setting and not self.in_history) or error.code is ErrorCode.OVERLOADED


@dataclass(frozen=True, slots=True)
class FileLabel:
    """What the client says of a part that may hold any kind of file. Either may be empty, or wrong."""

    name: str = ""
    mime: str = ""


@dataclass(frozen=True, slots=True)
class FileOrigin(Attachment):
    """The file that a text was read from."""

    path: str
    standing: Standing
    has_pages: bool = False  # The text is that of a PDF's page.


@dataclass(frozen=True, slots=True)
class Text:
    """A text part of a message."""

    text: str
    kind: str = "text"  # It may also be "refusal" or "thinking". It is both the part's type and the key of its text.
    extra: Mapping[str, Any] = field(default_factory=dict)
    origin: FileOrigin | None = None  # It is set if the proxy read the text from an attachment.


@dataclass(frozen=True, slots=True)
class Hints:
    """What the client asked of an image's resolution."""

    low_detail: bool = False
    max_tiles: int | None = None
    min_pixels: int | None = None
    max_pixels: int | None = None
    for_all: bool = False  # The hints came in mm_processor_kwargs, which an engine follows if it accepts that field.


@dataclass(frozen=True, slots=True)
class EncodedImage:
    """An encoded image, or a page of a PDF or a TIFF, of which only the header has been read."""

    data: bytes = field(repr=False)
    digest: bytes = field(repr=False)
    format: str
    size: Size  # This is the size after EXIF rotation, as a person sees it.
    page: int = 0  # This is its index in the file, where a TIFF's thumbnails count too.
    page_number: int = 0  # A document's pages are numbered from 1, up to `page_count`. Both are 0 for an image.
    page_count: int = 0
    print_height: float = 0  # Its smaller lines of print are this high. They are measured only if that may matter.

    @property
    def is_page(self) -> bool:
        return self.page_count > 0

    @property
    def is_pdf_page(self) -> bool:
        return self.format == PDF


@dataclass(frozen=True, slots=True)
class Slices:
    """How an image is cut across its long side. All slices have one size, so the plan needs no pixels."""

    count: int
    size: Size  # This is the room for one slice, in the image's own pixels.
    overlap: int  # Neighbours share at most this many pixels. A cut may fall anywhere among them.
    boxes: tuple[Box, ...] = ()  # Rendering finds where each lies. One that is shorter than `size` is padded.

    @classmethod
    def of(cls, whole: Size, count: int) -> Self:
        """The overlap is an eighth of the short side, which holds a line of text and the gap below it."""
        overlap = min(whole) // 8
        length = -(-(max(whole) + (count - 1) * overlap) // count)
        size = Size(whole.width, length) if whole.height >= whole.width else Size(length, whole.height)
        return cls(count, size, overlap)


@dataclass(frozen=True, slots=True)
class Timeline:
    """A whole video as the client sent it, whichever of its frames are passed on."""

    number: int = 1  # Videos are numbered from 1 within their request.
    length: int = 1  # in frames
    rate: float = 1.0  # frames a second
    is_timed: bool = False  # The rate is the file's or the client's, and not an assumption.
    has_sound: bool = False
    is_edited: bool = False  # The file's header miscounts the frames that are shown, as with an edit list.
    corrections: tuple[str, ...] = ()  # The engine would misread the file without these, so it gets a new one.
    file: InlineFile | None = field(default=None, repr=False)  # A list of frames has no file.

    @property
    def seconds(self) -> float:
        return self.length / self.rate

    def time_of(self, position: int) -> float:
        return position / self.rate


@dataclass(frozen=True, slots=True)
class Visual(Attachment):
    """An image, or the frames of a video. Loading fills `frames` and `size`; rendering fills `urls`."""

    path: str
    sources: tuple[Source, ...] = field(repr=False)
    is_video: bool = False
    standing: Standing = Standing.EDITABLE
    hints: Hints = Hints()
    options: Mapping[str, Any] = field(default_factory=dict)  # These are the part's keys beside `url`.
    extra: Mapping[str, Any] = field(default_factory=dict)  # These are the part's keys beside `type`.
    frames: tuple[EncodedImage, ...] = ()
    size: Size = Size(0, 0)  # This is the size to send.  # noqa: RUF009 (a tuple)
    urls: tuple[InlineFile, ...] = field(default=(), repr=False)
    file_label: FileLabel | None = None  # It is set until the file has been looked into, which may hold no image.
    was_typed: bool = False  # A marker in the client's text gave its place.
    slices: Slices | None = None  # If set, `frames` repeats the whole image for each, and `size` is that of one.
    page_options: RequestOptions = RequestOptions()  # These say which pages of a document to load.  # noqa: RUF009
    is_split_page: bool = False  # It is one page of a request that is split.
    is_never_rejected: bool = False  # The client cannot edit that page, as when a tool returned it.
    # The rest is for videos. A file is decoded last of all, so until then `frames` repeats its first frame.
    timeline: Timeline = Timeline()
    positions: tuple[int, ...] = ()  # These are the frames' indexes on the timeline.
    is_thinned: bool = False  # Frames were left out to meet a limit.
    as_images: bool = False  # The video is sent as images, although the engine takes video.
    as_file: bool = False  # The video is sent as a file, although it came as a list of frames.
    labels: tuple[str, ...] = ()  # If the frames are sent as images, one of these texts comes before each.

    @property
    def frame_count(self) -> int:
        return len(self.frames or self.sources)

    @property
    def original(self) -> Size:
        return self.frames[0].size

    @property
    def unscaled(self) -> Size:
        """The size of each image that is sent, before any resizing."""
        return self.slices.size if self.slices else self.original

    @property
    def is_resized(self) -> bool:
        return self.size != self.unscaled

    def sized(self, size: Size) -> Self:
        return self if size == self.size else replace(self, size=size)

    def with_frames(self, kept: Sequence[int]) -> Self:
        """Returns the video with only the frames at these indexes."""

        def picked(items: tuple[T, ...]) -> tuple[T, ...]:
            return tuple(items[index] for index in kept) if items else ()

        sources, frames, positions = picked(self.sources), picked(self.frames), picked(self.positions)
        return replace(self, sources=sources, frames=frames, positions=positions, is_thinned=True)


@dataclass(frozen=True, slots=True)
class UninspectedMedia(Attachment):
    """Media that is sent inline but not rendered: audio, and video files that cannot be decoded here."""

    path: str
    kind: Literal["audio_url", "video_url", "input_audio"]  # The last stands for an `Opaque` while it is measured.
    url: Source = field(repr=False)
    standing: Standing = Standing.EDITABLE
    longest: float | None = None  # If it is set, loading measures a sound, and cuts it into parts of so many seconds.
    seconds: float = 0  # It stays zero unless the sound is measured.


@dataclass(frozen=True, slots=True)
class Opaque(Attachment):
    """A part of a type that we don't know. It passes through."""

    raw: Mapping[str, Any]
    path: str = ""
    standing: Standing = Standing.EDITABLE
    seconds: float = 0  # This is the length of an `input_audio` part that has been measured.


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Media that could not be loaded or decoded, and that the client cannot take back."""

    path: str
    reason: str


Part = Text | Visual | UninspectedMedia | Opaque | Unreadable


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation. `path` is its place in the client's request, such as `messages[2]`."""

    path: str
    role: str
    parts: tuple[Part, ...]
    form: Literal["string", "list", "null", "absent"] = "list"  # This says how the client wrote `content`.
    fields: Mapping[str, Any] = field(default_factory=dict)  # These are its other keys, such as tool_calls and name.

    @property
    def visuals(self) -> list[Visual]:
        return [part for part in self.parts if isinstance(part, Visual)]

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


class StoredScale(NamedTuple):
    """How the coordinates of a stored response were mapped."""

    source: Size
    target: Size
    is_unclear: bool  # The model's forms alone did not settle them.


@dataclass(frozen=True, slots=True)
class Conversation:
    """One prompt and the request's other fields, in the same form whichever route they came by."""

    messages: tuple[Message, ...]  # This is empty if `fields` holds a raw prompt.
    fields: Mapping[str, Any]  # These are the other fields of the body, under the chat route's names.
    fixes: tuple[Fix, ...] = ()  # The parser had to make these changes.
    route: Route = Route.CHAT
    # These are the fields as the client's route names them, if that is not as the chat route does.
    native: Mapping[str, Any] = field(default_factory=dict)
    features: Features = Features()
    # For the last image of a stored response, these are the size that the model saw and the size that the client meant.
    stored_scale: StoredScale | None = None
    options: RequestOptions = RequestOptions()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True, slots=True)
class Batch:
    """One request that holds several prompts. Each is sanitized on its own, and `join` makes one body of theirs."""

    items: tuple[Conversation, ...]
    join: Callable[[list[Json]], Json]


def is_prose(part: Part) -> bool:
    return isinstance(part, Text) and part.kind == "text"


def is_sound(part: object) -> bool:
    if isinstance(part, Opaque):
        return "input_audio" in part.raw
    return isinstance(part, UninspectedMedia) and part.kind == "audio_url"


def media_in(messages: Iterable[Message]) -> list[Attachment]:
    """Returns the images, videos and sounds, in order."""
    return [part for part in parts_of(messages, Attachment) if not isinstance(part, Opaque) or is_sound(part)]


def parts_of(messages: Iterable[Message], kind: type[T]) -> list[T]:
    return [part for message in messages for part in message.parts if isinstance(part, kind)]


def with_successors(messages: Iterable[Message], successors: Callable[[Part], Iterable[Part]]) -> list[Message]:
    """Replaces each part with any number of others."""
    return [message.with_parts(new for part in message.parts for new in successors(part)) for message in messages]


def evenly(items: Sequence[T], count: int) -> tuple[T, ...]:
    """Picks at most `count` items at even steps, the first and the last among them."""
    if count >= len(items):
        return tuple(items)
    if count == 1:
        return (items[len(items) // 2],)
    return tuple(items[i * (len(items) - 1) // (count - 1)] for i in range(count))
