"""What a request tells the mock engine to do, and so what its answer must be."""

import json
import random
import string
from dataclasses import asdict, dataclass, field
from typing import Literal

MODEL = "benchmark"
Fault = Literal["hang", "garble", "truncate", "crash"]


@dataclass(frozen=True)
class Script:
    """Instructions for the mock engine. They travel in the system message, which every proxy passes on."""

    chunks: int = 0  # With 0, the reply is non-streaming.
    gap: float = 0  # seconds before each chunk
    padding: int = 0  # characters added to each chunk
    points: int = 0  # Each chunk ends with this many points, in a form whose pixels the proxy maps.
    hold: float = 0  # seconds before a non-streaming answer
    company: int = 0  # The answer waits until this many requests are open.
    fault: Fault | None = None  # The fault happens after the chunks.
    tag: str = field(default_factory=lambda: "".join(random.choices(string.ascii_lowercase, k=8)))

    def line(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def read(cls, text: str) -> "Script":
        return cls(**json.loads(text.partition("\n")[0]))

    def pieces(self, messages: int, images: int) -> list[str]:
        """Returns the answer's chunks. They differ for every request, and tell what reached the engine."""
        padding = (self.tag * self.padding)[: self.padding]
        padding += "".join(f' {{"point_2d": [{100 + n % 900}, {100 + n % 500}]}}' for n in range(self.points))
        # A letter stands before each number. Bare ones could be a place in the image, and would get a second look.
        return [f"{self.tag}:m{messages}:i{images}:n{number}{padding} " for number in range(self.chunks or 1)]
