import pytest

from tests.support.requests import image, sizes_in, user


@pytest.mark.parametrize(
    ("model", "size", "hints", "expected"),
    [
        ("internvl", (480, 360), {"max_dynamic_patch": 1}, (448, 448)),
        ("internvl", (480, 360), {"max_dynamic_patch": 6}, (1344, 896)),
        ("internvl", (480, 360), {"detail": "low"}, (448, 448)),
        ("qwen", (1920, 1080), {"detail": "low"}, (588, 336)),
        ("qwen", (1920, 1080), {"max_pixels": 1_003_520}, (1316, 728)),
        ("qwen", (100, 100), {"min_pixels": 200_704}, (448, 448)),
        ("qwen", (100, 100), {"max_pixels": 200_704}, (100, 100)),
    ],
)
def test_hints_are_enforced_in_pixels(sanitizer_for, model, size, hints, expected):
    sanitizer = sanitizer_for(model, context=32768)
    sanitizer.chat(user(image(*size, **hints)))
    assert sizes_in(sanitizer.last) == [expected]
    assert set(sanitizer.last["messages"][0]["content"][0]["image_url"]) <= {"url", "detail"}


@pytest.mark.parametrize("kwargs", [{"max_pixels": 1_003_520}, {"image": {"max_pixels": 1_003_520}}])
def test_hints_for_the_whole_request_are_enforced_and_removed(sanitizer_for, kwargs):
    sanitizer = sanitizer_for()
    sanitizer.chat(user(image(1920, 1080)), mm_processor_kwargs=kwargs)
    assert (sizes_in(sanitizer.last), sanitizer.last.get("mm_processor_kwargs")) == ([(1316, 728)], None)
