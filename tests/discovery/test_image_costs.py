"""When the engine is probed, and what requests get meanwhile and afterwards."""

import math

import pytest

from proxy.cli import main
from proxy.core.conversation import Size
from proxy.discovery import image_costs
from proxy.discovery.learning import candidates
from proxy.discovery.learning.meters import QUESTION
from proxy.models import files, profile
from tests.support.engine import completion, refusal
from tests.support.requests import image, sizes_in, user
from tests.support.servers import wait_for

PIXTRAL = profile.named("pixtral").geometry
QWEN = profile.named("qwen2.5-vl").geometry


@pytest.fixture(autouse=True)
def _two_schemes(monkeypatch):
    """Trying every scheme takes a second, and test_fitting.py covers that."""
    monkeypatch.setattr(candidates, "BY_SCHEME", (candidates.fixed, candidates.rows))


def costing(engine, cost):
    """Makes the engine count each image by this function. Returns the list of the sizes that it gets in probes."""
    probed = []

    def reply(body):
        return completion(prompt_tokens=10 + sum(cost(Size(*size)) for size in sizes_in(body)))

    def measure(body):
        probed.extend(sizes_in(body))
        return reply(body)

    engine.reply, engine.measure = reply, measure
    return probed


def test_the_first_image_waits_for_the_fit_and_text_starts_no_probe(sanitizer_for):
    sanitizer = sanitizer_for("novel", "lmdeploy", max_image_tokens=600)
    probed = costing(sanitizer.engine, PIXTRAL.tokens)
    sanitizer.chat(user("Hello"))
    assert probed == []
    sanitizer.chat(user(image(800, 800)))
    probed.clear()
    sanitizer.chat(user(image(800, 800)))
    assert (sizes_in(sanitizer.last), sanitizer.bodies[-2], probed) == ([(384, 384)], sanitizer.last, [])


def test_a_profile_that_is_right_takes_six_probes(sanitizer_for, caplog):
    caplog.set_level("INFO")
    sanitizer = sanitizer_for("qwen", "lmdeploy")
    probed = costing(sanitizer.engine, lambda size: QWEN.tokens(size) + 1)
    sanitizer.chat(user(image()))
    assert (len(probed), "Images do not cost" in caplog.text) == (6, False)


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "lmdeploy", "probe": "off"},
        {"kind": "lmdeploy", "probe": "tokenize"},
        *({"release": release} for release in ("0.5.4", "0.7.3", "0.9.2", "unknown")),
    ],
    ids=str,
)
def test_nothing_is_generated_if_the_operator_forbids_it_or_the_release_may_die(sanitizer_for, options):
    sanitizer = sanitizer_for("novel", **options)
    probed = costing(sanitizer.engine, PIXTRAL.tokens)
    assert sanitizer.chat(user(image())).accepted
    assert probed == []


def test_an_engine_that_fails_on_probes_twice_gets_no_more(sanitizer_for, caplog):
    sanitizer, tries = sanitizer_for("novel", "lmdeploy"), []
    sanitizer.engine.measure = lambda body: tries.append(body) or refusal("Out of memory", 500)
    assert all(sanitizer.chat(user(image())).accepted for _ in range(4))
    assert (len(tries), "no more probes" in caplog.text) == (2, True)


def test_a_refused_key_leaves_the_probing_to_the_next_client(sanitizer_for):
    sanitizer = sanitizer_for("qwen", "lmdeploy")
    sanitizer.engine.measure = lambda _: refusal("Unauthorized", 401)
    for _ in range(3):
        sanitizer.chat(user(image()))
    probed = costing(sanitizer.engine, QWEN.tokens)
    sanitizer.chat(user(image()))
    assert len(probed) == 6


def test_slow_probes_hold_up_neither_readiness_nor_requests_for_long(start, monkeypatch):
    monkeypatch.setattr(image_costs, "WAIT_SECONDS", 0.05)
    proxy, engine = start("novel", "lmdeploy")
    answer = engine._chat

    async def never_for_a_probe(request, send):
        if QUESTION.encode() in await request.body():
            await request.receive()  # This returns when the proxy hangs up.
        else:
            await answer(request, send)

    engine._chat = never_for_a_probe
    assert proxy.chat(user(image())).status_code == 200
    assert proxy.answers("/readyz")


def test_usage_that_disagrees_brings_a_new_fit_but_only_if_probes_confirm_it(start, monkeypatch):
    monkeypatch.setattr(image_costs, "RECHECK_SECONDS", 0)
    proxy, engine = start("qwen", "lmdeploy", max_image_tokens=600, coordinates="off")

    def sent():
        assert proxy.chat(user(image(1000, 1000))).status_code == 200
        return sizes_in(engine.last)

    probed = costing(engine, QWEN.tokens)
    engine.reply = lambda _: completion(prompt_tokens=3000)
    assert [sent() for _ in range(4)] == [[(672, 672)]] * 4
    wait_for(lambda: sent() and (672, 672) in probed)
    costing(engine, lambda _: 69)
    wait_for(lambda: sent() == [(1000, 1000)])


def by_long_side(size):
    """No scheme has this cost, which is flat up to 512 pixels and then grows with the long side and with thinness."""
    return 300 if max(size) <= 512 else 300 + max(size) // 2 + math.isqrt(5000 * max(size) // min(size))


class TestWithNoFit:
    @pytest.fixture
    def sanitizer(self, sanitizer_for):
        sanitizer = sanitizer_for("novel", "lmdeploy", context_length=4096)
        sanitizer.probed = costing(sanitizer.engine, by_long_side)
        sanitizer.chat(user(image()))
        sanitizer.probed.clear()
        return sanitizer

    def test_shapes_are_kept_at_the_largest_size_of_equal_cost_and_asked_about_once(self, sanitizer):
        request = user(*[image(1240, 1754), image(1200, 120)] * 4)
        sanitizer.chat(request)
        assert sizes_in(sanitizer.last) == [(361, 512), (512, 51)] * 4
        assert len(sanitizer.probed) == len(set(sanitizer.probed)) > 0
        sanitizer.probed.clear()
        sanitizer.chat(request)
        assert (sanitizer.bodies[-2], sanitizer.probed) == (sanitizer.last, [])

    def test_an_image_that_surely_fits_makes_the_engine_generate_nothing_more(self, sanitizer):
        sanitizer.chat(user(image(777, 555)))
        assert (sizes_in(sanitizer.last), sanitizer.probed) == ([(777, 555)], [])


@pytest.mark.parametrize("model", ["novel", "qwen"])
def test_the_printed_profile_is_chosen_for_the_model_and_its_files_do_not_override_it(
    engine_for, model, tmp_path, capsys
):
    engine = engine_for(model, kind="lmdeploy")
    costing(engine, lambda _: 69 if model == "qwen" else 578)
    main(["profiles", "--learn", "--upstream", engine.url])
    (tmp_path / "mine.yaml").write_text(capsys.readouterr().out)
    config = files.read(engine.folder).config | {"vision_config": {"image_size": 336, "patch_size": 48}}
    chosen, _ = profile.choose(files.ModelFiles(documents={"config.json": config}), [], None, {}, tmp_path)
    assert (chosen.name, chosen.geometry.tokens(Size(640, 480))) == ("mine", 69 if model == "qwen" else 578)
    assert chosen.placeholder and "<|im_end|>" in chosen.turns.stops


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--learn"], "--upstream"),
        (["--upstream", "URL"], "only with --learn"),
        (["--learn", "--upstream", "URL", "--model", "other"], "choose from alias"),
        (["--learn", "--json", "--upstream", "URL"], "leave out --json"),
        (["--learn", "--upstream", "URL"], "did not tell what an image costs"),
    ],
)
def test_learning_says_why_it_prints_no_profile(engine_for, flags, problem, capsys):
    url = engine_for("novel", kind="lmdeploy").url
    with pytest.raises(SystemExit, match="2"):
        main(["profiles", *(url if flag == "URL" else flag for flag in flags)])
    printed = capsys.readouterr()
    assert (printed.out, problem in printed.err) == ("", True)
