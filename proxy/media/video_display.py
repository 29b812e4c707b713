"""How a player shows a video's stored frames: mirrored and turned by the display matrix, and with square pixels."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from PIL import Image

from proxy.core.conversation import Size

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream

_NEARLY_SQUARE = 0.02  # Encoders write such ratios to make up for sides that they have rounded.
_WIDEST_PIXEL = 8  # A ratio beyond this is a fault in the file.


@dataclass(frozen=True)
class Display:
    """What is done to a stored frame, in this order."""

    pixel_aspect: float
    is_mirrored: bool  # It is flipped from top to bottom, which together with a turn gives every other mirroring.
    rotation: int  # degrees counterclockwise

    @classmethod
    def of(cls, stream: "VideoStream", frame: "VideoFrame") -> Self:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = memoryview(matrix).cast("i")[:5] if matrix else (1, 0, 0, 0, 1)
        determinant = a * d - b * c
        aspect = float(stream.sample_aspect_ratio or 1)
        if aspect == 1 and determinant:  # Otherwise FFmpeg may have taken the ratio from this very matrix.
            aspect = math.hypot(a, b) / math.hypot(c, d)
        if abs(aspect - 1) < _NEARLY_SQUARE or not 1 / _WIDEST_PIXEL <= aspect <= _WIDEST_PIXEL:
            aspect = 1
        return cls(aspect, determinant < 0, frame.rotation if determinant else 0)

    @property
    def corrections(self) -> tuple[str, ...]:
        """Describes what engines would get wrong. Their decoder, OpenCV, applies only the turn."""
        needed = {"mirrored as its display matrix says": self.is_mirrored, "pixels made square": self.pixel_aspect != 1}
        return tuple(name for name, is_needed in needed.items() if is_needed)

    def size_of(self, frame: "VideoFrame") -> Size:
        width, height = frame.width * self.pixel_aspect, frame.height
        cos, sin = (abs(function(math.radians(self.rotation))) for function in (math.cos, math.sin))
        return Size(max(1, round(width * cos + height * sin)), max(1, round(width * sin + height * cos)))

    def show(self, frame: "VideoFrame", size: Size) -> Image.Image:
        """Returns the frame at `size`. Resizing it to the shape of `size_of` is what makes its pixels square."""
        image: Image.Image = frame.to_image()  # type: ignore[no-untyped-call]
        if self.is_mirrored:
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        return image.rotate(self.rotation, expand=True).resize(size, reducing_gap=2.0)
