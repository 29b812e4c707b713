"""One round of learning: check the geometry that is known, else fit one, else go by the costs of single sizes."""

import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from proxy.core.conversation import Size
from proxy.discovery.learning import fitting, meters, sizes
from proxy.discovery.learning.clues import Clues
from proxy.discovery.learning.meters import FEWEST_PLAUSIBLE, SLACK_TOKENS, Meter
from proxy.discovery.learning.survey import Survey
from proxy.discovery.model_info import CAUTIOUS_PIXELS, ModelInfo
from proxy.engines import bugs
from proxy.engines.base import EngineQuery
from proxy.models.geometry import Geometry
from proxy.models.geometry.cells import Cells
from proxy.models.geometry.measured import Measured
from proxy.settings.schema import SanitizerSettings

log = logging.getLogger(__name__)
_NEARLY_RIGHT = 0.05
_UNSEEN_KEYS = {"min_side", "max_aspect", "center_crop", "overview_side"}  # Token counts do not reveal these.
_UNSQUEEZED = (Size(224, 224), Size(448, 336), Size(448, 448), Size(1024, 768))


class Outcome(NamedTuple):
    """The model as it is now known, and the meter that told, if any did."""

    model: ModelInfo
    meter: Meter | None = None


async def find(
    discovered: ModelInfo, current: ModelInfo, settings: SanitizerSettings, query: EngineQuery, recheck: Sequence[Size]
) -> Outcome:
    """`discovered` is the model before any learning. `recheck` has clients' sizes whose cost was mispredicted."""
    survey = await _first_survey(discovered, settings, query)
    if survey is None:
        return Outcome(current if recheck else _unmeasured(current))
    if recheck:
        survey.meter = replace(survey.meter, proven_pixels=max(size.area for size in recheck))
        await survey.add(recheck)
    elif current.knows_cost:
        await survey.add(_checks(current, survey.meter))
    if current.knows_cost and survey.agrees_with(current.geometry):
        return Outcome(current, survey.meter)

    profile = discovered.profile
    fitted = await fitting.fit(survey, Clues.of(discovered))
    if profile.has_geometry and _holds(survey, profile.geometry, has_rival=fitted is not None):
        return Outcome(discovered, survey.meter)
    geometry = fitted or Measured(samples=survey.costs)
    kept = profile.geometry.model_dump(include=_UNSEEN_KEYS & type(geometry).model_fields.keys())
    geometry = geometry.model_copy(update=kept)
    origin = _origin(survey, fitted)
    log.info("Images:   %s", origin)
    if profile.has_geometry and discovered.dialect.capabilities.uses_models_processor:
        log.info("Images do not cost what the profile %s says, so the engine's own costs are used.", profile.name)
    if fitted and not isinstance(fitted, type(profile.geometry)):
        # A scheme that saves tokens by squeezing must not be allowed to make a strip of a square.
        least = min(fitted.tokens(size) or 0 for size in _UNSQUEEZED)
        profile = profile.model_copy(update={"floor_tokens": max(profile.floor_tokens, least)})
    model = replace(discovered, measured=geometry, profile=profile, origins=replace(discovered.origins, cost=origin))
    return Outcome(model, survey.meter)


async def _first_survey(model: ModelInfo, settings: SanitizerSettings, query: EngineQuery) -> Survey | None:
    """Begins a survey with the first meter whose count includes an image."""
    async for meter in _meters(model, settings, query):
        survey = Survey(meter, query)
        await survey.add([sizes.SMALL])
        if survey.too_long:  # A square is the cheapest shape for a model that tiles.
            await survey.add([Size(225, 225)])
        if max(survey.costs.values(), default=0) >= FEWEST_PLAUSIBLE:
            return survey
    return None


async def _meters(model: ModelInfo, settings: SanitizerSettings, query: EngineQuery) -> AsyncIterator[Meter]:
    dialect, behavior = model.dialect, model.prompting
    is_fragile = bool(bugs.of_version(dialect.name, dialect.version))
    takes_images = model.sees_images and not (behavior.cannot_chat or behavior.cannot_place_images)
    if settings.probe != "off" and takes_images and not is_fragile:
        # An engine that should count images and does not may be older than it was taken for.
        is_sturdy = dialect.capabilities.survives_overflow and not dialect.capabilities.counts_prompts
        async for meter in meters.of_engine(model, query, may_generate=settings.probe == "auto" and is_sturdy):
            yield meter
    # Where a bug is avoided by sizing, only the geometry of the family that has the bug can tell the fatal sizes.
    is_free = not model.profile.has_geometry and not any(bug.geometry for bug in model.bugs)
    if is_free and (local := await meters.of_processor(model.files, settings.processor_kwargs)):
        yield local


def _checks(model: ModelInfo, meter: Meter) -> list[Size]:
    """A few sizes that show whether the geometry is right. The largest is as large as the proxy would send it."""
    geometry = model.geometry
    may_round_otherwise = isinstance(geometry, Cells) and not model.dialect.capabilities.uses_models_processor
    halves = [sizes.HALF_CELLS] if may_round_otherwise else []
    if meter.is_costly:
        return [*sizes.FEW_CHECKS, *halves]
    largest = sizes.PHOTO if meter.takes(sizes.PHOTO) else Size(2048, 1536)
    room = (model.context_length or 0) * 7 // 8
    if 0 < room < (geometry.tokens(largest) or 0):
        largest = geometry.shrink(largest, room)
    return [geometry.in_range(size) for size in (*sizes.CHECKS, *halves, largest)]


def _holds(survey: Survey, profiled: Geometry, has_rival: bool) -> bool:
    """A profile that is nearly right is kept if nothing fits, since it knows more than single costs can tell."""
    if has_rival:
        return survey.agrees_with(profiled)
    return all(
        abs((profiled.tokens(size) or cost) - cost) <= SLACK_TOKENS + _NEARLY_RIGHT * cost
        for size, cost in survey.costs.items()
    )


def _origin(survey: Survey, fitted: Geometry | None) -> str:
    count, megapixels = len(survey.costs) + len(survey.groups), max(size.area for size in survey.costs) / 1e6
    probes = f"{count} probes of up to {megapixels:.1f} megapixels, measured by {survey.meter.origin}"
    if fitted:
        return f"the scheme {fitted.model_dump()['scheme']} fits all {probes}"
    return f"no scheme fits the {probes}, so new sizes are measured as they come"


def _unmeasured(model: ModelInfo) -> ModelInfo:
    if model.profile.has_geometry or not model.sees_images:
        return model
    effect = f"each is kept within {CAUTIOUS_PIXELS / 1e6} megapixels" if model.needs_caution else "it is guessed"
    warning = f"What an image costs this model is unknown, so {effect}. Set --profile or --model-source."
    log.warning("%s", warning)
    return replace(model, warnings=(*model.warnings, warning))
