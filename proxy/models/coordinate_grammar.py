"""A model's coordinate forms, compiled into the expressions that `proxy.reply.coordinates` searches text with."""

import re
from dataclasses import dataclass
from functools import lru_cache

from proxy.models.coordinate_forms import Forms

START = "\0"  # This stands before the first character of a text.
QUOTE = r"""\\?["']"""  # A quote is escaped where JSON is quoted inside JSON.
AXIS = r"(?P<prefix>\w+_)?(?P<axis>[xy])\d*"  # x, y2, start_x

_BRACKETS = r"(?P<brackets>[\s(\[]*)-?\Z"
_SOME_BRACKETS = r"\s*(?P<brackets>[(\[][\s(\[]*)-?\Z"
_ANSWER_OPENS = rf"(?:{START}|</think>|<answer>)\s*(?:```\w*\s*)?"
_NEVER = "(?!)"


@dataclass(frozen=True)
class Grammar:
    """Unless its comment says otherwise, an expression matches the text that ends where a number begins."""

    listed: re.Pattern[str]
    listed_in_action: re.Pattern[str]
    tagged: re.Pattern[str]
    point_call: re.Pattern[str]
    two_point_call: re.Pattern[str]
    offset_call: re.Pattern[str]
    named: re.Pattern[str]
    named_in_action: re.Pattern[str]
    bare: re.Pattern[str]
    never_degrees: re.Pattern[str]  # It is found anywhere in the text before a number.
    action: re.Pattern[str]  # found in a name
    structure: re.Pattern[str]  # finds the braces of JSON objects, and the names that may make one an action


@lru_cache(maxsize=64)
def compiled(forms: Forms) -> Grammar:
    words = rf"(?i:{_either(forms.actions)})"
    # It must be a whole word of a name in snake case or camel case: "press" is not found in "compress".
    action = rf"(?:(?<![A-Za-z])|(?<=\\n)|(?=[A-Z][a-z])){words}(?![a-z])"
    argument = rf"[(,]\s*{_either(forms.keys + forms.arguments)}\s*=\s*(?:{QUOTE})?"
    element = rf"<{_either(forms.elements)}\s(?:[^<>]*\s)?"
    if forms.elements:  # Far into a long element, its name is out of sight.
        element += rf"|\s[xy]\d\d+={QUOTE}[0-9.]+{QUOTE}\s"
    call = rf"{action}\w*\((?:[^()]*[\s,])?"
    bare = rf"{_ANSWER_OPENS}(?:[(\[]|\{{\s*\"x\"\s*:)\s*\Z"
    field = rf"{QUOTE}{_either(forms.action_fields)}{QUOTE}\s*:\s*{QUOTE}(?P<field>[\w. -]{{1,80}})"
    function = rf"{QUOTE}(?P<function>[\w.-]{{1,80}}){QUOTE}\s*,\s*{QUOTE}(?:arguments|parameters|args|input){QUOTE}"
    return Grammar(
        listed=re.compile(rf"(?:{_key(forms.keys)}|{argument}|{_either(forms.phrases)}){_SOME_BRACKETS}"),
        listed_in_action=re.compile(_key(forms.action_keys) + _SOME_BRACKETS),
        tagged=re.compile(_either(forms.tags) + _BRACKETS),
        point_call=re.compile(_either(forms.point_calls) + _BRACKETS),
        two_point_call=re.compile(_either(forms.two_point_calls) + _BRACKETS),
        offset_call=re.compile(_either(forms.offset_calls) + _BRACKETS),
        named=re.compile(rf"(?:{element}|{call}){AXIS}\s*=\s*(?:{QUOTE})?-?\Z"),
        named_in_action=re.compile(rf"{QUOTE}{AXIS}{QUOTE}\s*:\s*(?:{QUOTE})?-?\Z"),
        bare=re.compile(bare if forms.bare else _NEVER),
        never_degrees=re.compile(_either(forms.never_degrees)),
        action=re.compile(action),
        structure=re.compile(rf"[{{}}]|{field}|{function}"),
    )


def _either(patterns: tuple[str, ...]) -> str:
    return f"(?:{'|'.join(patterns) or _NEVER})"


def _key(patterns: tuple[str, ...]) -> str:
    return rf"{QUOTE}{_either(patterns)}{QUOTE}\s*:\s*(?:{QUOTE})?"
