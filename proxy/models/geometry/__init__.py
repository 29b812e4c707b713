"""What an image costs, and which size would cost less. One file per tiling scheme; all pure arithmetic."""

from typing import Annotated

from pydantic import Field

from proxy.models.geometry.anyres import AnyRes
from proxy.models.geometry.base import Geometry
from proxy.models.geometry.canvas import Canvas
from proxy.models.geometry.cells import Cells
from proxy.models.geometry.cover import Cover
from proxy.models.geometry.crops import Crops
from proxy.models.geometry.fixed import Fixed
from proxy.models.geometry.quota import Quota
from proxy.models.geometry.rows import Rows
from proxy.models.geometry.slices import Slices
from proxy.models.geometry.splits import Splits
from proxy.models.geometry.spread import Spread
from proxy.models.geometry.tiles import Tiles

AnyGeometry = Annotated[
    AnyRes | Canvas | Cells | Cover | Crops | Fixed | Quota | Rows | Slices | Splits | Spread | Tiles,
    Field(discriminator="scheme"),
]

__all__ = ["AnyGeometry", "Geometry"]
