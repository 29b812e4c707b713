"""What the requests that go to a replica show of it. Its own health check can pass while every request fails."""

import asyncio
import logging
import time

log = logging.getLogger(__name__)
FAILURES_TO_EJECT = 3
FIRST_EJECTION, LONGEST_EJECTION = 10.0, 300.0  # seconds
# A trial is timed in steps, so that it lasts longer when a burst makes the event loop slow to see the failure.
_TRIAL_STEPS, _STEP_SECONDS = 25, 0.01
_IDLE_SECONDS = 10.0


class Health:
    """Ejects a replica after consecutive failures. Each further ejection lasts twice as long, until a request succeeds.

    A replica that has just failed or has long been idle is on trial. It gets one request, and others wait a moment for
    the outcome. Otherwise a whole burst would be on its way to it before the first failure came back.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._failures = 0
        self._next_ejection = FIRST_EJECTION
        self._ejected_until = 0.0
        self._trusted_until = 0.0
        self._trial: asyncio.Event | None = None

    @property
    def is_ejected(self) -> bool:
        return time.monotonic() < self._ejected_until

    async def admits(self) -> bool:
        """Whether a request may be sent now. It waits for a trial that is under way."""
        while self._trial:
            await self._trial.wait()
        if self.is_ejected:
            return False
        if time.monotonic() < self._trusted_until:
            self._trust()
        else:
            self._trial = asyncio.Event()
            self._time_trial(self._trial, _TRIAL_STEPS)
        return True

    def succeeded(self) -> None:
        if self._failures >= FAILURES_TO_EJECT:
            log.info("%s answers again.", self._name)
        self._failures, self._next_ejection, self._ejected_until = 0, FIRST_EJECTION, 0.0
        self._trust()
        self._end_trial()

    def failed(self, may_eject: bool) -> None:
        self._failures += 1
        self._trusted_until = 0.0
        if may_eject and self._failures >= FAILURES_TO_EJECT and not self.is_ejected:
            seconds = self._next_ejection
            log.warning("%s failed %d requests in a row, and gets none for %g s.", self._name, self._failures, seconds)
            self._ejected_until = time.monotonic() + seconds
            self._next_ejection = min(2 * seconds, LONGEST_EJECTION)
        self._end_trial()

    def _time_trial(self, trial: asyncio.Event, steps_left: int) -> None:
        if trial is not self._trial:
            return
        if steps_left:
            asyncio.get_running_loop().call_later(_STEP_SECONDS, self._time_trial, trial, steps_left - 1)
        else:  # The replica has not failed at once, so it is taken to be generating.
            self._trust()
            self._end_trial()

    def _trust(self) -> None:
        self._trusted_until = time.monotonic() + _IDLE_SECONDS

    def _end_trial(self) -> None:
        if self._trial:
            self._trial.set()
            self._trial = None
