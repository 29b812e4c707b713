import pytest

from proxy.core.conversation import Size
from proxy.models import profile


@pytest.mark.parametrize(
    ("name", "size", "images", "grid"),
    [
        ("internvl", (480, 360), 1, (4, 3)),
        ("qwen2.5-vl", (924, 420), 1, (33, 15)),
        ("deepseek-vl2", (384, 3456), 2, (1, 9)),
        ("deepseek-vl2", (384, 3456), 3, (1, 1)),
        ("smolvlm", (1000, 500), 1, (4, 2)),
        ("llava-1.5", (1000, 500), 1, (1, 1)),
        ("llava-next", (672, 336), 1, (2, 1)),
        ("llama4", (336, 1008), 1, (1, 3)),
        ("pixtral", (640, 480), 1, (40, 30)),
        ("gemma3", (1000, 500), 1, (1, 1)),
        ("gemma4", (500, 1000), 1, (11, 23)),
    ],
)
def test_the_grid_is_columns_by_rows(name, size, images, grid):
    assert profile.named(name).geometry.grid(Size(*size), images) == grid
