"""Known bugs of engine versions, from `configs/engine-bugs.yaml`."""

from functools import cache
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import BaseModel, ConfigDict, PositiveInt

from proxy.core.conversation import Size
from proxy.core.resources import CONFIGS, read_yaml


class Bug(BaseModel):
    """A bug that some engine versions have with one model family, and how a request avoids it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    engine: str
    releases: str
    profile: str
    reason: str
    geometry: dict[str, Any] = {}
    from_images: PositiveInt = 1
    fit_within: Size | None = None


def of_version(engine: str, version: Version) -> tuple[Bug, ...]:
    return tuple(bug for bug in _known() if bug.engine == engine and version in SpecifierSet(bug.releases))


@cache
def _known() -> list[Bug]:
    return [Bug.model_validate(entry) for entry in read_yaml(CONFIGS / "engine-bugs.yaml")]
