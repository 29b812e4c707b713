"""Runs a case through the proxy and directly, and fails if the outcomes differ."""

import json
from functools import partial

from tests.real.differential import resizes
from tests.real.differential.differences import fail_on, unexplained
from tests.real.differential.sides import Side

END = "<|im_end|>"
ANSWER = f"<think>Let me look.</think>It is red. Quite red.{END}"


class Comparison:
    """The `compare` fixture: an engine, the proxy in front of it, and what the engine's model is to write."""

    def __init__(self, engine, proxy):
        self.engine, self.proxy = engine, proxy

    def __call__(self, case, *, shows="", edit=None, cap=None, status=200):
        """Fails on a difference that neither `edit` nor a needed resize explains, and returns the proxy's outcome.

        Two calls that fail alike would prove nothing. So the direct call must have this `status`, and the text `shows`
        must be somewhere in its prompts or its reply, as JSON. `cap` is the most pixels that the case asks for.
        """
        direct, proxied = self._run(case, cap)
        found = unexplained(direct, proxied, edit)
        if any("cache" in difference.place for difference in found):
            # The first call fills the prefix cache for the second. When the case is run again, both find it filled.
            found = [difference for difference in found if "usage" not in difference.place]
            direct, proxied = self._run(case, cap)
            found += [each for each in unexplained(direct, proxied, edit) if each not in found]
        fail_on(found, proxied)
        assert direct.status == status, f"Both sides gave {direct.status}: {direct.error} | {proxied.error}"
        seen = json.dumps([direct.prompts, direct.reply])
        assert shows in seen, f"The direct call does not show {shows!r}: {direct.error or seen}"
        return proxied

    def proxied(self, case):
        return Side(self.proxy, self.engine).run(case)

    def direct(self, case, stand_ins=None):
        return Side(self.engine, self.engine, stand_ins).run(case)

    def _run(self, case, cap):
        """If a resize was needed and well made, the direct call gets the very file that the proxy sent."""
        proxied = self.proxied(case)
        resized = resizes.found_in(proxied)
        if resized and cap:
            resizes.check_cap(resized, cap)
        elif resized:
            resizes.check_need(resized, partial(self.direct, case), proxied, self.engine.context)
        return self.direct(case, resized), proxied

    def script(self, *pieces):
        """Sets what the model writes. On vLLM each piece is tokenized apart, and with none the model writes freely."""
        if self.engine.kind.startswith("lmdeploy"):
            self.engine.script.write_text("".join(pieces))
            return
        ids = [each for piece in pieces for each in self.token_ids(piece)]
        # It is replaced in one step, since a request that is being aborted may still read it.
        draft = self.engine.token_script.with_suffix(".new")
        draft.write_text(json.dumps(ids))
        draft.replace(self.engine.token_script.resolve())

    def token_ids(self, text):
        request = {"model": self.engine.model, "prompt": text, "add_special_tokens": False}
        return self.engine.post("/tokenize", json=request).json()["tokens"]
