"""What the operator can set. Each field is a flag, a `VLM_PROXY_*` variable and a key of the `--config` file."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import httpx
from packaging.version import Version
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    field_validator,
    model_validator,
)

from proxy.core.errors import ConfigError
from proxy.engines import DIALECTS
from proxy.models.recipe import checked_defaults

StageName = Literal[
    "stops",
    "template",
    "placeholders",
    "history",
    "roles",
    "slices",
    "budget",
    "detail",
    "coordinates",
    "loops",
    "check",
]


def _json_text(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _comma_list(value: Any) -> Any:
    if isinstance(value, str | int):
        return [item.strip() for item in str(value).split(",") if item.strip()]
    return value


def _engine_root(value: str) -> str:
    try:
        url = httpx.URL(value)
    except httpx.InvalidURL as error:
        raise ValueError(str(error)) from None
    if url.scheme not in ("http", "https") or not url.host or url.query:
        raise ValueError("expected a URL such as http://localhost:8000")
    if url.userinfo:
        raise ValueError("credentials do not belong in the URL: use --upstream-api-key")
    return str(url).rstrip("/").removesuffix("/v1")


def _engine_name(value: str) -> str:
    if value not in DIALECTS:
        *others, last = map(repr, DIALECTS)
        raise ValueError(f"Input should be {', '.join(others)} or {last}")
    return value


def _not_empty(value: Any) -> Any:
    if value == "":
        raise ValueError("expected a folder")  # An empty path would mean the working directory.
    return value


JsonObject = Annotated[dict[str, Any], BeforeValidator(_json_text)]
Word = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Word], BeforeValidator(_comma_list)]
Texts = Annotated[list[Word], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Folders = Annotated[
    list[Annotated[Path, BeforeValidator(_not_empty)]],
    BeforeValidator(lambda value: [value] if isinstance(value, Path) else _comma_list(value)),
]
Routes = Annotated[list[Annotated[str, Field(pattern=r"^/[\w/.-]+$")]], BeforeValidator(_comma_list)]
# In the file, keys can be a mapping from their names.
Keys = Annotated[
    Annotated[Names, Tag("keys")] | Annotated[dict[Word, Word], Tag("named")],
    Discriminator(lambda value: "named" if isinstance(value, dict) else "keys"),
]
EngineUrl = Annotated[str, AfterValidator(_engine_root)]


class ModelSettings(BaseModel):
    """What can differ from one model to the next."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, protected_namespaces=())

    engine: Annotated[str, AfterValidator(_engine_name)] | None = Field(
        None, description="the engine, if not detected; openai is any other server"
    )
    engine_release: str | None = Field(None, description="the engine's release, if not detected")
    model_source: str | None = Field(None, description="folder or hub id of the model's config and tokenizer files")
    profile: str | None = Field(None, description="the model's family, if not detected")
    profiles_dir: Path | None = Field(None, description="folder of your own profiles")
    context_length: PositiveInt | None = Field(None, description="the engine's context length, if not detected")
    max_images: PositiveInt | None = Field(
        None, description="most images in one prompt, if not learned from the engine; older ones are evicted"
    )
    pin_images: int = Field(0, ge=0, description="how many of a conversation's first images are evicted last")
    max_image_tokens: PositiveInt | None = Field(None, description="cap on the tokens of each image or frame")
    shrink_low_detail: bool = Field(False, description='shrink an image with detail: "low" to about 256 tokens')
    processor_kwargs: JsonObject = Field(
        {}, description="the engine's --mm-processor-kwargs, if costs cannot be probed"
    )
    probe: Literal["auto", "tokenize", "off"] = Field(
        "auto", description="how image costs are measured: tokenize never makes the engine generate"
    )
    oversize: Literal["resize", "reject"] = Field("resize", description="what to do with an image that does not fit")
    split: Literal["pages", "off"] | None = Field(
        None, description="whether a document gets one engine call per page, if not as the profile says"
    )
    split_concurrency: PositiveInt = Field(4, description="pages of one request that each replica reads at once")
    slot_context: Literal["auto", "shared", "separate"] = Field(
        "auto", description="whether llama.cpp's slots share one context; auto says so of its default, four slots"
    )
    illegible: Literal["auto", "report", "reject"] = Field(
        "auto",
        description="what to do with print that the model would see too small to read: "
        "auto rejects pages that the budget would blur, and reports the rest",
    )
    chat_template: Path | None = Field(None, description="Jinja chat template to inject")
    stop: Texts = Field([], description="a stop token or string for every request; repeatable")
    defaults: JsonObject = Field({}, description="sampling fields for requests that leave them out, as JSON")
    coordinates: Literal["pixels", "relative", "off"] | None = Field(
        None, description="how the model gives boxes and points, if not as its profile says; only pixels are mapped"
    )
    strip_wrappers: bool = Field(False, description="remove from replies the wrapper tags that the profile names")
    max_video_frames: PositiveInt | None = Field(None, description="most frames of a video that the model sees")
    loop_chars: int = Field(4000, ge=100, le=100_000, description="length of repetition at which a reply is cut")
    assemble_replies: bool = Field(False, description="stream plain calls from the engine, so that loops can be cut")
    disable: Annotated[list[StageName], BeforeValidator(_comma_list)] = Field(
        [], description="turn a stage off; repeatable"
    )
    observe_only: bool = Field(False, description="forward requests unchanged, and report what would be fixed")
    engine_timeout: PositiveFloat = Field(
        3600, description="seconds that the engine may stay silent, as it does until a plain reply is complete"
    )
    health_timeout: PositiveFloat = Field(9, description="seconds without any sign of life that mean a frozen engine")
    upstream_api_key: Word | None = Field(None, repr=False, description="key to send to the engine")
    allow_client_template: bool = Field(False, description="forward a client's own chat_template")
    allow_image_uuid: bool = Field(
        False, description="forward a client's image uuid, vLLM's shared cache key; for clients that trust each other"
    )

    @field_validator("engine_release", mode="before")
    @classmethod
    def _a_version(cls, value: Any) -> Any:
        if isinstance(value, float):
            raise ValueError("put it in quotes, or YAML reads 0.10 as 0.1")
        return None if value is None else str(Version(str(value)))

    @field_validator("coordinates", "probe", "split", mode="before")
    @classmethod
    def _off_is_a_word(cls, value: Any) -> Any:
        return "off" if value is False else value  # YAML reads a bare `off` as false

    @field_validator("defaults")
    @classmethod
    def _sampling_fields(cls, value: dict[str, Any]) -> dict[str, Any]:
        return checked_defaults(value)


class ModelEntry(ModelSettings):
    """One entry under `models` in the file. What it leaves out is as at the top level."""

    upstreams: Annotated[list[EngineUrl], BeforeValidator(_comma_list)] = Field(
        min_length=1, description="the URLs of the model's replicas"
    )
    aliases: Names = Field([], description="more names that clients may ask for")
    engine_model: str | None = Field(None, description="the engine's name for the model, if not the entry's")


class SanitizerSettings(ModelSettings):
    """All that the sanitizer goes by: a model's settings, and the limits on media."""

    allow_media_host: Names = Field([], description="non-public host or host:port that media URLs may name; repeatable")
    allow_media_path: Folders = Field([], description="folder from which file: URLs may be read; repeatable")
    allow_private_text: bool = Field(
        False, description="also read text and Office files from the allowed hosts and folders, and not only media"
    )
    max_body_mib: PositiveInt = Field(128, description="largest request body, and most media fetched for one")
    max_image_mib: PositiveInt = Field(64, description="largest image, PDF, video or audio file")
    max_image_megapixels: PositiveInt = Field(120, le=178, description="largest image; at most 178")
    max_media_parts: PositiveInt = Field(1024, description="most images and frames in a request")
    max_batch_size: PositiveInt = Field(2048, description="most conversations in one batch, such as embeddings")
    max_json_depth: int = Field(128, ge=8, le=190, description="deepest JSON nesting")
    max_pdf_pages: PositiveInt = Field(32, description="most pages of a PDF or a TIFF in one prompt")
    max_pdf_memory_mib: PositiveInt = Field(
        1024, description="memory of one process that draws PDF pages or reads an Office file"
    )
    max_split_pages: PositiveInt = Field(1000, description="most pages in a request that is split")
    fetch_timeout: PositiveFloat = Field(10, description="seconds for one media URL")
    max_redirects: int = Field(3, ge=0, description="redirects for one media URL")
    max_inflight_megapixels: PositiveInt = Field(50, description="pixels decoded at once, per worker")
    cache_mib: PositiveInt = Field(128, description="cache of rendered images, per worker")


class Settings(SanitizerSettings):
    """The settings of the whole proxy."""

    upstream: EngineUrl | None = Field(None, description="the engine's URL, with or without /v1")
    host: str = Field("127.0.0.1", description="address to listen on")
    port: int = Field(8080, ge=0, le=65535, description="port to listen on")
    workers: PositiveInt = Field(1, description="worker processes")
    shutdown_delay: NonNegativeFloat = Field(0, description="seconds to go on accepting requests after SIGTERM")
    shutdown_grace: PositiveInt = Field(300, description="seconds that open requests then get to finish")

    api_key: Keys = Field([], repr=False, description="key that clients must send; repeatable")
    allow_route: Routes = Field([], description="another route of the engine's to pass on, unchecked; repeatable")
    allow_origin: Names = Field([], description="origin that browsers may call from (CORS), or *; repeatable")
    no_ui: bool = Field(False, description="turn the inspector page, /proxy/ui, off")
    metrics_by_key: bool = Field(
        False, description="count tokens under the keys' names in /metrics, which anybody can read without a key"
    )
    otlp_endpoint: str | None = Field(None, description="OTLP/HTTP collector to send traces to (the `otel` extra)")
    capture: Annotated[Path | None, BeforeValidator(_not_empty)] = Field(
        None, description="folder that keeps the requests that were changed, refused or doubted, with their replies"
    )
    capture_mib: PositiveInt = Field(1024, description="size of that folder, for all workers together")
    capture_hours: PositiveFloat = Field(72, description="age at which a capture is deleted")

    client_timeout: PositiveFloat = Field(120, description="seconds for a client to send its body, or to read a chunk")
    max_inflight_mib: PositiveInt = Field(192, description="bodies and fetched media held at once, per worker")
    max_spool_mib: NonNegativeInt = Field(
        4096, description="requests kept in the temporary folder while engines work, per worker; 0 writes none"
    )
    max_queued: NonNegativeInt = Field(1024, description="requests that may wait for memory, per worker")

    version: Annotated[Literal[1], BeforeValidator(_json_text)] = 1  # This is the version of the file's format.
    models: dict[Word, ModelEntry] = {}

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        names = [name for key, entry in self.models.items() for name in (key, *entry.aliases)]
        twice = [name for name in names if names.count(name) > 1]
        if twice:
            raise ValueError(f"models: {twice[0]!r} names two models")
        return self

    def require_engine(self) -> None:
        """Raises unless an engine is configured. The commands that work offline do not call this."""
        if not (self.upstream or self.models):
            raise ConfigError("give --upstream, or `models` in a --config file")

    def entry_for(self, name: object) -> ModelEntry | None:
        """The entry under `models` that has this name or alias."""
        return next((entry for key, entry in self.models.items() if name in (key, *entry.aliases)), None)

    def for_model(self, entry: ModelEntry) -> Self:
        overridden = entry.model_fields_set & ModelSettings.model_fields.keys()
        return self.model_copy(update={name: getattr(entry, name) for name in overridden})


NEED_AN_ENGINE = (
    *("split_concurrency", "slot_context", "observe_only", "probe"),
    *("engine_timeout", "health_timeout", "upstream_api_key"),
)
FILE_ONLY = ("version", "models")
NEED_A_RESTART = (
    *("host", "port", "workers", "shutdown_grace", "allow_origin", "otlp_endpoint", "metrics_by_key"),
    *("capture", "capture_mib", "capture_hours"),
    *("max_inflight_mib", "max_spool_mib", "max_queued", "max_inflight_megapixels", "cache_mib"),
    "max_pdf_memory_mib",
)
