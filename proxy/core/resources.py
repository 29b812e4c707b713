"""The data files that come with the proxy."""

from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package; a checkout has it beside.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def read_yaml(path: Path) -> Any:
    return yaml.safe_load(path.read_bytes())
