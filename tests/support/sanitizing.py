"""The Sanitizer with no server around it. It asks a recording engine its questions by plain calls."""

import json
from asyncio import Runner
from dataclasses import dataclass

from proxy.core.conversation import Route, Text, parts_of
from proxy.core.errors import ProxyError
from proxy.discovery import discover
from proxy.discovery.state import ModelState
from proxy.formats import FORMATS, json_body
from proxy.media.services import MediaServices
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.sanitizer import Sanitizer
from proxy.sanitize.split import Split
from tests.support.requests import USUAL_FIXES, plain_json
from tests.support.routes import body_for


@dataclass(frozen=True)
class Outcome:
    """What became of one request: the call for the engine, its pages, or the error for the client."""

    call: EngineCall | None = None
    error: ProxyError | None = None
    split: Split | None = None

    @property
    def accepted(self):
        return self.call is not None

    @property
    def fixes(self):
        """The codes that the server would report, but for those that every request gets."""
        assert self.accepted, self.error
        return {fix.code.value for fix in self.call.fixes} - USUAL_FIXES

    @property
    def text(self):
        """All the text of the messages that the engine gets."""
        assert self.accepted, self.error
        return "".join(part.text for part in parts_of(self.call.plan.messages, Text))

    @property
    def refusal(self):
        assert not self.accepted, "the request was accepted"
        return self.error.status, self.error.code.value, self.error.param

    @property
    def message(self):
        assert not self.accepted, "the request was accepted"
        return self.error.message


class RecordingSanitizer:
    """Sanitizes chat requests for one engine. `bodies` has what it made of those that it accepted, as plain JSON."""

    def __init__(self, engine, settings, resolver):
        self.engine = engine
        self.bodies = []
        self._settings = settings
        self._runner = Runner()
        self._media = MediaServices(settings.cache_mib, settings.max_inflight_megapixels, resolver)
        self._sanitizer = self._runner.run(self._discover())
        engine.paths.clear()

    @property
    def last(self):
        return self.bodies[-1]

    def chat(self, *messages, **fields):
        return self.sanitize({"model": self.engine.card["id"], "messages": list(messages), **fields})

    def on(self, route, *messages):
        """Sends chat messages in the format of another route."""
        return self.sanitize({"model": self.engine.card["id"], **body_for(route, messages)}, route)

    def sanitize(self, request, route=Route.CHAT):
        settings, fixes = self._settings, []
        try:
            document = json_body.parse(json.dumps(request).encode(), settings.max_json_depth, fixes)
            conversation = FORMATS[route].read(document, settings, fixes)
            call = self._runner.run(self._sanitizer.sanitize(conversation, self._media.for_request(settings)))
        except ProxyError as error:
            return Outcome(error=error)
        if isinstance(call, Split):
            return Outcome(split=call)
        self.bodies.append(plain_json(call.body))
        return Outcome(call)

    def close(self):
        with self._runner:
            self._runner.run(self._media.aclose())

    async def _discover(self):
        query, card = self.engine.query, self.engine.card
        dialect = await discover.find_dialect(query, self._settings, card, "(in process)")
        model = await discover.find_model(query, self._settings, dialect, card)
        discover.report(model)
        return Sanitizer(self._settings, ModelState(model), query)
