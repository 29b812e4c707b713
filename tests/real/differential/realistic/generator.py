"""Makes a request and a reply from a seed."""

import json
import random
from dataclasses import replace

from tests.real.differential.comparison import END
from tests.real.differential.pictures import scene
from tests.real.differential.realistic.passages import CHATML, ORDINARY, WITH_COORDINATES
from tests.real.differential.realistic.request import Request
from tests.support.requests import assistant, image_part, said, user

SIZES = [(64, 64), (320, 180), (333, 517), (640, 480), (800, 600), (1280, 720)]
MOST_PICTURES = 4
SETTINGS = [{}, {}, {"temperature": 0}, {"temperature": 0.7, "top_p": 0.9}]
PATH_AND_TEXT = {"type": "object", "properties": {"path": {"type": "string"}, "text": {"type": "string"}}}
FILLER = " and"  # one token


class Generator:
    """The same seed always gives the same request and reply. Real special tokens appear only with `chatml`."""

    def __init__(self, seed, chatml=False):
        self._seed, self._chance, self._pictures = seed, random.Random(seed), 0
        self._model_passages = [*ORDINARY.values(), *[CHATML] * chatml]
        self._passages = [*self._model_passages, *WITH_COORDINATES.values()]

    def request(self, routes=("chat", "chat", "messages", "responses"), older_picture=False):
        chance = self._chance
        route, fields = chance.choice(routes), dict(chance.choice(SETTINGS))
        messages = [said("system", self._text())] if chance.random() < 0.5 else []
        if older_picture:
            messages += [user(self._picture(SIZES[-3:]), self._text()), self._answer()]
        for _ in range(chance.choice([0, 1, 2, 8])):
            messages += [said("user", *self._content()), self._answer()]
        messages.append(said("user", *self._content()))
        if chance.random() < 0.5:
            described = {"name": "edit", "description": self._text(), "parameters": PATH_AND_TEXT}
            fields["tools"] = [{"type": "function", "function": described}]
            for step in range(chance.randrange(4)):
                messages += self._tool_step(f"call_{step}")
        limits = [16, 300, 1024, 4096, 32000] + [None, None] * (route != "messages")
        return Request(messages, fields, chance.choice(limits), chance.random() < 0.5, route)

    def reply(self, request):
        """Returns the pieces of a script: some text, or a call of the request's tool."""
        passage = self._chance.choice(list(ORDINARY.values()))
        if "tools" in request.fields and self._chance.random() < 0.5:
            call = json.dumps({"name": "edit", "arguments": {"text": passage}}, ensure_ascii=False)
            return f"<tool_call>\n{call}\n</tool_call>", END
        return passage, END

    def room(self, least, most):
        return self._chance.randint(least, most)

    def _text(self, passages=None):
        return "\n".join(self._chance.sample(passages or self._passages, self._chance.randint(1, 2)))

    def _answer(self):
        return assistant(self._text(self._model_passages))

    def _picture(self, sizes=SIZES):
        self._pictures += 1
        size, kind = self._chance.choice(sizes), self._chance.choice(["PNG", "JPEG", "WEBP"])
        detail = self._chance.choice([{}, {"detail": "low"}, {"detail": "high"}, {"detail": "auto"}])
        return image_part(scene(*size, f"{self._seed} {self._pictures}", kind), **detail)

    def _content(self):
        parts = [self._text() for _ in range(self._chance.choice([1, 1, 2]))]
        for _ in range(min(self._chance.choice([0, 1, 1, 2]), MOST_PICTURES - self._pictures)):
            parts.insert(self._chance.randint(0, len(parts)), self._picture())
        return parts

    def _tool_step(self, call_id):
        arguments = {"path": "notes.txt", "text": self._text(self._model_passages)}
        function = {"name": "edit", "arguments": json.dumps(arguments, ensure_ascii=self._chance.random() < 0.5)}
        call = {"id": call_id, "type": "function", "function": function}
        called = {"role": "assistant", "content": self._chance.choice([None, "Let me see."]), "tool_calls": [call]}
        return [called, said("tool", *self._content(), tool_call_id=call_id)]


def padded(request, tokens):
    """Returns the request with that many more tokens of text, in an exchange before its others."""
    start = request.messages[0]["role"] == "system"
    filler = [user("Read this:" + FILLER * tokens), assistant()]
    return replace(request, messages=[*request.messages[:start], *filler, *request.messages[start:]])
