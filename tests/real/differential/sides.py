"""One side of a comparison, the engine or the proxy, as the official clients reach it."""

import json
from dataclasses import dataclass, field

import anthropic
import openai

from proxy.discovery.learning import meters
from tests.real.differential.pictures import scene
from tests.support.requests import opened

PHOTO_SIZE = (1600, 1200)  # more than the context of any engine that gets the photo


@dataclass
class Outcome:
    """What came of a case on one side. Only the status, the prompts and the reply are compared."""

    status: int
    prompts: list[dict]
    reply: object
    error: str = ""  # the proxy words errors in its own way
    fixes: frozenset[str] = frozenset()
    sent: list[str] = field(default_factory=list, repr=False)  # the pictures that went through `Side.picture`
    received: list[str] = field(default_factory=list, repr=False)  # the image files that the engine opened

    @property
    def tokens(self):
        """The length of the longest prompt, or the count that a counting route gave. It is None without either."""
        if self.prompts:
            return max(prompt["tokens"] for prompt in self.prompts)
        return self.reply.get("count", self.reply.get("input_tokens")) if isinstance(self.reply, dict) else None


class Side:
    """The clients for one run of a case. It notes the headers of every response that they get."""

    def __init__(self, server, engine, stand_ins=None):
        self.url, self.model = server.url, server.model
        self.headers = []
        self._engine, self._stand_ins, self._sent = engine, stand_ins or {}, {}
        self._log_starts = {log: log.stat().st_size for log in (engine.prompt_log, engine.image_log)}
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

    def picture(self, url):
        """Returns a picture that the proxy may have to resize. A direct call may get a stand-in for it."""
        self._sent[url] = self._stand_ins.get(url, url)
        return self._sent[url]

    @property
    def photo(self):
        return self.picture(scene(*PHOTO_SIZE, "photo"))

    @property
    def photo_to_count(self):
        """Once vLLM has only counted an image, the next request with it fails. So counts get images of their own."""
        return self.picture(scene(*PHOTO_SIZE, "photo to count"))

    def get(self, path):
        """Calls a route for which the official client has no method."""
        return self.openai.get(self.url + path, cast_to=object)

    def post(self, path, **fields):
        """Calls a route for which the official client has no method."""
        return self.openai.post(self.url + path, cast_to=object, body={"model": self.model, **fields})

    def prompts(self):
        """Returns what the engine has given its model in this run. It starts a batch in no fixed order."""
        prompts = [json.loads(line) for line in sorted(self._new_lines(self._engine.prompt_log))]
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
        # Some routes return the client's documents, so each side has to return the pictures that it was sent.
        written = json.dumps(reply)
        for index, url in enumerate(self._sent.values()):
            written = written.replace(url, f"the client's picture {index}")
        return Outcome(
            status, self.prompts(), json.loads(written), error, self._fixes(), [*self._sent], self._received()
        )

    def _new_lines(self, log):
        with log.open() as lines:
            lines.seek(self._log_starts[log])
            return lines.read().split("\n")[:-1]

    def _received(self):
        files = dict.fromkeys(self._new_lines(self._engine.image_log))
        return [f"data:{opened(',' + file).get_format_mimetype()};base64,{file}" for file in files]

    def _fixes(self):
        reported = ",".join(headers.get("x-vlm-proxy-fixes", "") for headers in self.headers)
        return frozenset(reported.split(",")) - {""}
