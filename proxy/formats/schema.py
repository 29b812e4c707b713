"""The fields that the proxy itself reads. All others are the engine's to judge."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError


def _no_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a valid integer")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


# Engines take 100.0 and "100" for 100, and "true" for true, so these are as lenient.
Count = Annotated[int, BeforeValidator(_no_booleans), Field(gt=0, lt=1 << 63)]
# Some engines take 0, and read -1 and -2 as no limit.
AnswerLimit = Annotated[int, BeforeValidator(_no_booleans), Field(ge=-2, lt=1 << 63)]
Stops = Annotated[list[Annotated[str, Field(max_length=1024)]], BeforeValidator(_listed), Field(max_length=256)]


class SamplingFields(BaseModel):
    """The fields of a request that the proxy itself reads."""

    model: str | None = None
    stream: bool | None = None
    stream_options: Json | None = None
    n: Count | None = None
    max_tokens: AnswerLimit | None = None
    max_completion_tokens: AnswerLimit | None = None
    stop: Stops | None = None
    stop_token_ids: list[int] | None = None
    ignore_eos: bool | None = None
    include_stop_str_in_output: bool | None = None
    tools: list[Json] | None = None
    chat_template: str | None = None
    chat_template_kwargs: Json | None = None
    mm_processor_kwargs: Json | None = None


class MessageFields(BaseModel):
    """The fields of a message that the proxy itself reads, apart from its content."""

    role: str = Field(pattern=r"^[A-Za-z][\w-]{0,63}$")
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None


class HintFields(BaseModel):
    """What a client can say about the size at which an image is to be seen."""

    detail: str | None = None
    max_dynamic_patch: Count | None = None
    max_patches: Count | None = None
    min_pixels: Count | None = None
    max_pixels: Count | None = None


SIZE_HINTS = tuple(name for name in HintFields.model_fields if name != "detail")
Schema = TypeVar("Schema", bound=BaseModel)


def validate(schema: type[Schema], value: Any, path: str) -> Schema:
    if not isinstance(value, dict):
        raise malformed(path, "Expected a JSON object")
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        raise malformed((path + steps).lstrip("."), first["msg"].removeprefix("Value error, ")) from None


def malformed(path: str, problem: str) -> ProxyError:
    return ProxyError(ErrorCode.INVALID_REQUEST, f"{path or 'The body'}: {problem}.", path or None)
