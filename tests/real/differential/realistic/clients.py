"""The requests of real clients. Their shapes follow each client's source, but the words in them are our own."""

import json

from tests.real.differential.pictures import scene
from tests.real.differential.realistic.passages import ORDINARY, WITH_COORDINATES
from tests.real.differential.realistic.request import Request
from tests.support.requests import assistant, image_part, said, text, user

ANSWER = '{"title": "Parcel at 07:05", "level": 0}'
SCHEMA = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "level": {"type": "integer"}},
    "required": ["title", "level"],
    "additionalProperties": False,
}
STRICT_JSON = {"type": "json_schema", "json_schema": {"name": "report", "strict": True, "schema": SCHEMA}}
NO_PARAMETERS = {"type": "object", "properties": {}, "required": []}
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": NO_PARAMETERS}}]
CALLED = {
    "role": "assistant",
    "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}],
    "content": None,
}


def instructions(tokens):
    """Returns about that many tokens."""
    return " ".join(f"Camera {number % 9} faces the gate." for number in range(tokens // 7))


def frigate(prompt, frames, **fields):
    """`genai/openai.py` sends the prompt and then JPEG files, always with `detail: "low"`, and sets no `max_tokens`."""
    return Request([user(prompt, *(image_part(frame, detail="low") for frame in frames))], fields)


def frigate_snapshot():
    return frigate("Who is at the door? Read any number plate.", [scene(1280, 720, "door", "JPEG")])


def frigate_frames(height):
    """`review_descriptions.py` fills a context of 8,192, less 4,100 tokens, at a guess of 1,250 pixels a token."""
    width = height * 16 // 9
    count = min(20, 4092 * 1250 // (width * height))  # It takes at most one frame a second.
    return [scene(width, height, f"frame {second}", "JPEG") for second in range(count)]


def frigate_review(frames):
    return frigate(instructions(3000), frames, response_format=STRICT_JSON)


def langchain4j_extraction():
    """`ImageContent` defaults to low detail, and `OpenAiUtils` passes on a user's name."""
    invoice = image_part(scene(827, 1169, "invoice"), detail="low")
    messages = [said("system", "You read invoices."), said("user", ORDINARY["chinese"], invoice, name="clerk")]
    return Request(messages, {"temperature": 0.0, "response_format": STRICT_JSON})


def langchain4j_tools():
    """Its memory resends the image. A tool without arguments has an empty schema, and its result is one string."""
    photo = image_part(scene(1024, 768, "shelf", "JPEG"), detail="low")
    messages = [user("What is missing?", photo), CALLED, said("tool", ORDINARY["json"], tool_call_id="c1")]
    return Request(messages, {"tools": TOOLS}, stream=True)


def open_webui_chat():
    """`Chat.svelte` streams, and resends each message as its text and then its images, even if the text is empty."""
    first, second = (image_part(scene(1280, 720, name)) for name in ("editor", "browser"))
    messages = [user(text(""), first), assistant(ORDINARY["table"]), user(ORDINARY["rss"], second)]
    return Request(messages, {"stream_options": None}, stream=True)


def open_webui_tool_image():
    """`convert_output_to_messages` moves a tool's images into a user message after its result."""
    result = said("tool", ORDINARY["html"], tool_call_id="c1")
    moved = user("The tool made this.", image_part(scene(640, 480, "chart")))
    return Request([user("Plot it."), CALLED, result, moved], {"tools": TOOLS}, stream=True)


def open_webui_title():
    """`routers/tasks.py` quotes the chat in one message, and limits the answer with `max_completion_tokens`."""
    history = f"<chat_history>\nUSER: {ORDINARY['rss']}\nASSISTANT: {ORDINARY['russian']}\n</chat_history>"
    return Request([user(f"Name this chat, as JSON.\n{history}")], {"max_completion_tokens": 1000})


def smolagents_steps():
    """`memory.py` writes calls as assistant text, and a screenshot before its observation. All content is in parts."""
    messages = [said("system", text(instructions(2000))), user(text("Find the price."))]
    for step in range(4):
        call = [{"id": f"call_{step}", "function": {"name": "python_interpreter", "arguments": "scroll(300)"}}]
        observation = f"Observation:\n{WITH_COORDINATES['action']}"
        messages.append(assistant(text(f"<code>scroll(300)</code>\nCalling tools:\n{json.dumps(call)}")))
        messages.append(user(image_part(scene(1280, 720, f"page {step}")), observation))
    return Request(messages, {"stop": ["Observation:", "Calling tools:", "</code>"]})


REQUESTS = {
    "Frigate, a snapshot": frigate_snapshot,
    "Frigate, a review of previews": lambda: frigate_review(frigate_frames(180)),
    "LangChain4j, extraction": langchain4j_extraction,
    "LangChain4j, tools": langchain4j_tools,
    "Open WebUI, a chat": open_webui_chat,
    "Open WebUI, a tool's image": open_webui_tool_image,
    "Open WebUI, a title": open_webui_title,
    "smolagents, four steps": smolagents_steps,
}
