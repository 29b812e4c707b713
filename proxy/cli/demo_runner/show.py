"""Runs the cases and prints both outcomes side by side."""

import signal
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from rich.console import Console
from rich.table import Table
from rich.text import Text

from proxy.cli.demo_runner import servers
from proxy.cli.demo_runner.cases import Case, all_cases
from proxy.core.errors import ConfigError
from proxy.engines import failures
from proxy.upstreams.client import parsed

_NAME = "smolvlm"


def run(port: int | None, stay: bool) -> bool:
    """Whether the proxy got every answer right."""
    proxy_port = servers.free_port(port) if port else servers.free_port(8080) or servers.free_port()
    if not proxy_port:
        raise ConfigError(f"--port: {port} is not free")
    engine_port = servers.free_port()
    engine, proxy = f"http://127.0.0.1:{engine_port}", f"http://127.0.0.1:{proxy_port}"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Exiting in this way stops the servers too.
    console = Console(highlight=False)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vlm-proxy-demo-")))
        console.print(f"Getting {servers.MODEL} (500 MB, once)")
        model = servers.model_folder(folder / _NAME)
        with _step(console, "Starting it under `transformers serve`"):
            serve = ["transformers.cli.transformers", "serve", _NAME, "--dtype", "float32", "--device", "cpu"]
            address = ["--host", "127.0.0.1", "--port", str(engine_port)]
            stack.enter_context(servers.running([*serve, *address], f"{engine}/health", folder / "engine.log"))
        with _step(console, "Starting the proxy"):
            serve = ["proxy", "serve", "--upstream", engine, "--model-source", str(model), "--port", str(proxy_port)]
            stack.enter_context(servers.running(serve, f"{proxy}/readyz", folder / "proxy.log"))

        table = Table("Request", "Directly", "Through vlm-proxy", show_lines=True)
        all_right = True
        for case in all_cases():
            with _step(console, case.title):
                (direct, _), (proxied, right) = _ask(engine, case), _ask(proxy, case)
            table.add_row(Text(case.title), direct, proxied)
            all_right &= right
        console.print(table)

        if not stay:
            console.print("Run it with --stay to try your own client.")
            return all_right
        console.print(f'The proxy is up: OpenAI(base_url="{proxy}/v1", api_key="-"), model "{_NAME}".', soft_wrap=True)
        console.print("Ctrl-C ends it.")
        while True:
            time.sleep(3600)


@contextmanager
def _step(console: Console, title: str) -> Iterator[None]:
    start = time.monotonic()
    with console.status(Text(title)):
        yield
    console.print(Text(f"{title} ({time.monotonic() - start:.0f} s)"))


def _ask(root: str, case: Case) -> tuple[Text, bool]:
    body = {"model": _NAME, "messages": case.messages, "max_tokens": 12, "temperature": 0}
    try:
        response = httpx.post(f"{root}/v1/chat/completions", json=body, timeout=600, trust_env=False)
    except httpx.HTTPError as error:
        return Text(f"No answer: {error}", "red"), False
    if response.status_code != 200:
        reason = failures.from_body(response.status_code, parsed(response.content), ()).message
        return Text(f"HTTP {response.status_code}: {textwrap.shorten(reason, 110, placeholder=' ...')}", "red"), False
    answer = response.json()["choices"][0]["message"]["content"].strip()
    right = case.answer in answer.lower()
    fixes = response.headers.get("x-vlm-proxy-fixes", "").replace(",", "\n")
    return Text.assemble((answer, "green" if right else "red"), (f"\n{fixes}" if fixes else "", "dim")), right
