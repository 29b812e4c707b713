"""What the stages that do I/O need beside the plan."""

from dataclasses import dataclass

from proxy.discovery.image_costs import ImageCosts
from proxy.engines.base import EngineQuery
from proxy.media.request import RequestMedia


@dataclass(frozen=True)
class Resources:
    """The media of one request, and a way to ask its engine."""

    media: RequestMedia
    query: EngineQuery
    costs: ImageCosts
    is_dry_run: bool = False  # The text is then always tokenized, and the engine is never made to generate.
