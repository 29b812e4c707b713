"""Rearrange an agent's messages, only as far as the engine or the template needs."""

from dataclasses import replace

from proxy.core.conversation import Message, Part, Text, UninspectedMedia, Visual, is_prose
from proxy.core.fixes import FixCode
from proxy.sanitize.plan import Plan

_POINTER = "[see the attachment in the user's message]"
_SYSTEM = ("system", "developer")


def adapt(plan: Plan) -> None:
    if plan.came_with_media:
        _move_images(plan)
    _follow_role_rules(plan)
    _add_user_turn(plan)


def _move_images(plan: Plan) -> None:
    """Moves media out of roles that cannot hold them, into the next user turn.

    They never land between a tool call and its results, nor after a prefill.
    """
    rules = plan.prompting.roles
    arranged: list[Message] = []
    carried: list[Part] = []

    def flush_carried(path: str) -> None:
        if carried:
            arranged.append(Message(path, "user", tuple(carried)))
            carried.clear()

    roles = [message.role for message in plan.messages]
    for index, message in enumerate(plan.messages):
        if not rules.any_order and message.visuals and roles[index - 1 : index + 2] == ["tool", "user", "tool"]:
            carried += [Text(f"From tool call {arranged[-1].fields.get('tool_call_id')}:\n"), *message.parts]
            plan.report(FixCode.IMAGE_MOVED, message.path, "behind the last result of the tool calls")
            continue
        if message.role == "user" and carried:
            message = message.with_parts([*carried, *message.parts])
            carried.clear()
        elif message.role not in ("tool", *_SYSTEM) and arranged:
            flush_carried(arranged[-1].path)
        media = [part for part in message.parts if isinstance(part, Visual | UninspectedMedia)]
        if media and message.role not in rules.image_roles:
            source = message.fields.get("tool_call_id")
            carried += [
                Text(f"From tool call {source}:\n" if source else f"From the {message.role} message:\n"),
                *media,
            ]
            rest = [part for part in message.parts if not isinstance(part, Visual | UninspectedMedia)]
            message = replace(message, parts=tuple(rest or [Text(_POINTER)]), form="string")
            for part in media:
                plan.report(FixCode.IMAGE_MOVED, part.path, f"from a {message.role} message to a user turn")
        arranged.append(message)
    prefill = [arranged.pop()] if carried and arranged[-1].role == "assistant" else []
    flush_carried(plan.messages[-1].path)
    plan.messages = arranged + prefill


def _follow_role_rules(plan: Plan) -> None:
    rules = plan.prompting.roles
    takes_tools = rules.tool and (rules.tool_beside_images or not plan.visuals)
    takes_system = rules.system and (rules.system_beside_images or not plan.visuals)
    takes_developer = rules.developer and (rules.system_beside_images or not plan.visuals)
    turns: list[list[Message]] = []  # The messages in each inner list will be merged into one.
    is_opening = True  # This holds while there have been only system messages.
    folding = False  # The last message was system text, and belongs with the user's next.
    for message in plan.messages:
        role = "system" if message.role == "developer" and not takes_developer else message.role
        if role == "system" and not (takes_system and (is_opening or rules.later_system)):
            role = "user"
        if role == "tool" and not takes_tools:
            label = Text(f"Result of tool call {message.fields.get('tool_call_id', '')}:\n")
            role, message = "user", replace(message, parts=joined([(label,), message.parts], ""), fields={})
        was_system = message.role in _SYSTEM
        if role != message.role:
            plan.report(FixCode.ROLE_CHANGED, message.path, f"the template takes no {message.role} message here")
            message = replace(message, role=role)

        apart = rules.later_system if role == "system" else rules.any_order and not folding
        if turns and turns[-1][0].role == role and role != "tool" and not apart:
            turns[-1].append(message)
            plan.report(FixCode.MESSAGES_MERGED, message.path, "the template takes no two of a role in a row")
        else:
            if role == "assistant" and not rules.any_order and is_opening:
                turns.append([Message(message.path, "user", (Text(""),), "string")])
                plan.report(FixCode.ROLE_CHANGED, message.path, "an empty user turn put first, as the template demands")
            turns.append([message])
        folding = was_system and role == "user"
        is_opening &= role == "system"
    plan.messages = [turn[0] if len(turn) == 1 else _merged(turn) for turn in turns]


def _add_user_turn(plan: Plan) -> None:
    """An agent that has its task in the system message may have no user message, which some templates demand."""
    messages = plan.messages
    if not plan.prompting.roles.needs_user or plan.native.get("previous_response_id"):
        return
    if messages and all(message.role != "user" for message in messages):
        place = next((i for i, message in enumerate(messages) if message.role not in _SYSTEM), len(messages))
        path = messages[min(place, len(messages) - 1)].path
        messages.insert(place, Message(path, "user", (Text(""),), "string"))
        plan.report(FixCode.ROLE_CHANGED, path, "an empty user turn added, as the template demands one")


def _merged(turn: list[Message]) -> Message:
    fields = {key: value for message in reversed(turn) for key, value in message.fields.items()}
    calls = [call for message in turn for call in message.fields.get("tool_calls") or ()]
    if calls:
        fields["tool_calls"] = calls
    return replace(turn[0], parts=joined([message.parts for message in turn], "\n\n"), form="string", fields=fields)


def joined(contents: list[tuple[Part, ...]], gap: str) -> tuple[Part, ...]:
    """Concatenates the contents. Where one ends with text and the next begins with text, `gap` joins the two.

    A file's text stays a part of its own, so that it can still be evicted.
    """

    def is_typed(part: Part) -> bool:
        return is_prose(part) and not (isinstance(part, Text) and part.origin)

    runs: list[list[Part]] = []
    for parts in contents:
        for index, part in enumerate(parts):
            if index == 0 and runs and is_typed(part) and is_typed(runs[-1][-1]):
                runs[-1].append(part)
            else:
                runs.append([part])
    return tuple(
        run[0] if len(run) == 1 else Text(gap.join(p.text for p in run if isinstance(p, Text))) for run in runs
    )
