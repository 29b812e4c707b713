"""Settings of the whole process, which only the proxy's own programs may make."""

import gc
import importlib
import os

from proxy.media import probe


def quiet_libraries() -> None:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # It would warn that torch is missing.
    probe.silence_warnings()


def freeze_startup_objects() -> None:
    """Hides the libraries' objects from the garbage collector.

    A full collection would walk them all, which stops every stream for a tenth of a second. A request with thousands of
    messages sets one off.
    """
    importlib.import_module("transformers.utils.chat_template_utils")  # Discovery would import it only afterwards.
    gc.freeze()
