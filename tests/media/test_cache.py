import pytest

from proxy.media.cache import Cache


def misses(cache, keys):
    """One turn of a conversation."""
    missed = 0
    for key in keys:
        if cache.get(key) is None:
            cache.put(key, "rendered", 1)
            missed += 1
    assert cache.weight <= cache.capacity
    return missed


@pytest.mark.parametrize("images", [100, 101, 110, 150, 300])
def test_a_history_past_the_caches_size_misses_only_what_does_not_fit(images):
    cache = Cache(100)
    assert [misses(cache, range(images)) for _ in range(4)] == [images, *[images - 100] * 3]


def test_a_growing_history_costs_a_little_more_with_each_turn():
    cache = Cache(100)
    costs = [misses(cache, range(images)) for images in range(1, 121)]
    assert costs[:100] == [1] * 100
    assert all(cost <= over + 1 for over, cost in enumerate(costs[100:], 1))


def test_what_did_not_fit_takes_the_place_of_a_conversation_that_has_ended():
    cache, first, second = Cache(100), range(60), range(100, 160)
    for _ in range(3):
        misses(cache, [*first, *second])
    assert [misses(cache, first) for _ in range(3)][-1] == 0
