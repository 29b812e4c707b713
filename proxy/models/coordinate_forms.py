"""The forms in which a model writes boxes and points: sets from `configs/coordinates.yaml`, and a profile's own."""

import re
from functools import cache, lru_cache
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict

from proxy.core.resources import CONFIGS, read_yaml

START = "\0"  # This stands before the first character of a text.
QUOTE = r"""\\?["']"""  # A quote is escaped where JSON is quoted inside JSON.
_RETIRED_KEYS = ("bare_after", "never_degrees")  # They guessed from words what a second look now finds out.


def _an_alternative(pattern: str) -> str:
    """A pattern becomes one alternative among others, and may be used more than once in an expression."""
    try:
        matches_nothing = re.compile(pattern).search("")
        re.compile(f"(?:{pattern})|(?:{pattern})")
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression without flags or named groups: {error}") from None
    if matches_nothing:
        raise ValueError(f"{pattern!r} matches empty text; a literal | is written \\|")
    return pattern


_Patterns = tuple[Annotated[str, AfterValidator(_an_alternative)], ...]


class Form(NamedTuple):
    """What one form says of the numbers that follow it."""

    is_action: bool = False  # They are a place on the newest screenshot, rather than in any of the images.
    most_numbers: int | None = None
    is_offset: bool = False


class Forms(BaseModel):
    """What marks numbers as coordinates. Each pattern is a regular expression, shown here with text that it finds."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    keys: _Patterns = ()
    """`"KEY": [x, y]` and `f(KEY=[x, y])`, also with boxes and lists of points."""
    arguments: _Patterns = ()
    """`f(ARGUMENT=[x, y])` only."""
    phrases: _Patterns = ()
    """`PHRASE (x, y)`."""
    tags: _Patterns = ()
    """`TAG x y`, with or without brackets."""
    elements: _Patterns = ()
    """`<ELEMENT x1="x" y1="y">`."""
    point_calls: _Patterns = ()
    """`CALL x, y`. The pattern includes the opening parenthesis."""
    two_point_calls: _Patterns = ()
    """`CALL x, y, x, y`."""
    offset_calls: _Patterns = ()
    """`CALL dx, dy`, which may be negative."""
    actions: _Patterns = ()
    """A word in the name of a tool or a JSON action that has `action_keys`."""
    action_fields: _Patterns = ()
    """`{"FIELD": "ACTION"}` makes a JSON object an action."""
    action_keys: _Patterns = ()
    """`"KEY": [x, y]`, only inside an action."""
    bare: bool = False
    """With `true`, an answer that opens with a point or a box."""
    exclusive: bool = False
    """With `true`, the model writes places in no other way, so other numbers need no second look."""

    def ending(self, text: str, tool: str) -> Form | None:
        """The form, if any, that this text ends with. `tool` is the function's name, if the text is its arguments."""
        if tool:  # This is how the same call reads where a model writes it out.
            text = f'"{tool}", "arguments": {text}'
        return next((form for pattern, form in _compiled(self) if pattern.search(text)), None)

    def joined(self, other: "Forms") -> Self:
        """These forms and the other's."""
        patterns = {
            name: tuple(dict.fromkeys((*own, *getattr(other, name)))) for name, own in self if isinstance(own, tuple)
        }
        return self.model_copy(
            update=patterns | {"bare": self.bare or other.bare, "exclusive": self.exclusive or other.exclusive}
        )


@lru_cache(maxsize=64)
def _compiled(forms: Forms) -> list[tuple[re.Pattern[str], Form]]:
    def either(patterns: tuple[str, ...]) -> str:
        return f"(?:{'|'.join(patterns) or '(?!)'})"

    def key(patterns: tuple[str, ...]) -> str:
        return rf"{QUOTE}{either(patterns)}{QUOTE}\s*:\s*(?:{QUOTE})?"

    def argument(patterns: tuple[str, ...]) -> str:
        return rf"[(,]\s*{either(patterns)}\s*=\s*(?:{QUOTE})?"

    named_x = rf"x[0-9]*\s*=\s*(?:{QUOTE})?"
    # It must be a whole word of a name in snake case or camel case: "press" is not found in "compress".
    action = rf"(?:(?<![A-Za-z])|(?=[A-Z][a-z]))(?i:{either(forms.actions)})(?![a-z])\w*"
    in_action = rf"(?:{key(forms.action_fields)}\w*?{action}|{action}{QUOTE}\s*,\s*{QUOTE}arguments)[^}}]*"
    places = [key(forms.keys), argument(forms.keys), either(forms.phrases), either(forms.tags)]
    places.append(rf"<{either(forms.elements)}\s(?:[^<>]*\s)?{named_x}")
    if forms.bare:
        places.append(rf"(?:{START}|</think>|<answer>)\s*(?:```\w*\s*)?(?:[(\[]|\{{\s*\"x\"\s*:)")
    table = [
        (either(forms.offset_calls), Form(True, 2, is_offset=True)),
        (rf"{either(forms.point_calls)}(?:\s*{named_x})?", Form(True, 2)),
        (either(forms.two_point_calls), Form(True, 4)),
        (f"{argument(forms.arguments)}|{in_action}{key(forms.action_keys)}", Form(True)),
        ("|".join(places), Form()),
    ]
    return [(re.compile(rf"(?:{pattern})[\s(\[]*-?\Z"), form) for pattern, form in table]


def resolve_forms(entries: Any) -> Forms:
    """All the forms of a list, whose entries are names of shipped sets or mappings with the keys of `Forms`."""
    if not isinstance(entries, list):
        raise ValueError("expected a list, such as [default, {keys: [target]}]")
    forms = Forms()
    for entry in entries:
        if isinstance(entry, dict):
            entry = {key: value for key, value in entry.items() if key not in _RETIRED_KEYS}
        if not isinstance(entry, str):
            forms = forms.joined(Forms.model_validate(entry))
        elif entry in _shipped():
            forms = forms.joined(resolve_forms(_shipped()[entry]))
        else:
            raise ValueError(f"there is no {entry!r}; choose from {', '.join(_shipped())}")
    return forms


@cache
def default_forms() -> Forms:
    return resolve_forms(["default"])


@cache
def _shipped() -> dict[str, Any]:
    return dict(read_yaml(CONFIGS / "coordinates.yaml"))
