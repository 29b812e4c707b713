"""Computes how many tokens an image costs, and which size would cost less.

Each *scheme* is a subclass of `Geometry` that repeats the arithmetic of one kind of image processor, without touching
pixels. A profile names its scheme and gives its numbers. A *tile* is a square that the vision encoder sees at once, a
*cell* is the square of pixels behind one token, and an *overview* is a thumbnail of the whole image that is sent beside
the tiles. *Wrappers* are the tokens that open and close an image.
"""

from typing import Annotated

from pydantic import Field

from proxy.models.geometry.anyres import AnyRes
from proxy.models.geometry.base import Geometry
from proxy.models.geometry.canvas import Canvas
from proxy.models.geometry.cells import Cells
from proxy.models.geometry.cover import Cover
from proxy.models.geometry.crops import Crops
from proxy.models.geometry.fixed import Fixed
from proxy.models.geometry.mosaic import Mosaic
from proxy.models.geometry.padded import Padded
from proxy.models.geometry.quota import Quota
from proxy.models.geometry.rows import Rows
from proxy.models.geometry.slices import SliceGrid
from proxy.models.geometry.splits import Splits
from proxy.models.geometry.spread import Spread
from proxy.models.geometry.tiles import Tiles
from proxy.models.geometry.windows import Windows

AnyGeometry = Annotated[
    AnyRes
    | Canvas
    | Cells
    | Cover
    | Crops
    | Fixed
    | Mosaic
    | Padded
    | Quota
    | Rows
    | SliceGrid
    | Splits
    | Spread
    | Tiles
    | Windows,
    Field(discriminator="scheme"),
]

__all__ = ["AnyGeometry", "Geometry"]
