"""Runs a case through the proxy and directly, and fails if the outcomes differ."""

import json

import pytest

from tests.real.differential.differences import unexplained
from tests.real.differential.sides import PHOTO_SIZE, Side

END = "<|im_end|>"
ANSWER = f"<think>Let me look.</think>It is red. Quite red.{END}"


class Comparison:
    """The `compare` fixture: an engine, the proxy in front of it, and what the engine's model is to write."""

    def __init__(self, engine, proxy):
        self.engine, self.proxy = engine, proxy

    def __call__(self, case, *, shows="", fixes=(), edit=None, status=200):
        """Fails on a difference that neither `fixes` nor `edit` explains, and returns the proxy's outcome.

        Two calls that fail alike would prove nothing. So the direct call must have this `status`, and the text `shows`
        must be somewhere in its prompts or its reply, as JSON.
        """
        direct, proxied = self._run(case, fixes)
        found = unexplained(direct, proxied, fixes, edit)
        if any("cache" in difference.place for difference in found):
            # The first call fills the prefix cache for the second. When the case is run again, both find it filled.
            found = [difference for difference in found if "usage" not in difference.place]
            direct, proxied = self._run(case, fixes)
            found += [each for each in unexplained(direct, proxied, fixes, edit) if each not in found]
        if found:
            lines = [f"The proxy reported {sorted(proxied.fixes)}, which does not explain:", *map(str, found)]
            pytest.fail("\n".join(lines), pytrace=False)
        assert direct.status == status, f"Both sides gave {direct.status}: {direct.error} | {proxied.error}"
        seen = json.dumps([direct.prompts, direct.reply])
        assert shows in seen, f"The direct call does not show {shows!r}: {direct.error or seen}"
        return proxied

    def _run(self, case, fixes):
        proxied = Side(self.proxy, self.engine.prompt_log).run(case)
        photo_size = PHOTO_SIZE
        if "image_resized" in fixes and "image_resized" in proxied.fixes:
            assert proxied.resized_to, "The proxy reported image_resized, but no size in x-vlm-proxy-images."
            photo_size = proxied.resized_to
        return Side(self.engine, self.engine.prompt_log, photo_size).run(case), proxied

    def script(self, *pieces):
        """Sets what the model writes. On vLLM each piece is tokenized apart, and with none the model writes freely."""
        if self.engine.kind.startswith("lmdeploy"):
            self.engine.script.write_text("".join(pieces))
            return
        ids = []
        for piece in pieces:
            request = {"model": self.engine.model, "prompt": piece, "add_special_tokens": False}
            ids += self.engine.post("/tokenize", json=request).json()["tokens"]
        # It is replaced in one step, since a request that is being aborted may still read it.
        draft = self.engine.token_script.with_suffix(".new")
        draft.write_text(json.dumps(ids))
        draft.replace(self.engine.token_script.resolve())
