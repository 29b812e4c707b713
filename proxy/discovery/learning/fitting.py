"""Finds the geometry that gives every probe's cost exactly, and then tries to prove it wrong."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from proxy.core.conversation import Size
from proxy.discovery.learning import candidates, sizes
from proxy.discovery.learning.cell_candidates import MOST_WRAPPERS, cells
from proxy.discovery.learning.clues import Clues
from proxy.discovery.learning.meters import SLACK_TOKENS
from proxy.discovery.learning.survey import Survey
from proxy.models.geometry import Geometry

_MOST_PROBES = 110
_FEWEST_ANSWERS = 20
_FRESH_SIZES = 6
_MOST_RIVALS = 64
_FLAT_CHECKS = (Size(2048, 1536), Size(770, 770), Size(930, 1240))
_FEW_FLAT_CHECKS = (sizes.FEW_CHECKS, (Size(2048, 1536),))


class _Fit(NamedTuple):
    geometry: Geometry
    offset: int  # The engine counts this many tokens more for each image.

    def cost(self, size: Size) -> int:
        return (self.geometry.tokens(size) or 0) + self.offset

    @property
    def with_wrappers(self) -> Geometry:
        return self.geometry.changed({"wrappers": max(0, self.geometry.wrappers + self.offset)})


async def fit(survey: Survey, clues: Clues) -> Geometry | None:
    """Returns the verified geometry, or None if no scheme has one."""
    if survey.meter.generates and await _is_flat(survey):
        return next(candidates.fixed(survey.costs, clues))
    if survey.meter.is_costly:
        return await _fit_cells(survey, clues)
    await survey.add(sizes.SURVEY)
    if len(survey.costs) < _FEWEST_ANSWERS:
        return None
    for group in sizes.GROUPS:
        await survey.add_group(group)
    for propose in candidates.BY_SCHEME:
        # Each round adds probes, which either rule candidates out or confirm the first of them.
        while fits := await asyncio.to_thread(_fits, survey, propose(survey.costs, clues)):
            if len(survey.asked) > _MOST_PROBES:
                return None
            if decisive := await asyncio.to_thread(_most_decisive_size, survey, fits):
                await survey.add([decisive])
            elif await _is_verified(survey, fits[0]):
                return fits[0].with_wrappers
    return None


async def _fit_cells(survey: Survey, clues: Clues) -> Geometry | None:
    """Tries only the scheme of the models that answer in pixels, since their clicks cannot be mapped without one."""
    for size in sorted(sizes.FEW_SURVEY, key=lambda size: size.area):
        if not survey.too_long:  # The engine would encode a larger one too, and only then refuse it.
            await survey.add([size])
    for fresh in sizes.FEW_FRESH:
        fits = await asyncio.to_thread(_fits, survey, cells(survey.costs, clues))
        if not fits:
            break
        await survey.add([size for size in fresh if _is_countable(survey, fits[0].cost(size))])
        if any(size in survey.costs for size in fresh) and survey.offset(fits[0].geometry) == fits[0].offset:
            return fits[0].with_wrappers
    return None


async def _is_flat(survey: Survey) -> bool:
    """Whether the smallest, largest and thinnest images all cost the same. That spares the engine the other probes."""
    for probes in _FEW_FLAT_CHECKS if survey.meter.is_costly else (sizes.CHECKS, _FLAT_CHECKS):
        await survey.add(probes)
        if len(set(survey.costs.values())) > 1 or len(survey.costs) < len(survey.asked):
            return False
    return True


def _fits(survey: Survey, proposed: Iterable[Geometry]) -> list[_Fit]:
    offsets = ((geometry, survey.offset(geometry)) for geometry in proposed)
    plausible = range(-SLACK_TOKENS, MOST_WRAPPERS + 1)
    found = [_Fit(geometry, offset) for geometry, offset in offsets if offset is not None and offset in plausible]
    # If there are too many to compare, an even sample of them is taken.
    return found[:: len(found) // _MOST_RIVALS + 1]


def _most_decisive_size(survey: Survey, fits: list[_Fit]) -> Size | None:
    """The size whose cost would rule out the most candidates, or None if they agree wherever the engine can tell."""
    best, fewest_left = None, len(fits)
    for size in sorted(filter(survey.is_open, sizes.pool()), key=lambda size: size.area):
        votes = Counter(each.cost(size) for each in fits)
        if max(votes.values()) < fewest_left and _is_countable(survey, min(votes)):
            best, fewest_left = size, max(votes.values())
    return best


def _is_countable(survey: Survey, cost: int) -> bool:
    return not survey.too_long or cost <= max(survey.costs.values())


async def _is_verified(survey: Survey, chosen: _Fit) -> bool:
    """Probes sizes that the fit has not seen, and both sides of some of the steps that it predicts."""
    unseen = (size for size in sizes.pool() if survey.is_open(size) and _is_countable(survey, chosen.cost(size)))
    fresh = list(islice(unseen, _FRESH_SIZES))
    await survey.add([*fresh, *sizes.around_steps(chosen.geometry)])
    return any(size in survey.costs for size in fresh) and survey.offset(chosen.geometry) == chosen.offset
