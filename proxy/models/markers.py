"""The spellings of "an image goes here" that clients type, whatever model they talk to."""

import re
from functools import cache

from pydantic import BaseModel, ConfigDict

from proxy.core.resources import CONFIGS, read_yaml


class Marker(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    pattern: re.Pattern[str]
    prose: bool = False  # it could be ordinary text


@cache
def markers() -> tuple[Marker, ...]:
    return tuple(Marker.model_validate(entry) for entry in read_yaml(CONFIGS / "markers.yaml"))
