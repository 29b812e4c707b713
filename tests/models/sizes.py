"""Seeded image sizes for comparing our arithmetic with the processors'."""

import random

from proxy.core.conversation import Size

_UNITS = (14, 16, 28, 48, 336, 384, 448, 512)  # cells and tiles, whose multiples are where counts change


def random_sizes(seed, count, longest):
    """A third each: of any scale and shape, like photographs, and within a pixel of a boundary."""
    chance = random.Random(seed)

    def any_side():
        return round(4 * (longest / 4) ** chance.random())

    def photo_side():
        return chance.randint(200, longest)

    def near(unit):
        return unit * chance.randint(1, longest // unit) + chance.choice((-1, 0, 0, 1))

    def one(kind):
        unit = chance.choice(_UNITS)
        side = (any_side, photo_side, lambda: near(unit))[kind]
        return Size(side(), side())

    return [one(index % 3) for index in range(count)]
