"""A model's control tokens, sorted by where it is wrong for a client's text to hold them."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class ControlByPlace:
    """What to make inert in the places whose rule differs from that of ordinary text."""

    # The template frames a tool's result and a call's arguments with its tool and reasoning tags, so there they count.
    tool_data: re.Pattern[str]
    # In an earlier answer, so does a stray tag at which the template would drop the rest of the text.
    past_answer: re.Pattern[str]
    # Where the engine lets clients type the placeholder of a sound, that placeholder does not count.
    beside_sound: re.Pattern[str]
