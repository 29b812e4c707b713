"""Tells a scanned page from a photo of the same shape."""

from PIL import Image, ImageStat

from proxy.core.conversation import EncodedImage
from proxy.media import colour, probe

_SAMPLE = (256, 256)
_BLOCKS = (24, 24)
_LIGHT, _DARK, _NOISE = 170, 128, 16  # levels of grey


def is_scan(picture: EncodedImage) -> bool:
    """A scan is mostly of one light, pale tone. Its marks are so fine that hardly any block of it is dark."""
    try:
        with probe.open_image(picture.data, picture.format) as source:
            source.draft(None, _SAMPLE)
            sample = colour.as_seen(source)[0].resize(_SAMPLE, Image.Resampling.BOX).convert("RGB")
    except MemoryError:
        raise
    except Exception:  # Decoders raise anything on bad bytes. Rendering will report the file.
        return False
    grey = sample.convert("L")
    paper, levels = ImageStat.Stat(grey).median[0], grey.histogram()
    blank = sum(levels[max(0, paper - _NOISE) :]) / sum(levels)
    blocks = grey.resize(_BLOCKS, Image.Resampling.BOX).histogram()
    saturation = ImageStat.Stat(sample.convert("HSV")).mean[1]
    return paper > _LIGHT and 0.5 < blank < 0.99 and sum(blocks[:_DARK]) < 0.05 * sum(blocks) and saturation < 48
