"""The text filters, applied to each choice of a completion or of its chunks."""

from proxy.core.conversation import Json
from proxy.reply.channel import CUT_FIELD, Channel, Kind, ReplyRules
from proxy.reply.endings import Ending, ending_of

_REASONING = ("reasoning", "reasoning_content")


class ReplyFilter:
    """Filters one completion, whole or chunk by chunk."""

    def __init__(self, rules: ReplyRules) -> None:
        self._rules = rules
        self._choices: dict[int, _Choice] = {}
        self._outlived = False  # the engine goes on with a choice that has ended for the client
        self.looped = False

    @property
    def finished(self) -> bool:
        return len(self._choices) >= self._rules.choices and all(choice.finished for choice in self._choices.values())

    @property
    def ending(self) -> Ending:
        """How the reply has ended. It is complete only if every choice is."""
        endings = [ending_of(choice.finish_reason) for choice in self._choices.values()] or [Ending.BROKEN]
        return next((ending for ending in endings if ending is not Ending.COMPLETE), Ending.COMPLETE)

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
                self._choices[index] = _Choice(self._rules)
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

    def channel_of(self, chunk: Json) -> Channel | None:
        """If the chunk has nothing but more text of one open choice, returns the channel that the text went to."""
        match chunk.get("choices"):
            case [{"delta": dict(delta)} as choice] if sum(map(bool, delta.values())) == 1:
                state = self._choices[choice.get("index", 0)]
                return None if state.finished else state.channels.get(max(delta, key=lambda key: bool(delta[key])))
        return None

    def held_back(self) -> list[Json]:
        """For a stream that ends with no finish reason: the choices of a last chunk."""
        choices: dict[int, Json] = {
            index: {"index": index} for index, state in self._choices.items() if not state.finished
        }
        return [choice for index, choice in choices.items() if self._choices[index].apply(choice, False, last=True)]


class _Choice:
    def __init__(self, rules: ReplyRules) -> None:
        self._rules = rules
        self._content = "content" if rules.is_chat else "text"
        self.channels: dict[str | int, Channel] = {}  # by field, or by the index of a tool call
        self.finish_reason: str | None = None
        self.finished = self.engine_goes_on = self.looped = False

    def apply(self, choice: Json, whole: bool, last: bool = False) -> bool:
        message = choice
        if self._rules.is_chat:
            message = choice.setdefault("message" if whole else "delta", {})
        finish = choice.get("finish_reason")
        ended = last or whole or finish is not None
        texts = self._texts(message, whole)
        repeats = False
        for key, text in texts.items():
            repeats |= self.channels[key].loops_with(text)
        # A reply that came to an end by itself was no endless loop.
        looping = (repeats and finish in (None, "length")) or (finish == "repetition" and self._rules.engine_cuts_loops)

        # Reasoning comes before the answer, and both before the calls. What was held back must keep that order.
        complete: tuple[str, ...] = ()
        if message.get("tool_calls"):
            complete = (*_REASONING, self._content)
        elif texts.get(self._content):
            complete = _REASONING
        filtered: dict[str | int, str] = {}
        stop = None
        for key, channel in self.channels.items():
            is_complete = ended or looping or key in complete
            if is_complete or key in texts:
                filtered[key] = channel.feed(texts.get(key, ""), is_complete)
                stop = stop or channel.stop

        changed = (stop is not None or looping) and not self.finished
        if changed:
            self.engine_goes_on = not ended
            for key, channel in self.channels.items():
                filtered[key] = filtered.get(key, "") + channel.feed("", last=True)
            if self._end(choice, stop):
                filtered = {key: text for key, text in filtered.items() if isinstance(key, str)}
        self.finished |= ended or changed
        self.finish_reason = choice.get("finish_reason") or self.finish_reason

        for key, text in filtered.items():
            if text != texts.get(key, ""):
                _put(message, key, text)
                changed = True
        matched = choice.get("matched_stop")
        if isinstance(matched, str) and matched in self._rules.added_stop_ids:
            # SGLang tries strings before ids. Without the proxy's string, it would have named the token by its id.
            choice["matched_stop"], changed = self._rules.added_stop_ids[matched], True
        return changed

    def _end(self, choice: Json, stop: str | None) -> bool:
        """Ends the choice at a stop, or else for a loop. Says whether that removed its tool calls."""
        if stop is None:
            self.looped = True
            choice |= {"finish_reason": "length", CUT_FIELD: "loop"}
        elif stop in self._rules.enforced_stops:
            choice |= {"finish_reason": "stop", "stop_reason": stop}  # as vLLM tells it
            return bool(choice.get("message", {}).pop("tool_calls", None))  # they were written after the text
        elif choice.get("finish_reason") != "tool_calls":
            choice["finish_reason"] = "stop"
            if choice.get("stop_reason") == stop:  # The engine matched our string, which the client never gave.
                choice["stop_reason"] = None
        return False

    def _texts(self, message: Json, whole: bool) -> dict[str | int, str]:
        """The texts of a message or a delta. Each has a channel from here on."""
        texts: dict[str | int, str] = {}
        for key in (self._content, *_REASONING):
            if isinstance(text := message.get(key), str):
                texts[key] = text
                if key not in self.channels:
                    self.channels[key] = Channel(self._rules, _kind(key, whole))
        for position, call in enumerate(message.get("tool_calls") or ()):
            function, index = call.get("function") or {}, call.get("index", position)
            if isinstance(text := function.get("arguments") or "", str):
                texts[index] = text
                if index not in self.channels:
                    self.channels[index] = Channel(self._rules, Kind.ARGUMENTS)
        return texts


def _kind(key: str, whole: bool) -> Kind:
    if key not in _REASONING:
        return Kind.ANSWER
    return Kind.FINISHED_REASONING if whole else Kind.REASONING


def _put(message: Json, key: str | int, text: str) -> None:
    if isinstance(key, str):
        message[key] = text
        return
    calls = message["tool_calls"] = message.get("tool_calls") or []
    call = next((call for position, call in enumerate(calls) if call.get("index", position) == key), None)
    if call is None:
        calls.append(call := {"index": key})
    call["function"] = (call.get("function") or {}) | {"arguments": text}
