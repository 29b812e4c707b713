"""What an image costs, and which size would cost less. One file per tiling scheme; all pure arithmetic."""

from typing import Annotated

from pydantic import Field

from proxy.models.geometry.base import Geometry
from proxy.models.geometry.canvas import Canvas
from proxy.models.geometry.cells import Cells
from proxy.models.geometry.splits import Splits
from proxy.models.geometry.tiles import Tiles

AnyGeometry = Annotated[Canvas | Cells | Splits | Tiles, Field(discriminator="scheme")]

__all__ = ["AnyGeometry", "Geometry"]
