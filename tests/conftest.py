import gc
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import cache

import httpx
import pytest
from hypothesis import HealthCheck, settings

from proxy.app import create_app
from proxy.media.fetch import system_resolver
from proxy.sanitize.stage import IoStage, Stage
from proxy.settings.schema import SanitizerSettings, Settings
from proxy.settings.sources import Sources
from tests.support import models
from tests.support.engine import Engine
from tests.support.sanitizing import RecordingSanitizer
from tests.support.servers import Client, free_port, serving, wait_for
from tests.support.site import Site

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_modifyitems(items):
    """The fault scenarios wait out real timeouts. They go first, so that the run does not end waiting for them."""
    items.sort(key=lambda item: item.path.name != "test_faults.py")


def pytest_collection_finish():
    """What has been imported stays to the end, so the garbage collector need not go through it again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _certificates_are_read_once():
    """Each proxy makes two TLS contexts, and reading the certificates takes longer than most tests do."""
    create = httpx.create_ssl_context

    @cache
    def context_for(_environment, **options):
        return create(**options)

    def shared(**options):
        return context_for((os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")), **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(httpx, "create_ssl_context", shared)
        yield


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return models.write_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr("proxy.server.lifecycle.POLL_SECONDS", 0.05)
    monkeypatch.setattr("proxy.upstreams.upstream.POLL_SECONDS", {False: 0.05, True: 0.5})


@pytest.fixture(autouse=True)
def _stages_report_only_what_the_pipeline_lists(monkeypatch):
    run, run_io = Stage.run, IoStage.run

    def check(stage, plan, before):
        unlisted = {fix.code for fix in plan.fixes[before:]} - set(stage.reports)
        assert not unlisted, f"{stage.function.__name__} reported {unlisted}"

    def checked(stage, plan):
        before = len(plan.fixes)
        run(stage, plan)
        check(stage, plan, before)

    async def checked_io(stage, plan, resources):
        before = len(plan.fixes)
        await run_io(stage, plan, resources)
        check(stage, plan, before)

    monkeypatch.setattr(Stage, "run", checked)
    monkeypatch.setattr(IoStage, "run", checked_io)


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def proxy_to(stack):
    """Starts a proxy in front of a URL. `flags` are its settings."""

    def start(url=None, resolver=system_resolver, ready=True, config=None, **flags):
        sources = config and Sources(file=config)
        app = create_app(sources.load() if sources else Settings(upstream=url, **flags), resolver, sources)
        client = Client(stack.enter_context(serving(app, lifespan="on")), "alias")
        if ready:
            wait_for(lambda: client.answers("/readyz"), 60)
        return client

    return start


@pytest.fixture
def start(stack, folders, proxy_to):
    """Starts a recording engine for a model, and a proxy before it. Returns the proxy's client and the engine."""

    def both(model="qwen", kind="vllm", release=None, context=4096, root=None, key=None, templated=True, **flags):
        engine = Engine(folders / model, kind, release, context, root, key, templated)
        client = proxy_to(stack.enter_context(serving(engine)), **flags)
        engine.paths.clear()
        return client, engine

    return both


@pytest.fixture
def sanitizer_for(stack, folders):
    """Makes the Sanitizer that `start`'s proxy would have, with no server. For tests that need no reply."""

    def make(
        model="qwen",
        kind="vllm",
        release=None,
        context=4096,
        root=None,
        templated=True,
        resolver=system_resolver,
        **flags,
    ):
        engine = Engine(folders / model, kind, release, context, root, templated=templated)
        return stack.enter_context(closing(RecordingSanitizer(engine, SanitizerSettings(**flags), resolver)))

    return make


@pytest.fixture
def engine_for(stack, folders):
    """Starts a recording engine alone. Its `url` is set."""

    def start(model="qwen", **options):
        engine = Engine(folders / model, **options)
        engine.url = stack.enter_context(serving(engine))
        return engine

    return start


@pytest.fixture
def command(stack):
    """Starts `vlm-proxy serve` as a process. Its client's `process` is set."""

    def start(*flags, **options):
        port = free_port()
        process = subprocess.Popen(
            [sys.executable, "-m", "proxy", "serve", "--port", str(port), *map(str, flags)], **options
        )
        stack.callback(process.wait)
        stack.callback(process.terminate)
        client = Client(f"http://127.0.0.1:{port}", "alias")
        client.process = process
        wait_for(lambda: client.answers("/readyz"), 60)
        return client

    return start


@pytest.fixture
def site():
    return Site()


@pytest.fixture
def web(site, stack):
    """The URL of a web server of our own."""
    return stack.enter_context(serving(site))
