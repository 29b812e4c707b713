import pytest

pytest.register_assert_rewrite("tests.real.differential.cases")

from tests.real.differential.comparison import ANSWER, Comparison  # noqa: E402


@pytest.fixture
def compare(engine, proxy):
    """Compares a case on both sides. The model writes `ANSWER`, unless the test calls `compare.script`."""
    comparison = Comparison(engine, proxy)
    comparison.script(ANSWER)
    return comparison


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param
