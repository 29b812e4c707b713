"""Settings of the whole process, which only the proxy's own programs may make."""

import os

from proxy.media import probe


def quiet_libraries() -> None:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # It would lament the lack of torch.
    probe.silence_warnings()
