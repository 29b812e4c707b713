"""A model family, as one file of `configs/models/` describes it, and how a model is matched to one."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from proxy.core.errors import ConfigError
from proxy.core.resources import CONFIGS
from proxy.models.coordinate_forms import Forms, default_forms, resolve_forms
from proxy.models.files import ModelFiles
from proxy.models.geometry import AnyGeometry
from proxy.models.markers import with_number
from proxy.models.profile_files import ProfileFile, read_folder
from proxy.models.recipe import Defaults, Launch

GENERIC = "generic"
_LEARNED = "learned"
# A page is written out as text without coordinates, as DocTags, or with boxes in some other notation.
PageFormat = Literal["text", "doctags", "boxes"]


def _finds_a_token(pattern: re.Pattern[str]) -> re.Pattern[str]:
    if pattern.search("") or pattern.flags != re.UNICODE:  # It is joined with other patterns.
        raise ValueError("must not match empty text or set flags; a literal | is written \\|")
    return pattern


_Token = Annotated[str, Field(min_length=1)]
_TokenPattern = Annotated[re.Pattern[str], AfterValidator(_finds_a_token)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())


class Match(_Strict):
    """The rules by which a model is recognised as one of a family, from its config.json or else from its name."""

    model_types: tuple[str, ...] = ()
    """Values of `model_type` in config.json."""
    vision_types: tuple[str | None, ...] = ()
    """Where families share a model type, the types of this one's vision encoders. `null` matches none stated."""
    text_types: tuple[str | None, ...] = ()
    """The same for the types of its language models."""
    architectures: re.Pattern[str] | None = None
    """A regular expression that must be found in the config's `architectures`."""
    except_architectures: re.Pattern[str] | None = None
    """A regular expression that must not be found there."""
    names: re.Pattern[str] | None = None
    """A regular expression that is searched in the lower-cased name, when the types cannot decide."""
    fine_tune: bool = False
    """It has the config of its base, so its name or its `tokens` must fit too. Such profiles are tried first."""
    tokens: tuple[_Token, ...] = ()
    """A fine-tune is also recognised if its vocabulary has all of these."""

    @model_validator(mode="after")
    def _can_tell_a_fine_tune(self) -> Self:
        if self.fine_tune and not (self.model_types and (self.names or self.tokens)):
            raise ValueError("a fine_tune needs its base's model_types, and names or tokens")
        if self.tokens and not self.fine_tune:
            raise ValueError("tokens are read only with fine_tune: true")
        return self

    def fits_config(self, files: ModelFiles) -> bool:
        barred, architectures = self.except_architectures, str(files.config.get("architectures"))
        return (
            files.config.get("model_type") in self.model_types
            and (not self.vision_types or files.vision_type in self.vision_types)
            and (not self.text_types or files.backbone in self.text_types)
            and (not self.architectures or bool(self.architectures.search(architectures)))
            and not (barred and barred.search(architectures))
        )

    def fits_vocabulary(self, files: ModelFiles) -> bool:
        return bool(self.tokens) and files.added_tokens.keys() >= set(self.tokens)

    def fits_name(self, name: str) -> bool:
        return bool(self.names and self.names.search(name))


class Turns(_Strict):
    """The chat format. Tokens are strings: their ids differ by backbone and by fine-tune."""

    stops: tuple[_Token, ...] = ()
    """The tokens that end a reply, with the end of turn first. A token between tool calls is not one."""
    tokens: tuple[_Token, ...] = ()
    """The other tokens that open or close a turn."""
    template: str | None = None
    """The chat template for engines that have none: a file beside the profile, or one in configs/templates."""


class Backbone(_Strict):
    """A language model on which some of a family's models are built, and its chat format."""

    names: re.Pattern[str]
    """A regular expression for the names of such models, for when there are no files."""
    turns: Turns
    """Its chat format, with the keys of `turns`."""


class Video(_Strict):
    """What a video costs this family, for when it has to be shrunk."""

    frames_per_step: PositiveInt
    """This many frames cost as much as one image."""
    floor_tokens: PositiveInt
    """The budget shrinks no frame below this."""
    fps: PositiveFloat | None = None
    """The engine takes this many frames a second of a file. If this is unset, it takes 32 in all."""
    timed_by_fps: bool = False
    """The processor times the frames by the request's `fps`, whatever the file's rate is."""


class Audio(_Strict):
    """What this family hears of one recording, and what that costs."""

    tokens_per_second: PositiveFloat
    """A second of sound costs this much."""
    max_seconds: Annotated[float, Field(ge=1)] | None = None
    """The processor drops the rest of a recording, so a longer one is sent in parts."""


class Profile(_Strict):
    """All that the proxy knows about one model family. The fields are the keys of its YAML file."""

    name: str
    family: str  # This names the profile at the root of what it extends, or else itself.
    title: str
    """The models' name, for people."""
    verified: bool = True
    """It is `false` if the costs were never compared with the model's real processor."""
    match: Match = Match()
    """How a model is recognised as one of this family."""
    placeholder: _Token | None = None
    """vLLM expands this into an image. `{n}` stands for the image's number in the request, from 1."""
    pad: _Token | None = None
    """The expanded placeholder repeats this token."""
    vision_tokens: tuple[_TokenPattern, ...] = ()
    """Regular expressions for the tokens that must be escaped in typed text. Leave out grounding tokens."""
    images_first: bool = False
    """It was trained only on prompts that begin with the image, so an engine may move images to the front."""
    turns: Turns = Turns()
    """The chat format."""
    spells_stops: bool = False
    """It may end its turn by writing a stop token out as text, so replies are cut there."""
    backbones: dict[str, Backbone] = {}
    """Other chat formats, by the type of the language model."""
    geometry: AnyGeometry
    """A `scheme` and its keys, which the model's files and `--processor-kwargs` override. Where no scheme is known to
    fit, it is `learned`, and the engine is measured."""
    has_geometry: bool = True  # Without one, `geometry` is only a first guess. A file cannot set this.
    geometry_is_final: bool = False
    """The geometry was measured on the engine, so the model's files do not override it."""
    floor_tokens: PositiveInt
    """The budget shrinks no image below this. If the model's cost is fixed, give that cost."""
    split: Literal["pages"] | None = None
    """With `pages`, it reads one page a prompt, so a document gets one call for each page."""
    page_prompts: dict[str, PageFormat] = {}
    """The prompts that ask for all the text of a page, each with its answer's format: `text`, `doctags` or `boxes`.
    Their answers are checked, and the first is the usual one. An empty prompt stands for the image alone, and an image
    marker shows where the maker puts the image. They replace a parent's."""
    video: Video | None = None
    """What a video costs, for when it has to be shrunk."""
    audio: Audio | None = None
    """What it hears of one recording, and what that costs."""
    defaults: Defaults = Defaults()
    """Values for requests that leave a field out: `temperature`, `top_p`, `top_k`, `min_p`, `repetition_penalty` and
    `skip_special_tokens`. They outrank the engine's own, so give only what the model needs."""
    launch: tuple[Launch, ...] = ()
    """A list of the launch flags that it needs, which `doctor` names."""
    reply_wrappers: tuple[_Token, ...] = ()
    """The model puts these tags around its answer, and `--strip-wrappers` removes them."""
    coordinates: Literal["pixels", "relative", "none", "unknown"] = "unknown"
    """It gives boxes and points in `pixels` of the image that it saw, `relative` to its size, or `none` at all. The
    default is `unknown`. `pixel_coordinates: true` and `false` are read as `pixels` and `relative`."""
    coordinate_forms: Annotated[Forms, BeforeValidator(resolve_forms)] = Field(default_factory=default_forms)
    """A list of the forms in which it writes coordinates, as the names of sets or as mappings."""
    lmdeploy: Literal["ordered", "first_text", "prepended", "template"] = "template"
    """What places images on LMDeploy. The default is the model's `template`. Otherwise it is LMDeploy's own code, which
    keeps the parts `ordered`, reads markers in the `first_text` part only, or has all images `prepended` to that part,
    whether markers were typed or not."""
    lmdeploy_newline: bool = False
    """That code writes a newline after an image part, but none after a typed marker."""
    lmdeploy_hints: Literal["url", "kwargs"] | None = None
    """LMDeploy reads its size hints beside the `url`, or in the `kwargs` of `mm_processor_kwargs`."""

    @property
    def is_generic(self) -> bool:
        return self.name == GENERIC

    def placeholder_for(self, number: int) -> str:
        """The placeholder of a request's image, counted from 1 across all its messages."""
        return with_number(self.placeholder or "", number)

    def adapted(self, files: ModelFiles, names: Iterable[str], processor_kwargs: dict[str, Any]) -> Self:
        """Returns this profile with the model's backbone and with the geometry that its files state."""
        backbone = self.backbones.get(files.backbone or "")
        if not files.backbone:
            backbone = next((b for name in names for b in self.backbones.values() if b.names.search(name)), None)
        geometry = self.geometry
        for label, source in [
            *(files.image_settings if self.has_geometry and not self.geometry_is_final else []),
            ("--processor-kwargs", processor_kwargs),
            ("--processor-kwargs", processor_kwargs.get("images_kwargs") or {}),
        ]:
            try:
                geometry = geometry.configured(source)
            except (ValueError, TypeError, AttributeError) as error:
                raise ConfigError(f"{label} has an image setting that makes no sense: {error}") from None
        return self.model_copy(update={"geometry": geometry, "turns": backbone.turns if backbone else self.turns})


def profiles(folder: Path | None = None) -> dict[str, Profile]:
    """Returns the profiles in the order in which they are tried: the operator's, read anew each time, then ours."""
    files = read_folder(folder.expanduser(), _shipped_files()) if folder else {}
    custom = _fine_tunes_first({name: _with_templates(_validated(file), file) for name, file in files.items()})
    return custom | {name: profile for name, profile in _shipped().items() if name not in custom}


def named(name: str, folder: Path | None = None) -> Profile:
    known = profiles(folder)
    if name not in known:
        raise ConfigError(f"--profile: there is no {name!r}; choose from {', '.join(known)}")
    return known[name]


def choose(
    files: ModelFiles,
    names: Iterable[str],
    wanted: str | None,
    processor_kwargs: dict[str, Any],
    folder: Path | None = None,
) -> tuple[Profile, str]:
    """Returns the profile for a model, and what decided it."""
    names = [_without_snapshot(name) for name in names]
    profile, reason = (named(wanted, folder), "--profile") if wanted else _detect(files, names, profiles(folder))
    return profile.adapted(files, names, processor_kwargs), reason


def _detect(files: ModelFiles, names: list[str], known: dict[str, Profile]) -> tuple[Profile, str]:
    model_type = files.config.get("model_type")
    if model_type:  # Then a name that says otherwise is wrong.
        for profile in known.values():
            if reason := _claim(profile.match, files, names, known):
                return profile, reason
        return known[GENERIC], f"config.json: no profile fits {model_type}"
    operators = [profile for name, profile in known.items() if profile is not _shipped().get(name)]
    for candidates in (operators, list(known.values())):
        for name in names:
            for profile in candidates:
                if profile.match.fits_name(name):
                    return profile, "the model's name"
    return known[GENERIC], "no files, and the name tells nothing"


def _claim(match: Match, files: ModelFiles, names: list[str], known: dict[str, Profile]) -> str | None:
    """Returns what shows that a model with a config.json is of this family, if anything does."""
    if not match.model_types:
        return "the model's name" if any(map(match.fits_name, names)) else None
    if not match.fits_config(files):
        return None
    if not match.fine_tune:
        return "config.json"
    if match.fits_vocabulary(files):
        return "config.json and the vocabulary"
    # Only the first name that fits some family counts, since a base model may be served under a fine-tune's name.
    family_names = (name for name in names if any(profile.match.fits_name(name) for profile in known.values()))
    return "config.json and the model's name" if match.fits_name(next(family_names, "")) else None


def _without_snapshot(name: str) -> str:
    return name.lower().rstrip("/").split("/snapshots/")[0]  # A path in the hub's cache ends in a hash.


@cache
def _shipped_files() -> dict[str, ProfileFile]:
    return read_folder(CONFIGS / "models", {})


@cache
def _shipped() -> dict[str, Profile]:
    return _fine_tunes_first({name: _validated(file) for name, file in _shipped_files().items()})


def _fine_tunes_first(by_name: dict[str, Profile]) -> dict[str, Profile]:
    return dict(sorted(by_name.items(), key=lambda item: not item[1].match.fine_tune))


def _validated(file: ProfileFile) -> Profile:
    keys = file.keys | {"name": file.path.stem, "family": file.family, "has_geometry": file.path.stem != GENERIC}
    if keys.get("geometry") == _LEARNED:
        keys |= {"geometry": _shipped_files()[GENERIC].keys["geometry"], "has_geometry": False}
    try:
        return Profile.model_validate(keys)
    except ValidationError as error:
        # A misspelt key also makes the right one go missing, and its error is the more useful of the two.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        steps = [str(step) for step in first["loc"]]
        if steps[0] == "geometry":  # Pydantic's second step is the scheme's name, which is no key.
            steps[1:2] = ["scheme"] if first["type"].startswith("union_tag") else []
        problem = "there is no such key" if first["type"] == "extra_forbidden" else first["msg"]
        raise file.error(".".join(steps), problem) from None


def _with_templates(profile: Profile, file: ProfileFile) -> Profile:
    def located(turns: Turns, key: str) -> Turns:
        return turns.model_copy(update={"template": turns.template and file.template(key, turns.template)})

    backbones = {
        name: Backbone(names=backbone.names, turns=located(backbone.turns, f"backbones.{name}.turns.template"))
        for name, backbone in profile.backbones.items()
    }
    return profile.model_copy(update={"turns": located(profile.turns, "turns.template"), "backbones": backbones})
