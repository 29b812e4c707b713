"""Arranges for a reply that repeats itself without end to be cut. A repetition penalty would change good answers."""

from proxy.core.conversation import Route
from proxy.core.fixes import FixCode
from proxy.engines import plain_reply
from proxy.sanitize.plan import Certainty, Plan

_MOST_CHARACTERS_PER_TOKEN = 32


def choose_assembly(plan: Plan) -> None:
    """The proxy can cut only a reply that it sees being written, so it has the engine stream a plain call too."""
    fields, dialect = plan.fields, plan.model.dialect
    is_plain_call = plan.generates and plan.route is not Route.CHAT_BATCH and not fields.get("stream")
    if not (is_plain_call and plan.limits.is_relayed) or plan.native.get("background"):
        return
    is_brief = plan.max_tokens is not None and plan.max_tokens * _MOST_CHARACTERS_PER_TOKEN < plan.settings.loop_chars
    may_loop = _is_guarded(plan) and not is_brief and "loops" not in plan.settings.disable
    if not (plan.settings.assemble_replies or (may_loop and plain_reply.is_known(dialect))):
        return
    features = plan.features
    # The Messages route's switches become such fields only later.
    asked = {**plan.native, **fields} | (
        {"reasoning_effort": True} if features.thinking is not None or features.effort else {}
    )
    roles = [message.role for message in plan.messages]
    plan.assembles = plain_reply.of(dialect).can_be_streamed(plan.route, asked, roles, plan.model.may_reason)


def add_guard(plan: Plan) -> None:
    if not _is_guarded(plan):
        return
    plan.reply.loop_chars, plan.reply.most_letters = plan.settings.loop_chars, plan.options.most_letters
    option = plan.model.dialect.repetition_option(plan.reply.loop_chars)
    plan.reply.engine_cuts_loops = not option.keys() & plan.fields.keys()  # Or else the client has its own guard.
    # The reply filter sees a stream as it is written. The engine's guard takes a token for a character.
    if option and plan.reply.engine_cuts_loops and not plan.engine_streams and _may_write(plan, plan.reply.loop_chars):
        plan.fields |= option
        plan.report(FixCode.LOOP_GUARD_ADDED, next(iter(option)), "the engine is to end a reply that loops")


def _is_guarded(plan: Plan) -> bool:
    return plan.generates and not (plan.fields.get("ignore_eos") or plan.fields.get("echo"))


def _may_write(plan: Plan, tokens: int) -> bool:
    """Whether the answer has room for more than this many tokens."""
    text = plan.text.tokens if plan.text.certainty is not Certainty.AT_MOST else plan.text.tokens // 4
    left = plan.limits.context - text - plan.cost(plan.visuals) if plan.limits.context else None
    return all(room is None or room > tokens for room in (plan.max_tokens, left))
