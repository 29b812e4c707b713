from tests.support.requests import error_of


def test_the_page_has_a_strict_policy_and_can_be_turned_off(start):
    policy = start()[0].get("/proxy/ui").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "script-src 'sha256-" in policy
    assert "unsafe" not in policy
    assert error_of(start(no_ui=True)[0].get("/proxy/ui")) == (404, "not_found", None)
