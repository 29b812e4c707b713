"""What the stages that do I/O need beside the plan."""

from dataclasses import dataclass

from proxy.engines.base import EngineQuery
from proxy.media.request import RequestMedia


@dataclass(frozen=True)
class Resources:
    """The media of one request, and a way to ask its engine."""

    media: RequestMedia
    query: EngineQuery
    always_count: bool = False  # The text is tokenized even where an upper bound shows that it fits.
