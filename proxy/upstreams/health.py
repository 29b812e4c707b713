"""What the requests that go to a replica show of it. Its own health check can pass while every request fails."""

import logging
import time
from collections.abc import Hashable

log = logging.getLogger(__name__)
FAILURES_TO_EJECT = 3
FIRST_EJECTION, LONGEST_EJECTION = 10.0, 300.0  # seconds
_REPEAT_SECONDS = 20  # An SDK has given up its own retries by then.


class Health:
    """Ejects a replica that fails several requests in a row. Each ejection lasts twice as long, until one succeeds."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._failed_requests: set[Hashable] = set()
        self._next_ejection = FIRST_EJECTION
        self._ejected_until = 0.0

    @property
    def is_ejected(self) -> bool:
        return time.monotonic() < self._ejected_until

    def succeeded(self) -> None:
        if len(self._failed_requests) >= FAILURES_TO_EJECT:
            log.info("%s answers again.", self._name)
        self._failed_requests.clear()
        self._next_ejection, self._ejected_until = FIRST_EJECTION, 0.0

    def failed(self, request: Hashable, may_eject: bool) -> None:
        """A request that is sent again soon counts only once, since the fault may be its own."""
        if len(self._failed_requests) < FAILURES_TO_EJECT:
            self._failed_requests.add((request, time.monotonic() // _REPEAT_SECONDS))
        if may_eject and len(self._failed_requests) >= FAILURES_TO_EJECT and not self.is_ejected:
            seconds = self._next_ejection
            log.warning("%s keeps failing its requests, and gets none for %g s.", self._name, seconds)
            self._ejected_until = time.monotonic() + seconds
            self._next_ejection = min(2 * seconds, LONGEST_EJECTION)
