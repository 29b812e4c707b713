"""A model's control tokens, sorted by where it is wrong for a client's text to hold them."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class ControlByPlace:
    """The tokens to escape in the places whose rule differs from that of ordinary text."""

    # The template frames a tool's result and a call's arguments with its tool and reasoning tags, so there they count.
    tool_data: re.Pattern[str]
    # In an earlier answer, a stray tag counts too if the template would drop the text after it.
    past_answer: re.Pattern[str]
    # Where the engine lets clients type the placeholder of a sound, that placeholder does not count.
    beside_sound: re.Pattern[str]
