"""All that was discovered about one served model. Stages read this, and never a model's or an engine's name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from proxy.core.conversation import Json, Visual
from proxy.engines import Dialect
from proxy.engines.bugs import Bug
from proxy.engines.prompting import TemplateBehavior
from proxy.models.files import ModelFiles
from proxy.models.geometry import Geometry
from proxy.models.geometry.cells import Cells
from proxy.models.geometry.measured import Measured
from proxy.models.profile import Profile
from proxy.models.recipe import Launch
from proxy.models.tokenizer import LocalTokenizer

CAUTIOUS_PIXELS = 2_100_000  # Images are kept within this area when their cost is unknown. Full HD passes.
NOTE = "[image omitted]\n"  # This text replaces an evicted image.


@dataclass(frozen=True)
class Stop:
    """A token or string at which a reply must end."""

    text: str
    id: int | None  # This is None if the text is not one token, or no tokenizer could be asked.
    from_operator: bool = False

    @cached_property
    def could_be_prose(self) -> bool:
        """Whether it could also be ordinary text, as </s> is in HTML."""
        return not self.from_operator and bool(re.fullmatch(r"</?[A-Za-z][A-Za-z0-9]*>", self.text))


@dataclass(frozen=True)
class ControlTokens:
    """Patterns for the text that the model or its engine would read as a token, by the place where that does harm."""

    in_text: re.Pattern[str]  # These are the media and turn tokens.
    media: re.Pattern[str]
    # The template frames a tool's result and a call's arguments with its tool and reasoning tags, so there they count.
    in_tool_data: re.Pattern[str]
    # In an earlier answer, a stray tag counts too if the template would drop the text after it.
    in_past_answer: re.Pattern[str]
    # Where the engine lets clients type the placeholder of a sound, that placeholder does not count.
    beside_sound: re.Pattern[str]


@dataclass(frozen=True)
class Origins:
    """Where the findings came from, in words. Empty where there was no source."""

    files: str = ""
    profile: str = ""
    context: str = ""
    cost: str = ""  # It is set if the cost of images was learned.


@dataclass(frozen=True)
class ModelInfo:
    """What discovery found about one model on one engine. A request keeps the one that it began with."""

    name: str
    dialect: Dialect
    profile: Profile
    prompting: TemplateBehavior
    stops: tuple[Stop, ...]
    control: ControlTokens
    context_length: int | None
    sees_images: bool = True  # Only some engines tell that a model does not.
    shares_context: bool = False  # The calls that the engine works on at once must fit the context together.
    context_is_guess: bool = False  # It is from the files, and the engine may have been started with another.
    eos_is_not_end_of_turn: bool = False  # Its files show that its EOS is not its end of turn.
    # These are the ids of the special tokens that its files list.
    added_ids: Mapping[str, int] = field(default_factory=dict)
    vision_ids: frozenset[int] = frozenset()
    files: ModelFiles = field(default_factory=ModelFiles)
    measured: Geometry | None = None  # It was learned by probing, since there is no profile or the profile was wrong.
    bugs: tuple[Bug, ...] = ()
    tokenizer: LocalTokenizer | None = None
    one_turn_tokens: int = 256  # The prompt of a one-word question has this many tokens.
    template_overhead_tokens: int = 0  # The engine's prompt is this much longer than the one that we render to count.
    note_tokens: int = len(NOTE)
    origins: Origins = Origins()
    warnings: tuple[str, ...] = ()  # Each names something that could not be found, and the flag to set.

    @cached_property
    def geometry(self) -> Geometry:
        geometry: Geometry = self.measured or self.profile.geometry
        if isinstance(geometry, Cells) and self.dialect.capabilities.takes_sides_under_a_cell and not self.measured:
            geometry = geometry.changed({"min_side": min(geometry.min_side, Geometry.model_fields["min_side"].default)})
        for bug in self.bugs:
            geometry = geometry.changed(bug.geometry)
        return geometry

    @cached_property
    def launch(self) -> tuple[Launch, ...]:
        """The flags that the profile names for this version of the engine."""
        return tuple(each for each in self.profile.launch if each.is_for(self.dialect.name, self.dialect.version))

    @cached_property
    def defaults(self) -> Json:
        """The profile's defaults for request fields, as far as this engine takes them."""
        taken = self.dialect.capabilities.sampling_fields
        defaults = {name: value for name, value in self.profile.defaults.fields.items() if name in taken}
        for launch in self.launch:
            defaults |= launch.defaults
        return defaults

    @property
    def knows_cost(self) -> bool:
        """Whether the geometry gives the cost of every size, rather than a guess or an estimate."""
        return not isinstance(self.measured, Measured) if self.measured else self.profile.has_geometry

    @property
    def follows_profile(self) -> bool:
        """Whether the costs are those of the model's own processor, which are sure enough to refuse a request on."""
        return self.dialect.capabilities.uses_models_processor and self.profile.has_geometry and not self.measured

    @property
    def needs_caution(self) -> bool:
        """Whether images must be kept small, since their cost is unknown and an overflow would stop the engine."""
        is_guessed = not self.profile.has_geometry and not self.measured
        return is_guessed and not self.dialect.capabilities.survives_overflow

    def is_clip(self, visual: Visual) -> bool:
        """Whether its frames go to the engine as one video, rather than as images."""
        if not visual.is_video or visual.as_images:
            return False
        takes = self.prompting.video
        if len(visual.sources) == 1 and not visual.is_thinned:
            return takes.files  # The video has not been loaded yet, and a single source is most likely a file.
        if visual.timeline.file:
            return takes.files and visual.timeline.length > 1
        return takes.lists and visual.frame_count > 1

    def image_count(self, visual: Visual) -> int:
        """Returns how many images the visual counts as, against the engine's limit on images."""
        return 0 if self.is_clip(visual) else visual.frame_count

    def billed_frames(self, visual: Visual) -> int:
        """Returns the visual's cost as a multiple of what one of its frames would cost as an image."""
        if self.profile.video and self.is_clip(visual):
            return -(-visual.frame_count // self.profile.video.frames_per_step)
        return visual.frame_count

    @cached_property
    def may_reason(self) -> bool:
        """Whether the engine could be running a reasoning parser, going by the model's template and tokens."""
        spelled = " ".join([self.prompting.template.source, *self.added_ids]).lower()
        return not self.added_ids or any(word in spelled for word in ("think", "thought", "reason", "channel"))
