"""What a request's line in the log, and the metrics, say of its attempts, its pages and its tokens."""

import json

import pytest
from pydantic_core import to_json

from proxy.app import create_app
from proxy.core.errors import ErrorCode
from proxy.core.fixes import FixCode
from proxy.observe.record import Record, Retry
from proxy.observe.summary import summary_of
from proxy.settings.schema import Settings
from tests.support import files
from tests.support.engine import chunk, completion, refusal, stream
from tests.support.requests import data_url, image, image_part, images_in, user
from tests.support.servers import Client, samples, serving, wait_for


@pytest.fixture
def logging_proxy(engine_for, stack, tmp_path):
    """Returns a proxy, its engine, and a function that waits for its first line."""

    def start(**flags):
        engine, log = engine_for(), tmp_path / "log"
        app = create_app(Settings(upstream=engine.url, **flags), request_log=stack.enter_context(log.open("w")))
        proxy = Client(stack.enter_context(serving(app, lifespan="on")), "alias")
        return proxy, engine, lambda: json.loads(wait_for(log.read_text).splitlines()[0])

    return start


def whole_of(verdicts, retries=lambda page: []):
    whole = Record("/v1/chat/completions", "i" * 128)
    for page, verdict in enumerate(verdicts, 1):
        child = Record("", "", verdicts=[(page, verdict)], retries=retries(page), engine_calls=1, prompt_tokens=10)
        child.image_sizes = [f"{2400 + page}x3508->1240x1754"]
        whole.add_child(child, page)
    return whole


def test_a_further_attempt_is_logged_and_counted_with_its_cause(logging_proxy):
    proxy, engine, line = logging_proxy(api_key={"scanner": "one"}, metrics_by_key=True)
    engine.reply = lambda _: refusal("No.", 500) if len(engine.requests) == 1 else completion("a", "length", 20)
    assert proxy.chat(user("Hi"), headers={"x-api-key": "one"}).status_code == 200
    retries = [{"cause": "engine_error", "upstream": engine.url, "count": 1}]
    assert {"engine_calls": 2, "retries": retries, "finish_reason": "length"}.items() <= line().items()
    assert {
        ("engine_calls_total", "alias"): 2,
        ("retries_total", "engine_error", "alias"): 1,
        ("endings_total", "cut", "length", "alias"): 1,
        ("tokens_total", "scanner", "prompt", "alias", "engine"): 20,
        ("tokens_total", "scanner", "completion", "alias", "engine"): 2,
    }.items() <= samples(proxy).items()


def test_by_default_only_the_log_names_a_key_since_anybody_can_read_the_metrics(logging_proxy):
    proxy, engine, line = logging_proxy(api_key={"scanner": "one"})
    engine.reply = lambda _: completion("a", "stop", 20)
    proxy.chat(user("Hi"), headers={"x-api-key": "one"})
    assert (line()["key"], "scanner" in proxy.get("/metrics").text) == ("scanner", False)
    assert samples(proxy)["tokens_total", "", "prompt", "alias", "engine"] == 20


def test_a_stream_that_the_engine_does_not_count_is_estimated_and_marked_so(logging_proxy):
    proxy, engine, line = logging_proxy()
    engine.reply = lambda _: stream(chunk("a"), chunk("b"), chunk("c", "made up"))
    proxy.chat(user(image(280, 280)), stream=True)
    assert (line()["estimated_completion_tokens"], line()["finish_reason"]) == (3, "other")
    assert 100 <= line()["estimated_prompt_tokens"] <= 130
    assert "prompt_tokens" not in line()
    assert samples(proxy)["tokens_total", "", "completion", "alias", "estimate"] == 3


@pytest.mark.parametrize("is_streamed", [False, True])
def test_observe_only_logs_the_sizes_that_it_would_have_sent_and_how_the_answer_ended(logging_proxy, is_streamed):
    proxy, engine, line = logging_proxy(observe_only=True, max_image_tokens=102)
    text, usage = '"finish_reason": "abort"', {"choices": [], "usage": {"prompt_tokens": 9}}
    engine.reply = lambda _: stream(chunk(text, "length"), usage) if is_streamed else completion(text, "length", 9)
    proxy.chat(user(image(1120, 1120)), stream=is_streamed)
    assert {
        "would_send": ["1120x1120->280x280"],
        "finish_reason": "length",
        "prompt_tokens": 9,
    }.items() <= line().items()


def test_observe_only_logs_the_first_page_of_a_document_that_it_would_have_split(logging_proxy):
    proxy, _, line = logging_proxy(observe_only=True, split="pages")
    proxy.chat(user(image_part(data_url(files.pdf("red", "blue", size=(40, 50)), "application/pdf"))))
    assert (line()["would_split"], len(line()["would_send"])) == (2, 1)


def test_a_document_with_a_ruined_page_is_no_plain_200(logging_proxy, tmp_path):
    proxy, engine, line = logging_proxy(split="pages", capture=tmp_path / "captures")
    engine.reply = lambda body: (
        refusal("No.", 500) if images_in(body)[0].getpixel((9, 9))[0] < 99 else stream(chunk("Text.", "stop"))
    )
    document = data_url(files.pdf("red", "blue", "red", size=(40, 50)), "application/pdf")
    assert proxy.chat(user(image_part(document))).status_code == 200
    assert line()["verdicts"] == {"unchecked": {"count": 2, "pages": "1,3"}, "failed": {"count": 1, "pages": "2"}}
    assert line()["retries"] == [{"cause": "engine_error", "upstream": engine.url, "count": 1, "pages": "2"}]
    assert (line()["engine_calls"], line()["captured"]) == (4, True)
    assert samples(proxy)["pages_total", "alias", "failed"] == 1


def test_the_pages_that_went_wrong_are_named():
    verdicts = ["agrees", "doubtful", "agrees", "doubtful", "doubtful", "doubtful", "blank"]
    line = summary_of(whole_of(verdicts, lambda page: [Retry("looped", "http://a")] * (page in (1, 4))))
    assert line["verdicts"] == {
        "agrees": {"count": 2},
        "doubtful": {"count": 4, "pages": "2,4-6"},
        "blank": {"count": 1, "pages": "7"},
    }
    assert line["retries"] == [{"cause": "looped", "upstream": "http://a", "count": 2, "pages": "1,4"}]
    assert (line["engine_calls"], line["prompt_tokens"]) == (7, 70)


def test_the_line_of_the_worst_document_fits_in_one_write_to_a_pipe():
    verdicts, causes = ["agrees", "doubtful", "blank", "unchecked", "failed"] * 200, list(ErrorCode)
    whole = whole_of(verdicts, lambda page: [Retry(causes[page % 11], "http://vllm-0.vllm.models.svc:8000")])
    whole.fixes = set(list(FixCode)[:20])
    line = summary_of(whole)
    assert len(to_json(line)) < 4000
    assert line["verdicts"]["doubtful"]["count"] == 200
    *named, last = line["verdicts"]["doubtful"]["pages"].split(",")
    assert (named, last) == ([str(page) for page in range(2, 1000, 5)][: len(named)], "...")
