"""How a model's maker says to serve it: the fields that a request needs, and the flags that the engine needs."""

from typing import Annotated, Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

# The proxy reads these itself, or they are the client's alone to give.
_NO_DEFAULTS = {
    *("model", "messages", "prompt", "input", "stream", "stream_options", "n", "tools", "chat_template"),
    *("stop", "stop_token_ids", "max_completion_tokens", "mm_processor_kwargs"),
}


def checked_defaults(defaults: dict[str, Any]) -> dict[str, Any]:
    """Raises a `ValueError` unless all of these request fields can have such a default."""
    barred = _NO_DEFAULTS & defaults.keys()
    if barred:
        raise ValueError(f"{min(barred)} cannot have a default")
    limit = defaults.get("max_tokens", 1)
    if type(limit) is not int or limit < 1:
        raise ValueError("max_tokens must be a positive integer")
    if not isinstance(defaults.get("chat_template_kwargs", {}), dict):
        raise ValueError("chat_template_kwargs must be a mapping")
    return defaults


class Defaults(BaseModel):
    """Values for requests that leave a field out. These fields mean the same on every engine that has them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    temperature: NonNegativeFloat | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: PositiveInt | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    repetition_penalty: PositiveFloat | None = None
    skip_special_tokens: bool | None = None

    @property
    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}


class Launch(BaseModel):
    """Flags that some versions of an engine should be started with, and the request fields that go with them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    engine: str
    """The engine, named as in `--engine`."""
    releases: Annotated[str, AfterValidator(lambda text: str(SpecifierSet(text)))] = ""
    """The versions that it applies to, such as `>=0.12`. The default is all."""
    flags: str
    """The engine's flags."""
    purpose: str
    """It completes the sentence "This model needs a launch flag to ..."."""
    defaults: Annotated[dict[str, Any], AfterValidator(checked_defaults)] = {}
    """Request fields that go with the flags. They are sent even if the flags are missing, so must do no harm."""

    def is_for(self, engine: str, version: Version) -> bool:
        return self.engine == engine and version in SpecifierSet(self.releases)
