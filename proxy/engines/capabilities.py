"""What an engine can and cannot do, as plain data. The defaults are those of a server of unknown kind."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from proxy.engines.failures import LIMIT, Limit

WEB_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")  # An engine that decodes with Pillow takes them all.
CACHE_FIELD = "it steers the engine's cache. Put the router that sets it behind the proxy"
EXTENDED_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "skip_special_tokens")


class Prefill(Enum):
    """How an engine is made to continue a last assistant message."""

    UNSUPPORTED = auto()
    AUTOMATIC = auto()
    BY_FIELD = auto()  # It takes `continue_final_message`.


class ToolArguments(Enum):
    """What an engine is known to demand of the arguments of a tool call in the history."""

    UNKNOWN = auto()  # It may take any text.
    JSON = auto()
    OBJECT = auto()


@dataclass(frozen=True)
class LaunchFlags:
    """The engine's own flags, as errors and `doctor` name them. None is a flag that it lacks."""

    image_limit: str = "the engine's limit"
    image_limit_value: str | None = None  # The flag's value, with %d for the number of images.
    chat_template: str | None = None  # It takes a Jinja file.
    hermes_parser: str | None = None  # With these, it reads tool calls in the notation of Hermes.
    special_tokens: str | None = None  # It makes every reply keep its special tokens, where no request field can.
    generation_config: str | None = None  # It takes a folder with a generation_config.json.


@dataclass(frozen=True)
class Capabilities:
    """The facts about one version of an engine that the rest of the proxy goes by."""

    # Stops. `transformers serve` answers 500 to any `stop` for a vision model, so an unknown server may not accept one.
    accepts_stop: bool = False
    takes_stop_ids: bool = False
    matches_stop_text: bool = True  # Otherwise it turns stops into token ids, and drops those of several tokens.
    max_stops: int | None = 4
    matched_stop_field: str | None = None  # The field of a choice that names the stop at which it ended.

    # Images.
    # Any other format is converted. llama.cpp refuses WebP, and Ollama's runner crashes on it.
    image_formats: tuple[str, ...] = ("JPEG", "PNG")
    max_images: int | None = None
    markers: tuple[str, ...] = ()  # Text that the engine itself takes for a placeholder.
    marker_patterns: tuple[str, ...] = ()  # The same, as regular expressions.
    follows_edit_lists: bool = False  # Otherwise it counts the frames that a trimmed video hides.
    reads_detail: bool = False  # It has values of `detail` beyond the standard ones.
    takes_sides_under_a_cell: bool = False  # Older processors of Qwen's kind refuse an image that is so narrow.
    uses_models_processor: bool = True  # Otherwise it sizes images in its own way, and no profile's cost holds.

    # Request fields.
    sampling_fields: tuple[str, ...] = ("temperature", "top_p")  # A profile's defaults are sent only for these.
    takes_max_tokens_below_one: bool = True  # It reads -1 and -2 as no limit, and has its own meaning for 0.
    field_aliases: Mapping[str, str] = field(default_factory=dict)  # Its own names, which override the standard ones.
    takes_template_kwargs: bool = False
    prefill: Prefill = Prefill.UNSUPPORTED
    tool_arguments: ToolArguments = ToolArguments.UNKNOWN
    embeds_items: bool = False  # It embeds media from objects in `input`, and takes no `messages` for that.
    reranks_lists: bool = False  # A query's or a document's parts are a bare list, rather than its `content`.
    unwraps_tools: bool = False  # Its template gets each tool's `function` object rather than the whole tool.
    parses_calls_by_template: bool = False  # It reads tool calls in an answer only as its template writes them.
    refused_fields: Mapping[str, str] = field(default_factory=dict)  # They bypass the proxy's checks, for this reason.

    # What it tells about itself and about a request.
    streams_usage: bool = False  # Every chunk has the usage, if that is asked for.
    counts_prompts: bool = False  # Its /tokenize gives the true size of a chat prompt, images included.
    lists_adapters: bool = True  # Otherwise every name that it lists is taken for its first model.
    refuses_unlisted_names: bool = False  # It does so for completions, although it may tokenize under any name.
    serves_adapters: bool = False  # A name that it does not list may then be that of an adapter that is not loaded.
    health_route: str = "/health"
    key_route: str = "/v1/models"  # An engine that has a key demands it on this route.
    probes_are_costly: bool = False  # It can count an image only by encoding it, and often on a small machine.
    queues_queries: bool = False  # An engine query can wait for a model to load, or behind other clients' replies.

    # Errors.
    survives_overflow: bool = True  # Images that exceed its context are refused, and do not stop it.
    limit_errors: tuple[tuple[Limit, str], ...] = (
        (Limit.CONTEXT, rf"This model's maximum context length is {LIMIT} tokens"),
    )
    busy_errors: tuple[str, ...] = ()  # A 503 whose message begins like this comes before any work on the request.
    media_errors: tuple[str, ...] = ()  # These patterns match all that it says when it cannot take an attachment.
    flags: LaunchFlags = LaunchFlags()
