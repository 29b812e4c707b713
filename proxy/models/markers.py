"""The spellings of "an image goes here" that clients type, whatever model they talk to."""

import re
from functools import cache

from pydantic import BaseModel, ConfigDict

from proxy.core.resources import CONFIGS, read_yaml

IMAGE_NUMBER = "{n}"  # In a placeholder, this stands for the image's number.


def with_number(placeholder: str, number: int) -> str:
    """Returns the placeholder for the image with this number. Most families do not number theirs."""
    return placeholder.replace(IMAGE_NUMBER, str(number))


class Marker(BaseModel):
    """One entry of `configs/markers.yaml`: a pattern for text that clients type where an image goes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    pattern: re.Pattern[str]
    prose: bool = False  # The marker could also be ordinary text.


@cache
def markers() -> tuple[Marker, ...]:
    return tuple(Marker.model_validate(entry) for entry in read_yaml(CONFIGS / "markers.yaml"))
