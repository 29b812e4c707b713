"""The forms in which a model writes boxes and points: sets from `configs/coordinates.yaml`, and a profile's own."""

import re
from functools import cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict

from proxy.core.resources import CONFIGS, read_yaml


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


class Forms(BaseModel):
    """What marks numbers as coordinates. Each pattern is a regular expression, shown here with text that it finds."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    keys: _Patterns = ()  # "KEY": [x, y] and f(KEY=[x, y])
    arguments: _Patterns = ()  # f(ARGUMENT=[x, y]) only
    phrases: _Patterns = ()  # PHRASE (x, y)
    tags: _Patterns = ()  # TAG x y, with or without brackets
    elements: _Patterns = ()  # <ELEMENT x1="x" y1="y">
    point_calls: _Patterns = ()  # CALL x, y; the pattern includes the opening parenthesis
    two_point_calls: _Patterns = ()  # CALL x, y, x, y
    offset_calls: _Patterns = ()  # CALL dx, dy, which may be negative
    actions: _Patterns = ()  # a word in the name of a function, a tool or a JSON action whose x and y are pixels
    action_fields: _Patterns = ()  # {"FIELD": "ACTION"} makes a JSON object an action
    action_keys: _Patterns = ()  # "KEY": [x, y], only inside an action
    bare: bool = False  # The whole answer is one point or box.
    bare_after: _Patterns = ()  # The same holds only once a prompt has asked for a place in these words.
    never_degrees: _Patterns = ()  # Small numbers with fractions after this are pixels, and no latitude.

    def asks_for_a_place(self, prompt: str) -> bool:
        return any(re.search(pattern, prompt) for pattern in self.bare_after)

    def with_bare(self, bare: bool) -> Self:
        return self.model_copy(update={"bare": bare})

    def joined(self, other: "Forms") -> Self:
        """These forms and the other's."""
        patterns = {
            name: tuple(dict.fromkeys((*own, *getattr(other, name)))) for name, own in self if isinstance(own, tuple)
        }
        return self.model_copy(update={**patterns, "bare": self.bare or other.bare})


def resolve_forms(entries: Any) -> Forms:
    """All the forms of a list, whose entries are names of shipped sets or mappings with the keys of `Forms`."""
    if not isinstance(entries, list):
        raise ValueError("expected a list, such as [default, {keys: [target]}]")
    forms = Forms()
    for entry in entries:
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
