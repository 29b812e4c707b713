"""Engines that are nothing but a cost function."""

import asyncio

from proxy.discovery.learning import fitting
from proxy.discovery.learning.clues import Clues
from proxy.discovery.learning.meters import Meter, TooLong
from proxy.discovery.learning.survey import Survey


def learned(cost, generates=False, context=None, clues=Clues(), is_costly=False):  # noqa: B008
    """Fits to `cost(size, images)`. Returns the geometry or None, and the survey."""

    async def count(query, sizes):
        costs = [cost(size, len(sizes)) for size in sizes]
        if None in costs:
            return None
        if context and sum(costs) > context:
            raise TooLong
        return sum(costs)

    survey = Survey(Meter("a formula", count, 0, generates, is_costly), None)
    return asyncio.run(fitting.fit(survey, clues)), survey
