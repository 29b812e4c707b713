from proxy.core.fixes import FixCode
from proxy.explain.reasons import REASONS


def test_every_fix_has_a_reason():
    assert set(REASONS) == set(FixCode)
