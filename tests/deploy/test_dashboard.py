"""The Grafana dashboard's queries, on real Prometheus that scrapes the proxy."""

import itertools
import json
import math
import re

import pytest

from tests.deploy.programs import ROOT
from tests.support.engine import chunk, stream
from tests.support.requests import image, user
from tests.support.servers import Client, free_port, wait_for

pytestmark = pytest.mark.slow


def test_every_panel_has_figures_and_the_labels_of_its_legend(programs, start, stack, tmp_path):
    proxy, engine = start(max_image_tokens=102)
    engine.reply = lambda _: stream(chunk("a", "stop"), {"choices": [], "usage": {"prompt_tokens": 110}})
    target, shades = proxy.url.removeprefix("http://"), itertools.count()

    def traffic():
        picture = image(400, 400 + next(shades))
        return [proxy.chat(user(content), stream=True).status_code for content in (picture, picture, "word " * 5000)]

    job = {"job_name": "proxy", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (config := tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    prometheus = Client(f"http://{address}", None)
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]
    stack.enter_context(programs.running("prometheus", *flags, until=lambda: prometheus.answers("/-/ready")))

    def query(expression):
        expression = expression.replace("$model", ".*").replace("$__rate_interval", "1m")
        return prometheus.get("/api/v1/query", params={"query": expression}).raise_for_status().json()["data"]["result"]

    wait_for(lambda: traffic() == [200, 200, 400] and query("rate(vlm_proxy_refusals_total[1m]) > 0"), 60)
    panels = json.loads((ROOT / "deploy" / "grafana" / "vlm-proxy.json").read_text())["panels"]
    for line in (line for panel in panels for line in panel["targets"]):
        assert (found := query(line["expr"])), line["expr"]
        assert math.isfinite(float(found[0]["value"][1]))
        assert set(re.findall(r"{{(\w+)}}", line["legendFormat"])) == found[0]["metric"].keys()
