"""What a request tells the stand-in engine to do, and so what its answer must be."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from typing import Literal

MODEL = "benchmark"
Fault = Literal["hang", "garble", "truncate"]


@dataclass(frozen=True)
class Script:
    """It travels as the first line of the system message, which every proxy passes on."""

    chunks: int = 0  # 0: no stream
    gap: float = 0  # seconds before each chunk
    padding: int = 0  # characters added to each chunk
    company: int = 0  # the answer waits until this many requests are open
    fault: Fault | None = None  # after the chunks
    tag: str = field(default_factory=lambda: secrets.token_hex(4))

    def line(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def read(cls, text: str) -> "Script":
        return cls(**json.loads(text.partition("\n")[0]))

    def pieces(self, messages: int, images: int) -> list[str]:
        """No two requests get the same, and it tells what reached the engine."""
        padding = (self.tag * self.padding)[: self.padding]
        return [f"{self.tag}:{messages}:{images}:{number}{padding} " for number in range(self.chunks or 1)]
