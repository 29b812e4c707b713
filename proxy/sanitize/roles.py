"""Rearrange an agent's messages, only as far as the engine or the template needs."""

from dataclasses import replace

from proxy.conversation import Message, Part, Recording, Text, Visual
from proxy.fixes import FixCode
from proxy.sanitize.plan import Plan

_POINTER = "[see the attachment in the user's message]"
_SYSTEM = ("system", "developer")


def move_images(plan: Plan) -> None:
    """To a user turn just after, but never between a tool call and its results, nor behind a prefill."""
    rules = plan.prompting.roles
    arranged: list[Message] = []
    carried: list[Part] = []

    def unload(path: str) -> None:
        if carried:
            arranged.append(Message(path, "user", tuple(carried)))
            carried.clear()

    for message in plan.messages:
        if message.role == "user" and carried:
            message = message.with_parts([*carried, *message.parts])
            carried.clear()
        elif message.role not in ("tool", *_SYSTEM) and arranged:
            unload(arranged[-1].path)
        media = [part for part in message.parts if isinstance(part, Visual | Recording)]
        if media and message.role not in rules.image_roles:
            source = message.fields.get("tool_call_id")
            carried += [
                Text(f"From tool call {source}:\n" if source else f"From the {message.role} message:\n"),
                *media,
            ]
            rest = [part for part in message.parts if not isinstance(part, Visual | Recording)]
            message = replace(message, parts=tuple(rest or [Text(_POINTER)]), form="string")
            for part in media:
                plan.report(FixCode.IMAGE_MOVED, part.path, f"from a {message.role} message to a user turn")
        arranged.append(message)
    prefill = [arranged.pop()] if carried and arranged[-1].role == "assistant" else []
    unload(plan.messages[-1].path)
    plan.messages = arranged + prefill


def suit_template(plan: Plan) -> None:
    rules = plan.prompting.roles
    takes_tools = rules.tool and (rules.tool_beside_images or not plan.visuals)
    arranged: list[Message] = []
    is_opening = True  # only system messages so far
    folding = False  # the last message was system text, and belongs with the user's next
    for message in plan.messages:
        role = "system" if message.role == "developer" and not rules.developer else message.role
        if role == "system" and not (rules.system and (is_opening or rules.later_system)):
            role = "user"
        if role == "tool" and not takes_tools:
            label = Text(f"Result of tool call {message.fields.get('tool_call_id', '')}:\n")
            role, message = "user", replace(message, parts=_joined((label,), message.parts, ""), fields={})
        if role != message.role:
            plan.report(FixCode.ROLE_CHANGED, message.path, f"the template takes no {message.role} message here")
        was_system, message = message.role in _SYSTEM, replace(message, role=role)

        apart = rules.later_system if role == "system" else rules.any_order and not folding
        if arranged and arranged[-1].role == role and role != "tool" and not apart:
            arranged[-1] = _merged(arranged[-1], message)
            plan.report(FixCode.MESSAGES_MERGED, message.path, "the template takes no two of a role in a row")
        else:
            if role == "assistant" and not rules.any_order and is_opening:
                arranged.append(Message(message.path, "user", (Text(""),), "string"))
                plan.report(FixCode.ROLE_CHANGED, message.path, "an empty user turn put first, as the template demands")
            arranged.append(message)
        folding = was_system and role == "user"
        is_opening &= role == "system"
    plan.messages = arranged


def _merged(first: Message, second: Message) -> Message:
    fields = {**second.fields, **first.fields}
    if calls := [*(first.fields.get("tool_calls") or ()), *(second.fields.get("tool_calls") or ())]:
        fields["tool_calls"] = calls
    return replace(first, parts=_joined(first.parts, second.parts, "\n\n"), form="string", fields=fields)


def _joined(first: tuple[Part, ...], second: tuple[Part, ...], gap: str) -> tuple[Part, ...]:
    match first, second:
        case (*head, Text(kind="text") as end), (Text(kind="text") as start, *tail):
            return (*head, replace(start, text=end.text + gap + start.text), *tail)
    return first + second
