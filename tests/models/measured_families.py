"""Families whose costs were measured on vLLM, as geometries. tests/recorded/README.md describes the counts."""

import csv
from pathlib import Path

from pydantic import TypeAdapter

from proxy.core.conversation import Size
from proxy.models.geometry import AnyGeometry

_CELLS = {"scheme": "cells", "patch": 14, "merge": 2}
_DEEPSEEK = {"scheme": "tiles", "min_tiles": 2, "max_tiles": 6, "wrappers": 2}  # One of the two is a newline.
_KEYS = {
    "command-a-vision": {"scheme": "cover", "tile": 512, "tile_tokens": 257, "max_tiles": 12}
    | {"wrappers": 2, "tile_separators": 0},
    "deepseek-ocr": _DEEPSEEK
    | {"tile": 640, "tile_tokens": 100, "row_tokens": 10, "overview_tokens": 272, "untiled_up_to": 640},
    "deepseek-ocr-2": _DEEPSEEK | {"tile": 768, "tile_tokens": 144, "overview_tokens": 256, "untiled_up_to": 768},
    "dots-ocr": _CELLS | {"min_pixels": 3136, "max_pixels": 11289600},
    "glm-ocr": _CELLS | {"min_pixels": 12544, "max_pixels": 11760000, "copies": 2, "enlarges_thin": True},
    "hunyuan-ocr": _CELLS | {"patch": 16, "min_pixels": 512**2, "max_pixels": 2048**2, "wrappers": 4, "row_tokens": 1},
    "lfm2-vl": {"scheme": "mosaic", "patch": 16, "merge": 2, "min_cells": 64, "max_cells": 256}
    | {"tile": 512, "max_tiles": 10},
    "lightonocr": {"scheme": "rows", "patch": 14, "merge": 2, "long_side": 1540, "row_tokens": 0},
    "paddleocr-vl": _CELLS
    | {"min_pixels": 384**2, "max_pixels": 1536**2, "enlarges_thin": True, "rounds_enlarged": True},
    "qwen2.5-omni": _CELLS | {"min_pixels": 3136, "max_pixels": 12845056},
    "step3": {"scheme": "windows", "tile": 728, "tile_tokens": 169, "window": 504, "window_tokens": 81}
    | {"long_side": 3024},
}
GEOMETRIES = {family: TypeAdapter(AnyGeometry).validate_python(keys) for family, keys in _KEYS.items()}


def recorded_costs(family):
    with (Path(__file__).parents[1] / "recorded" / "more-token-counts.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["family"] == family]
    return {Size(int(row["width"]), int(row["height"])): int(row["tokens"]) for row in rows}
