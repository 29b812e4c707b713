"""What the operator can set. Each field is a flag, a `VLM_PROXY_*` variable and a key of the `--config` file."""

import difflib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import httpx
import yaml
from packaging.version import Version
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from proxy.errors import ConfigError
from proxy.shipped import read_yaml

MIB = 1 << 20


def _json_text(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _comma_list(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


JsonObject = Annotated[dict[str, Any], NoDecode, BeforeValidator(_json_text)]
Names = Annotated[list[str], NoDecode, BeforeValidator(_comma_list)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="VLM_PROXY_", env_ignore_empty=True, extra="forbid", frozen=True, coerce_numbers_to_str=True
    )

    upstream: str = Field(description="the engine's URL, with or without /v1")
    host: str = Field("127.0.0.1", description="address to listen on")
    port: int = Field(8080, ge=0, le=65535, description="port to listen on")
    workers: PositiveInt = Field(1, description="worker processes")

    engine: Literal["vllm", "lmdeploy", "openai"] | None = Field(None, description="the engine, if not detected")
    engine_release: str | None = Field(None, description="the engine's release, if not detected")
    model_source: str | None = Field(None, description="folder or hub id of the model's config and tokenizer files")
    profile: str | None = Field(None, description="the model's family, if not detected")
    context_length: PositiveInt | None = Field(None, description="the engine's context length")
    max_images: PositiveInt | None = Field(None, description="most images in one prompt; older ones are evicted")
    max_image_tokens: PositiveInt | None = Field(None, description="cap on the tokens of each image")
    processor_kwargs: JsonObject = Field({}, description="the engine's own --mm-processor-kwargs, as JSON")
    oversize: Literal["resize", "reject"] = Field("resize", description="what to do with an image that does not fit")
    chat_template: Path | None = Field(None, description="Jinja chat template to inject")

    api_key: str | None = Field(None, repr=False, description="key that clients must send")
    upstream_api_key: str | None = Field(None, repr=False, description="key to send to the engine")
    allow_media_host: Names = Field([], description="non-public host that media URLs may name; repeatable")
    allow_client_template: bool = Field(False, description="forward a client's own chat_template")
    allow_image_uuid: bool = Field(False, description="forward a client's image uuid, vLLM's shared cache key")

    max_body_mib: PositiveInt = Field(128, description="largest request body, and most media fetched for one")
    max_image_mib: PositiveInt = Field(64, description="largest image, PDF, video or audio file")
    max_image_megapixels: PositiveInt = Field(120, le=178, description="largest image")
    max_media_parts: PositiveInt = Field(1024, description="most images and frames in a request")
    max_json_depth: int = Field(128, ge=8, le=190, description="deepest JSON nesting")
    max_pdf_pages: PositiveInt = Field(32, description="most pages in a PDF")
    max_video_frames: PositiveInt = Field(32, description="frames that a video is sampled to")
    fetch_timeout: PositiveFloat = Field(10, description="seconds for one media URL")
    max_redirects: int = Field(3, ge=0, description="redirects for one media URL")
    max_inflight_mib: PositiveInt = Field(512, description="bodies and fetched media held at once, per worker")
    max_inflight_megapixels: PositiveInt = Field(128, description="pixels decoded at once, per worker")
    cache_mib: PositiveInt = Field(128, description="cache of rendered images, per worker")

    @classmethod
    def settings_customise_sources(cls, settings_cls: Any, init_settings: Any, *_: Any, **__: Any) -> tuple[Any, ...]:
        return (init_settings,)  # `load` does the layering, so that a Settings(...) is just what it is given

    @field_validator("upstream")
    @classmethod
    def _engine_root(cls, value: str) -> str:
        try:
            url = httpx.URL(value)
        except httpx.InvalidURL as error:
            raise ValueError(str(error)) from None
        if url.scheme not in ("http", "https") or not url.host or url.query:
            raise ValueError("expected a URL such as http://localhost:8000")
        if url.userinfo:
            raise ValueError("credentials do not belong in the URL: use --upstream-api-key")
        return str(url).rstrip("/").removesuffix("/v1")

    @field_validator("engine_release")
    @classmethod
    def _a_release(cls, value: str | None) -> str | None:
        return value and str(Version(value))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def load(flags: Mapping[str, Any], config: Path | None = None) -> Settings:
    """Flags win over variables, and variables over the file."""
    variables = EnvSettingsSource(Settings)()
    if str(variables.get("port")).startswith("tcp://"):
        del variables["port"]  # Kubernetes sets VLM_PROXY_PORT itself, for a Service named vlm-proxy
    try:
        return Settings(**{**(_read_file(config) if config else {}), **variables, **flags})
    except ValidationError as error:
        problems = (f"{flag(str(e['loc'][0]))}: {e['msg'].removeprefix('Value error, ')}" for e in error.errors())
        raise ConfigError("; ".join(problems)) from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        content = read_yaml(path) or {}
    except (OSError, yaml.YAMLError) as error:
        raise ConfigError(f"--config: {error}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path}: expected `key: value` lines")
    values = {str(key).replace("-", "_"): value for key, value in content.items()}
    for key in sorted(values.keys() - Settings.model_fields.keys()):
        close = difflib.get_close_matches(key, Settings.model_fields, 1)
        raise ConfigError(f"{path}: unknown key {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    if isinstance(values.get("engine_release"), float):
        raise ConfigError(f"{path}: put engine_release in quotes, or YAML reads 0.10 as 0.1")
    return values
