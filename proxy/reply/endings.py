"""What an engine's finish reason says about its answer."""

from enum import StrEnum, auto


class Ending(StrEnum):
    """How an answer ended."""

    COMPLETE = auto()
    CUT = auto()  # It reached a limit on its length, or it was stopped as a loop.
    FILTERED = auto()
    BROKEN = auto()  # The engine gave up, or gave no reason.
    UNKNOWN = auto()


_ENDINGS = {
    **dict.fromkeys(("stop", "tool_calls", "function_call"), Ending.COMPLETE),
    **dict.fromkeys(("eos_token", "stop_sequence"), Ending.COMPLETE),  # Text Generation Inference writes these.
    **dict.fromkeys(("length", "repetition"), Ending.CUT),
    "content_filter": Ending.FILTERED,
    **dict.fromkeys(("abort", "error"), Ending.BROKEN),
}


def ending_of(finish_reason: object) -> Ending:
    return _ENDINGS.get(str(finish_reason), Ending.UNKNOWN) if finish_reason else Ending.BROKEN
