"""The Grafana dashboard's queries, on real Prometheus."""

import json
import math
import re
import time

import pytest
from starlette.responses import PlainTextResponse

from tests.deploy.programs import ROOT
from tests.support.servers import Client, free_port, serving, wait_for

pytestmark = pytest.mark.slow
SERIES = [
    'requests_total{route="/v1/chat/completions",model="m",status="200"}',
    'fixes_total{model="m",code="c"}',
    'refusals_total{model="m",code="c"}',
    'image_tokens_saved_total{model="m"}',
    *(f'cache_lookups_total{{result="{result}"}}' for result in ("hit", "miss")),
    *(f'prompt_tokens_total{{model="m",kind="{kind}"}}' for kind in ("predicted", "actual")),
    *(f'{n}_seconds_bucket{{model="m",le="{le}"}}' for n in ("overhead", "first_token") for le in ("1", "+Inf")),
]


async def rising_metrics(scope, receive, send):
    now = time.monotonic()
    await PlainTextResponse("".join(f"vlm_proxy_{series} {now}\n" for series in SERIES))(scope, receive, send)


def test_every_panel_has_figures_and_the_labels_of_its_legend(programs, stack, tmp_path):
    target = stack.enter_context(serving(rising_metrics)).removeprefix("http://")
    job = {"job_name": "proxy", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (config := tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    prometheus = Client(f"http://{address}", None)
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]
    stack.enter_context(programs.running("prometheus", *flags, until=lambda: prometheus.answers("/-/ready")))

    def query(expression):
        expression = expression.replace("$model", ".*").replace("$__rate_interval", "1m")
        return prometheus.get("/api/v1/query", params={"query": expression}).raise_for_status().json()["data"]["result"]

    wait_for(lambda: query("rate(vlm_proxy_requests_total[1m])"), 60)
    panels = json.loads((ROOT / "deploy" / "grafana" / "vlm-proxy.json").read_text())["panels"]
    for line in (line for panel in panels for line in panel["targets"]):
        assert (found := query(line["expr"])), line["expr"]
        assert math.isfinite(float(found[0]["value"][1]))
        assert set(re.findall(r"{{(\w+)}}", line["legendFormat"])) == found[0]["metric"].keys()
