"""The rule for sizing memory in docs/deployment.md. With -s it prints the figures."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from PIL import Image

from proxy.settings.schema import Settings
from tests.deploy.containers import Container
from tests.deploy.programs import ROOT
from tests.support.requests import data_url, encoded, image_part, user
from tests.support.servers import kilobytes

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads /proc")]
DEFAULTS = Settings(upstream="http://engine")
MEGAPIXELS = max(DEFAULTS.max_inflight_megapixels, DEFAULTS.max_image_megapixels)
RULE_MIB = 512 + 3 * DEFAULTS.max_inflight_mib + 12 * MEGAPIXELS + DEFAULTS.cache_mib


def peak_mib(process):
    return kilobytes(process, "VmHWM") // 1024


def test_the_charts_limit_follows_the_rule():
    values = yaml.safe_load((ROOT / "deploy" / "helm" / "vlm-proxy" / "values.yaml").read_text())
    assert 1024 * int(values["resources"]["limits"]["memory"].removesuffix("Gi")) >= RULE_MIB


def test_a_burst_that_fills_the_limits_stays_within_the_rule(host):
    container = Container(8080, ["serve", "--upstream", "http://engine"], mounts={"/tmp": {}})
    client = host.start(container, {"http://engine": host.engine()})
    at_rest = peak_mib(client.process)

    picture = Image.new("RGBA", (8000, 8000))
    picture.paste(Image.frombytes("RGBA", (8000, 750), random.Random(0).randbytes(24_000_000)))
    png = encoded(picture, compress_level=1)
    # A different last byte each, to get past the cache.
    messages = (user(image_part(data_url(png + bytes([number])))) for number in range(5))
    bodies = [json.dumps({"model": "alias", "messages": [message]}).encode() for message in messages]
    assert 0.75 < sum(map(len, bodies)) / (DEFAULTS.max_inflight_mib << 20) < 1  # the rendered images count too
    with ThreadPoolExecutor(len(bodies)) as pool:
        assert set(pool.map(lambda body: client.post(content=body).status_code, bodies)) == {200}

    print(f"At rest {at_rest} MiB, at the peak {peak_mib(client.process)} MiB, by the rule {RULE_MIB} MiB")
    assert peak_mib(client.process) < RULE_MIB
