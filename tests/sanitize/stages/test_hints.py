import pytest

from tests.support.requests import image, sizes_in, user


@pytest.mark.parametrize(
    ("model", "size", "hints", "expected"),
    [
        ("internvl", (480, 360), {"max_dynamic_patch": 1}, (448, 448)),
        ("internvl", (480, 360), {"max_dynamic_patch": 6}, (1344, 896)),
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


@pytest.mark.parametrize(
    ("model", "size", "low"), [("internvl", (480, 360), (448, 448)), ("qwen", (1920, 1080), (588, 336))]
)
def test_low_detail_shrinks_only_where_the_operator_says_so(sanitizer_for, model, size, low):
    question = user(image(*size, detail="low"))
    plain, shrinking = sanitizer_for(model), sanitizer_for(model, shrink_low_detail=True)
    assert (plain.chat(question).fixes, plain.last["messages"]) == (set(), [question])
    shrinking.chat(question)
    assert sizes_in(shrinking.last) == [low]


@pytest.mark.parametrize(("most", "tokens"), [(1_605_632, 2016), (200_704, 249)])
def test_an_engine_that_takes_processor_kwargs_gets_them_and_they_set_the_cost(sanitizer_for, most, tokens):
    sanitizer = sanitizer_for(release="0.28.0", processor_kwargs={"max_pixels": 1_003_520})
    question, kwargs = user(image(1240, 1754, "black")), {"max_pixels": most}
    plan = sanitizer.chat(question, mm_processor_kwargs=kwargs).call.plan
    assert (sanitizer.last["messages"], sanitizer.last["mm_processor_kwargs"]) == ([question], kwargs)
    assert plan.cost(plan.visuals) == tokens


@pytest.mark.parametrize(
    ("hints", "tiles"),
    [({"detail": "high"}, 24), ({"detail": "low"}, 6), ({"detail": "low", "max_dynamic_patch": 2}, 2)],
)
def test_lmdeploy_gets_the_hints_that_it_follows_and_they_set_the_cost(sanitizer_for, hints, tiles):
    sanitizer, question = sanitizer_for("internvl", "lmdeploy", context_length=8192), user(image(2400, 1600, **hints))
    plan = sanitizer.chat(question).call.plan
    assert sanitizer.last["messages"] == [question]
    assert plan.geometry_of(plan.visuals[0]).grid(plan.visuals[0].size).area == tiles


def test_the_operators_cap_outranks_high_detail(sanitizer_for):
    sanitizer = sanitizer_for("internvl", "lmdeploy", context_length=8192, max_image_tokens=2600)
    plan = sanitizer.chat(user(image(2000, 2000, detail="high"))).call.plan
    assert 1000 < plan.cost(plan.visuals) <= 2600


def test_a_large_image_of_unknown_cost_is_left_to_an_engine_that_can_refuse_it(sanitizer_for):
    sanitizer = sanitizer_for("novel", "somebody", root="unknown", probe="off")
    assert sanitizer.chat(user(image(2560, 1440))).fixes == set()
