"""Finds out what each `file` part holds. It comes first, so that no other stage takes a spreadsheet for an image."""

from proxy.core.conversation import Message, Text, Visual
from proxy.sanitize import text_size
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources


async def read(plan: Plan, resources: Resources) -> None:
    """A text or Office file becomes its text. Any other becomes the image, video or sound part that it should be."""
    files = tuple(visual for visual in plan.visuals if visual.file_label and not visual.is_split_page)
    if not files:
        return
    (loaded,) = await resources.media.load([Message("", "user", files)], plan.fixes)
    successors = {file.path: part for file, part in zip(files, loaded.parts, strict=True)}
    plan.map_parts(lambda part: successors.get(part.path, part) if isinstance(part, Visual) else part)
    return_to_tool_results(plan)
    plan.is_long = text_size.is_long(plan)


def return_to_tool_results(plan: Plan) -> None:
    """On the Messages route, a tool's files follow its result in a user message. Their text belongs in the result."""
    messages = plan.messages[:1]
    for message in plan.messages[1:]:
        result = messages[-1]
        if result.path == message.path and result.role == "tool" and all(isinstance(p, Text) for p in message.parts):
            messages[-1] = result.with_parts([*(part for part in result.parts if part != Text("")), *message.parts])
        else:
            messages.append(message)
    plan.messages = messages
