"""The text filters, applied to each choice of a completion or of its chunks."""

from dataclasses import dataclass

from proxy.conversation import Json, Route
from proxy.coordinates import Mapper, Scale
from proxy.reply.text import Cutter, LoopDetector, Replacer
from proxy.sanitize import inert
from proxy.sanitize.plan import Plan

CUT_FIELD = "vlm_proxy_cut"
_REASONING = ("reasoning", "reasoning_content")


@dataclass
class _Rules:
    stops: list[str]
    clients_stops: list[str]
    keep_clients_stop: bool
    originals: dict[str, str]
    loop_chars: int | None
    engine_cuts_loops: bool
    scale: Scale | None


class ReplyFilter:
    def __init__(self, plan: Plan) -> None:
        originals = {inert.spelling(token): token for token in plan.defused}
        self._rules = _Rules(
            # With a slow tokenizer, vLLM writes a space before a token that it should have skipped.
            stops=[*plan.end_of_turn, *(" " + text for text in plan.end_of_turn), *plan.enforced_stops],
            clients_stops=plan.enforced_stops,
            keep_clients_stop=bool(plan.fields.get("include_stop_str_in_output")),
            originals=originals | {key.replace(inert.BREAK, "\\u200b"): token for key, token in originals.items()},
            loop_chars=plan.loop_chars,
            engine_cuts_loops=plan.engine_cuts_loops,
            scale=plan.coordinates[1] if plan.coordinates and not plan.limits.counts_disagree else None,
        )
        self._is_chat = plan.route is not Route.COMPLETIONS
        self._expected: int = (plan.fields.get("n") or 1) * (1 if self._is_chat else _prompts(plan.fields["prompt"]))
        self._choices: dict[int, _Choice] = {}
        self._outlived = False  # the engine goes on with a choice that has ended for the client
        self.looped = False

    @property
    def scale(self) -> Scale | None:
        return self._rules.scale

    def rescale(self, scale: Scale | None) -> None:
        """Only until the first choice is seen: half a reply in other pixels would be worse than either."""
        if not self._choices:
            self._rules.scale = scale

    @property
    def finished(self) -> bool:
        return len(self._choices) >= self._expected and all(choice.finished for choice in self._choices.values())

    @property
    def cut_short(self) -> bool:
        """Every choice has ended for the client, but the engine is still writing."""
        return self._outlived and self.finished

    def apply(self, reply: Json, whole: bool) -> bool:
        """Filters a completion or a chunk in place, and says whether anything changed."""
        changed, remaining = False, []
        for choice in reply.get("choices") or ():
            index = choice.get("index", 0)
            if index not in self._choices:
                self._choices[index] = _Choice(self._rules, self._is_chat)
            state = self._choices[index]
            if state.engine_goes_on:
                changed = True
            else:
                changed |= state.apply(choice, whole)
                self._outlived |= state.engine_goes_on
                self.looped |= state.looped
                remaining.append(choice)
        if changed:
            reply["choices"] = remaining
        return changed

    def held_back(self) -> list[Json]:
        """For a stream that ends with no finish reason: the choices of a last chunk."""
        choices: dict[int, Json] = {
            index: {"index": index} for index, state in self._choices.items() if not state.finished
        }
        return [choice for index, choice in choices.items() if self._choices[index].apply(choice, False, last=True)]


def _prompts(prompt: object) -> int:
    return len(prompt) if isinstance(prompt, list) and prompt and not isinstance(prompt[0], int) else 1


class _Channel:
    """One run of text: a choice's content, its reasoning, or the arguments of one call."""

    def __init__(self, rules: _Rules, tool: str) -> None:
        self.loop = LoopDetector(rules.loop_chars) if rules.loop_chars else None
        self.rewriters: list[Replacer | Mapper] = [Replacer(rules.originals)] if rules.originals else []
        self.rewriters += [Mapper(rules.scale, tool)] if rules.scale else []


class _Choice:
    def __init__(self, rules: _Rules, is_chat: bool) -> None:
        self._rules = rules
        self._is_chat = is_chat
        self._content = "content" if is_chat else "text"
        self._cutter = Cutter(rules.stops, rules.clients_stops if rules.keep_clients_stop else ())
        self._channels: dict[str | int, _Channel] = {}  # by field, or by the index of a tool call
        self.finished = self.engine_goes_on = self.looped = False

    def apply(self, choice: Json, whole: bool, last: bool = False) -> bool:
        said = choice.setdefault("message" if whole else "delta", {}) if self._is_chat else choice
        finish = choice.get("finish_reason")
        ended = last = last or whole or finish is not None
        texts = self._texts(said)
        # A reply that came to an end by itself was no endless loop.
        looping = (self._loops(texts) and finish in (None, "length")) or (
            finish == "repetition" and self._rules.engine_cuts_loops
        )

        # Once a call begins, the text before it is whole, and what was held back must not come after the call.
        calling = bool(said.get("tool_calls"))
        rewritten = {
            **texts,
            self._content: self._cutter.feed(texts.get(self._content, ""), last or looping or calling),
        }
        changed = (self._cutter.found is not None or looping) and not self.finished
        if changed:
            self.engine_goes_on, last = not ended, True
            self._end(choice)
        self.finished |= last

        for key in dict.fromkeys([*rewritten, *self._channels]) if last else rewritten:
            text = rewritten.get(key, "")
            for rewriter in self._channels[key].rewriters if key in self._channels else ():
                text = rewriter.feed(text, last or (calling and key == self._content))
            if text != texts.get(key, ""):
                _put(said, key, text)
                changed = True
        return changed

    def _end(self, choice: Json) -> None:
        if self._cutter.found is None:
            self.looped = True
            choice |= {"finish_reason": "length", CUT_FIELD: "loop"}
        elif self._cutter.found in self._rules.clients_stops:
            choice |= {"finish_reason": "stop", "stop_reason": self._cutter.found}  # as vLLM tells it
            if choice.get("message", {}).pop("tool_calls", None):  # they were written after the text
                self._channels = {key: channel for key, channel in self._channels.items() if isinstance(key, str)}
        elif choice.get("finish_reason") != "tool_calls":
            choice["finish_reason"] = "stop"

    def _texts(self, said: Json) -> dict[str | int, str]:
        """Each has a channel from here on."""
        texts: dict[str | int, str] = {}
        for key in (self._content, *_REASONING):
            if isinstance(text := said.get(key), str):
                texts[key] = text
                self._open(key, tool="")
        for position, call in enumerate(said.get("tool_calls") or ()):
            function, index = call.get("function") or {}, call.get("index", position)
            if isinstance(text := function.get("arguments") or "", str):
                texts[index] = text
                self._open(index, str(function.get("name") or ""))
        return texts

    def _open(self, key: str | int, tool: str) -> None:
        if key not in self._channels:
            self._channels[key] = _Channel(self._rules, tool)

    def _loops(self, texts: dict[str | int, str]) -> bool:
        found = False
        for key, text in texts.items():
            if text and (detector := self._channels[key].loop):
                found |= detector.feed(text)
        return found


def _put(said: Json, key: str | int, text: str) -> None:
    if isinstance(key, str):
        said[key] = text
        return
    calls = said["tool_calls"] = said.get("tool_calls") or []
    call = next((call for position, call in enumerate(calls) if call.get("index", position) == key), None)
    if call is None:
        calls.append(call := {"index": key})
    call["function"] = (call.get("function") or {}) | {"arguments": text}
