"""What a coding agent sends: many tools, and a history of their calls and results."""

import json

from benchmarks.client import Json, Question, user
from benchmarks.prose import prose


def tool(number: int, parameters: int = 5) -> Json:
    properties = {f"option_{n}": {"type": "string", "description": prose(80, n)} for n in range(parameters)}
    schema = {"type": "object", "properties": properties, "required": ["option_0"]}
    function = {"name": f"tool_{number}", "description": prose(60 * parameters, number), "parameters": schema}
    return {"type": "function", "function": function}


def coding_turn() -> Question:
    """30 tools and 60 messages, about 90 KB."""
    history = [message for number in range(29) for message in _call_and_result(number)]
    return Question.of(user(prose(2000)), *history, tools=[tool(number) for number in range(30)])


def _call_and_result(number: int) -> list[Json]:
    code = "".join(f'    if count < {line}:\n        print("{prose(30, line)}")\n' for line in range(20))
    arguments = json.dumps({"option_0": f"src/module_{number}.py", "option_1": code[:200]})
    call = {"id": f"call_{number}", "type": "function", "function": {"name": f"tool_{number}", "arguments": arguments}}
    return [
        {"role": "assistant", "content": prose(150, number), "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": code},
    ]
