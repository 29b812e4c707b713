"""One side of a comparison, the engine or the proxy, as the official clients reach it."""

import json
import re
from dataclasses import dataclass

import anthropic
import openai

from proxy.discovery.learning import meters
from tests.support.requests import picture_url

PHOTO_SIZE = (1600, 1200)  # more than the context of any engine in this suite


@dataclass
class Outcome:
    """What came of a case on one side. Only the status, the prompts and the reply are compared."""

    status: int
    prompts: list[dict]
    reply: object
    error: str = ""  # the proxy words errors in its own way
    fixes: frozenset[str] = frozenset()
    resized_to: tuple[int, int] | None = None


class Side:
    """The clients for one run of a case. It notes the headers of every response that they get."""

    def __init__(self, server, prompt_log, photo_size=PHOTO_SIZE):
        self.url, self.model = server.url, server.model
        # An even grey has the same pixels however it is scaled and encoded, so the model sees the same on both sides.
        self.photo = picture_url(*photo_size, "grey", "PNG")
        # Once vLLM has only counted an image, the next request with it fails. So counts get images of their own.
        self.photo_to_count = picture_url(*photo_size, "white", "PNG")
        self.headers = []
        self._prompt_log, self._log_start = prompt_log, prompt_log.stat().st_size
        transport = {"event_hooks": {"response": [self._note_headers]}, "trust_env": False}
        options = {"api_key": "unused", "max_retries": 0, "timeout": 180}
        self.openai = openai.OpenAI(
            base_url=self.url + "/v1", http_client=openai.DefaultHttpxClient(**transport), **options
        )
        self.anthropic = anthropic.Anthropic(
            base_url=self.url, http_client=anthropic.DefaultHttpxClient(**transport), **options
        )

    def _note_headers(self, response):
        self.headers.append(response.headers)

    def get(self, path):
        """Calls a route for which the official client has no method."""
        return self.openai.get(self.url + path, cast_to=object)

    def post(self, path, **fields):
        """Calls a route for which the official client has no method."""
        return self.openai.post(self.url + path, cast_to=object, body={"model": self.model, **fields})

    def prompts(self):
        """Returns what the engine has given its model in this run. It starts a batch in no fixed order."""
        lines = self._prompt_log.read_bytes()[self._log_start :].split(b"\n")[:-1]
        prompts = [json.loads(line) for line in sorted(lines)]
        # The proxy asks a question of its own when it first needs to know what an image costs.
        return [prompt for prompt in prompts if meters.QUESTION not in prompt["text"]]

    def run(self, case):
        status, reply, error = 200, None, ""
        with self.openai, self.anthropic:
            try:
                reply = case(self)
            except (openai.APIStatusError, anthropic.APIStatusError) as refusal:
                status, error = refusal.status_code, refusal.message
            except openai.APIError as broken_stream:
                reply, error = "an error event in the stream", broken_stream.message
        # Some routes return the client's documents, so each side has to return the photo that it was sent.
        reply = json.loads(json.dumps(reply).replace(self.photo, "the client's photo"))
        return Outcome(status, self.prompts(), reply, error, self._fixes(), self._resized_to())

    def _header(self, name):
        return ",".join(headers[name] for headers in self.headers if name in headers)

    def _fixes(self):
        return frozenset(self._header("x-vlm-proxy-fixes").split(",")) - {""}

    def _resized_to(self):
        size = re.search(r"->(\d+)x(\d+)", self._header("x-vlm-proxy-images"))
        return (int(size[1]), int(size[2])) if size else None
