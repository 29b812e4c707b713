"""The Grafana dashboard's queries and the alerts, on real Prometheus that scrapes the proxy."""

import itertools
import json
import math
import re
from functools import partial

import pytest

from tests.deploy.programs import ROOT
from tests.support.engine import chunk, refusal, stream
from tests.support.requests import image, sizes_in, user
from tests.support.servers import Client, free_port, wait_for

pytestmark = pytest.mark.slow
ALERTS = ROOT / "deploy" / "helm" / "vlm-proxy" / "alerts.yaml"


def test_every_panel_has_figures_and_every_alert_is_set_off(programs, start, stack, tmp_path):
    proxy, engine = start(max_image_tokens=102, api_key={"scanner": "one"}, metrics_by_key=True)
    answer = [chunk("a", "length"), {"choices": [], "usage": {"prompt_tokens": 110}}]
    engine.reply = lambda body: refusal("No.", 500) if sizes_in(body) == [(56, 56)] else stream(*answer)
    target, shades = proxy.url.removeprefix("http://"), itertools.count()

    def traffic():
        picture = image(400, 400 + next(shades))
        chat = partial(proxy.chat, stream=True, headers={"x-api-key": "one"})
        chat(user(picture, image(56, 56), image(56, 56)), vlm_proxy={"split": "pages"})
        return [chat(user(content)).status_code for content in (picture, picture, "word " * 5000)]

    job = {"job_name": "proxy", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    rules = {"rule_files": [str(ALERTS)], "global": {"evaluation_interval": "1s"}}
    (config := tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [job], **rules}))
    address = f"127.0.0.1:{free_port()}"
    prometheus = Client(f"http://{address}", None)
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]
    stack.enter_context(programs.running("prometheus", *flags, until=lambda: prometheus.answers("/-/ready")))

    def query(expression):
        expression = expression.replace("$model", ".*").replace("$__rate_interval", "1m")
        return prometheus.get("/api/v1/query", params={"query": expression}).raise_for_status().json()["data"]["result"]

    wait_for(lambda: traffic() == [200, 200, 400] and query("rate(vlm_proxy_refusals_total[1m]) > 0"), 60)
    alerts = set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    wait_for(lambda: traffic() and {each["metric"]["alertname"] for each in query("ALERTS")} == alerts, 60)
    panels = json.loads((ROOT / "deploy" / "grafana" / "vlm-proxy.json").read_text())["panels"]
    for line in (line for panel in panels for line in panel["targets"]):
        assert (found := query(line["expr"])), line["expr"]
        assert math.isfinite(float(found[0]["value"][1]))
        assert set(re.findall(r"{{(\w+)}}", line["legendFormat"])) == found[0]["metric"].keys()
