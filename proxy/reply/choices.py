"""The text filters, applied to each choice of a completion or of its chunks."""

from proxy.conversation import Json
from proxy.reply.text import Cutter, Replacer
from proxy.sanitize import inert
from proxy.sanitize.plan import Plan

_REASONING = ("reasoning", "reasoning_content")


class ReplyFilter:
    def __init__(self, plan: Plan) -> None:
        # With a slow tokenizer, vLLM writes a space before a token that it should have skipped.
        self._stops = [*plan.end_of_turn, *(" " + text for text in plan.end_of_turn), *plan.enforced_stops]
        self._kept = plan.enforced_stops if plan.fields.get("include_stop_str_in_output") else []
        self._originals = {inert.spelling(token): token for token in plan.defused}
        self._originals |= {key.replace(inert.BREAK, "\\u200b"): token for key, token in self._originals.items()}
        self._expected: int = plan.fields.get("n") or 1
        self._choices: dict[int, _Choice] = {}

    @property
    def finished(self) -> bool:
        return len(self._choices) >= self._expected and all(choice.finished for choice in self._choices.values())

    @property
    def cut_short(self) -> bool:
        """Every choice has ended for the client, but the engine is still writing."""
        return self.finished and any(choice.engine_goes_on for choice in self._choices.values())

    def apply(self, reply: Json) -> bool:
        """Filters a completion or a chunk in place, and says whether anything changed."""
        changed, remaining = False, []
        for choice in reply.get("choices") or ():
            index = choice.get("index", 0)
            if index not in self._choices:
                self._choices[index] = _Choice(Cutter(self._stops, self._kept), self._originals)
            state = self._choices[index]
            if state.engine_goes_on:
                changed = True
            else:
                changed |= state.apply(choice)
                remaining.append(choice)
        if changed:
            reply["choices"] = remaining
        return changed

    def held_back(self) -> list[Json]:
        """For a stream that ends with no finish reason: the choices of a last chunk."""
        choices = {index: {"index": index, "delta": {}} for index, state in self._choices.items() if not state.finished}
        return [choice for index, choice in choices.items() if self._choices[index].apply(choice, last=True)]


class _Choice:
    def __init__(self, cutter: Cutter, originals: dict[str, str]) -> None:
        self._cutter = cutter
        self._originals = originals
        self._restorers: dict[str | int, Replacer] = {}  # by field, or by the index of a tool call
        self.finished = False
        self.engine_goes_on = False

    def apply(self, choice: Json, last: bool = False) -> bool:
        whole = "message" in choice
        said = choice.setdefault("message" if whole else "delta", {})
        last = last or whole or choice.get("finish_reason") is not None
        given = said.get("content") or ""
        content = self._cutter.feed(given, last)
        changed = False
        if self._cutter.stopped and not self.finished:
            self.engine_goes_on, last, changed = not last, True, True
            if choice.get("finish_reason") != "tool_calls":
                choice["finish_reason"] = "stop"
        self.finished |= last
        if self._originals:
            content = self._restored("content", content, last)
            changed |= self._restore_others(said, last)
        if content != given:
            said["content"], changed = content, True
        return changed

    def _restore_others(self, said: Json, last: bool) -> bool:
        calls = {call.get("index", i): call for i, call in enumerate(said.get("tool_calls") or ())}
        changed = False
        for key in dict.fromkeys([*_REASONING, *calls, *(self._restorers.keys() - {"content"} if last else ())]):
            call = calls.get(key) or {"index": key}
            holder, name = (said, key) if isinstance(key, str) else (call.get("function") or {}, "arguments")
            given = holder.get(name) or ""
            if isinstance(given, str) and (text := self._restored(key, given, last)) != given:
                holder[name], changed = text, True
                if isinstance(key, int):
                    call["function"] = holder
                    if key not in calls:
                        said["tool_calls"] = [*(said.get("tool_calls") or ()), call]
        return changed

    def _restored(self, key: str | int, piece: str, last: bool) -> str:
        if key not in self._restorers:
            self._restorers[key] = Replacer(self._originals)
        return self._restorers[key].feed(piece, last)
