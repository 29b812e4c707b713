"""A model family, as one file of `configs/models/` describes it, and how a model is matched to one."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, PositiveInt

from proxy.errors import ConfigError
from proxy.models.files import ModelFiles
from proxy.models.geometry import AnyGeometry
from proxy.shipped import CONFIGS, read_yaml

GENERIC = "generic"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())


class Match(_Strict):
    model_types: tuple[str, ...] = ()
    except_architectures: re.Pattern[str] | None = None
    names: re.Pattern[str] | None = None  # searched in the lower-cased name, when there is no config.json


class Turns(_Strict):
    """The chat format. Tokens are strings: their ids differ by backbone and by fine-tune."""

    stops: tuple[str, ...] = ()
    tokens: tuple[str, ...] = ()  # what else opens or closes a turn
    template: str | None = None  # in configs/templates, for engines that have none


class Backbone(_Strict):
    names: re.Pattern[str]
    turns: Turns


class Video(_Strict):
    """For families whose engines take a list of frames as one video."""

    frames_per_step: PositiveInt  # this many frames cost as much as one image
    floor_tokens: PositiveInt


class Profile(_Strict):
    name: str
    title: str
    match: Match = Match()
    placeholder: str | None = None  # what vLLM expands into an image
    pad: str | None = None  # the token that it repeats
    vision_tokens: tuple[re.Pattern[str], ...] = ()
    turns: Turns = Turns()
    backbones: dict[str, Backbone] = {}  # by the language model's type, where the chat format differs
    geometry: AnyGeometry
    floor_tokens: PositiveInt  # the budget shrinks no image below this
    video: Video | None = None
    pixel_coordinates: bool = False  # it gives boxes and points in pixels of the image that it saw
    # Who writes the placeholders on LMDeploy: its own code, for parts in order or for the first text part only,
    # or the model's template.
    lmdeploy: Literal["ordered", "first_text", "template"] = "template"

    @property
    def is_generic(self) -> bool:
        return self.name == GENERIC

    def adapted(self, files: ModelFiles, names: Iterable[str], processor_kwargs: dict[str, Any]) -> Self:
        """This profile with the model's backbone and with the geometry that its files state."""
        backbone = self.backbones.get(files.backbone or "")
        if not files.backbone:
            backbone = next((b for name in names for b in self.backbones.values() if b.names.search(name)), None)
        geometry = self.geometry
        for label, source in [
            *([] if self.is_generic else files.image_settings),
            ("--processor-kwargs", processor_kwargs),
        ]:
            try:
                geometry = geometry.configured(source)
            except (ValueError, TypeError) as error:
                raise ConfigError(f"{label} has an image setting that makes no sense: {error}") from None
        return self.model_copy(update={"geometry": geometry, "turns": backbone.turns if backbone else self.turns})


@cache
def profiles() -> dict[str, Profile]:
    paths = sorted((CONFIGS / "models").glob("*.yaml"))
    return {path.stem: Profile.model_validate({"name": path.stem, **read_yaml(path)}) for path in paths}


def named(name: str) -> Profile:
    if name not in profiles():
        raise ConfigError(f"--profile: there is no {name!r}; choose from {', '.join(profiles())}")
    return profiles()[name]


def choose(
    files: ModelFiles, names: Iterable[str], wanted: str | None, processor_kwargs: dict[str, Any]
) -> tuple[Profile, str]:
    """The profile for a model, and what decided it."""
    names = [_telling_part(name) for name in names]
    profile, reason = (named(wanted), "--profile") if wanted else _detect(files, names)
    return profile.adapted(files, names, processor_kwargs), reason


def _detect(files: ModelFiles, names: list[str]) -> tuple[Profile, str]:
    if model_type := files.config.get("model_type"):  # then a name that says otherwise is wrong
        for profile in profiles().values():
            barred = profile.match.except_architectures
            if model_type in profile.match.model_types and not (
                barred and barred.search(str(files.config.get("architectures")))
            ):
                return profile, "config.json"
        return named(GENERIC), f"config.json: no profile fits {model_type}"
    for name in names:
        for profile in profiles().values():
            if profile.match.names and profile.match.names.search(name):
                return profile, "the model's name"
    return named(GENERIC), "no files, and the name tells nothing"


def _telling_part(name: str) -> str:
    return name.lower().rstrip("/").split("/snapshots/")[0]  # a path in the hub's cache ends in a hash
