"""Inputs and scripted replies that several routes share."""

from tests.real.differential.comparison import END
from tests.support.requests import picture_url

PICTURE = picture_url(224, 112, "red", "PNG")  # it fits, and is not the single tile that kills vLLM 0.5.4
PICTURE_TO_COUNT = picture_url(224, 112, "green", "PNG")  # see Side.photo_to_count
OTHER_PICTURE = picture_url(224, 112, "blue", "JPEG")
LONG_TEXT = " ".join(f"Rule {number} holds." for number in range(60))
CACHED = 256  # the tokens of LONG_TEXT that fill whole blocks of the prefix cache
AWKWARD_TEXT = '  Größe, 颜色 and 🙂\n\n\t"quoted" <b>\\n</b> {{ braces }} '

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Tells the weather.", "parameters": CITY}
COLOUR = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


def call(name, city):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {{"city": "{city}"}}}}\n</tool_call>'


THOUGHT = "<think>I need a tool.</think>"
TWO_CALLS = f"{call('get_weather', 'Paris')}\n{call('get_weather', 'Rome')}{END}"
