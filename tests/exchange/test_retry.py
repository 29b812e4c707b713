"""The retry policy, with no server."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from proxy.core.errors import ErrorCode
from proxy.discovery.limits import Limits
from proxy.engines.failures import EngineError
from proxy.exchange import retry
from proxy.exchange.retry import Attempt, Failure, Verdict
from proxy.upstreams.client import ConnectionBroke, Unreachable

CRASH, REFUSAL = EngineError(ErrorCode.ENGINE_ERROR, ""), EngineError(ErrorCode.ENGINE_REJECTED, "")
TOO_LONG = EngineError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, "")
DOWN, BROKE, IDLE = Unreachable("down"), ConnectionBroke(), ConnectionBroke(was_idle=True)
CAUSES = [CRASH, REFUSAL, TOO_LONG, DOWN, BROKE, IDLE, *Verdict]


def attempts_for(causes, contexts=(8192,) * 3, remedies=False, is_page=False):
    """Returns the failures, for as long as the policy goes on, and its next attempt after the last cause."""
    replicas = [SimpleNamespace(is_usable=True, context_length=context) for context in contexts]
    history, attempt = [], Attempt()
    for number, cause in enumerate(causes):
        fallback = Limits(images=number) if remedies and isinstance(cause, EngineError) else None
        history.append(Failure(attempt, cause, cause not in (DOWN, Verdict.SQUEEZED), fallback=fallback))
        if not (attempt := retry.next_attempt(history, replicas, is_page)):
            break
    return history, attempt


def test_a_server_error_gets_one_more_try_on_another_replica_or_else_on_the_same():
    for contexts, expected in [((1, 1, 1), [0, 1]), ((1,), [0, 0])]:
        history, attempt = attempts_for([CRASH] * 9, contexts)
        assert ([failure.attempt.replica for failure in history], attempt) == (expected, None)


def test_a_request_is_first_tried_unchanged_and_only_then_gives_something_up():
    history, _ = attempts_for([CRASH] * 9, [1], remedies=True)
    assert [failure.attempt.limits for failure in history] == [None, None, Limits(images=1)]


def test_a_connection_that_was_closed_as_idle_is_replaced_and_the_request_then_stays_there():
    assert attempts_for([IDLE])[1] == Attempt(0, new_connection=True)
    assert attempts_for([IDLE, DOWN])[1] is None


def test_a_squeezed_request_goes_to_the_longest_context_and_comes_back_if_that_is_down():
    assert attempts_for([Verdict.SQUEEZED], (8, 16, 32))[1] == Attempt(2)
    assert attempts_for([Verdict.SQUEEZED, DOWN], (8, 32))[1] == Attempt(0)
    assert attempts_for([Verdict.SQUEEZED, DOWN, Verdict.SQUEEZED], (8, 32))[1] is None


@given(st.lists(st.sampled_from(CAUSES), min_size=40, max_size=40), st.booleans(), st.booleans())
def test_any_run_of_failures_ends_within_the_caps(causes, remedies, is_page):
    history, attempt = attempts_for(causes, (8, 16, 32), remedies, is_page)
    calls = [failure for failure in history if failure.was_sent]
    assert attempt is None
    assert len(calls) <= 6
    assert sum(call.cause is CRASH for call in calls) <= 3
    after_a_break = [n for n, failure in enumerate(history) if isinstance(failure.cause, ConnectionBroke)]
    assert len({failure.attempt.replica for failure in history[min(after_a_break, default=99) :]}) <= 1
