from types import SimpleNamespace

import pytest

from proxy.discovery.limits import LEARNED_SECONDS, LearnedLimits
from proxy.engines import Dialect
from proxy.engines.failures import Limit, ReportedLimit
from tests.support.engine import chunk, completion, refusal, stream, streamed_text
from tests.support.requests import assistant, error_of, image, message_of, sizes_in, urls_in, user
from tests.support.servers import wait_for

FIVE_TURNS = [user(image()), assistant()] * 4 + [user(image(70, 70))]
AT_MOST = "At most 2 image(s) may be provided in one request."


def cells(body):
    return sum(round(width / 28) * round(height / 28) for width, height in sizes_in(body))


def test_the_image_limit_is_learned_with_one_retry_and_remembered(start):
    proxy, engine = start()
    engine.reply = lambda body: refusal(AT_MOST) if len(urls_in(body)) > 2 else completion()
    assert [proxy.chat(*FIVE_TURNS).status_code for _ in range(2)] == [200, 200]
    assert [len(urls_in(body)) for body in engine.requests] == [5, 2, 2]
    assert sizes_in(engine.last)[-1] == (70, 70)


def test_a_newest_turn_over_the_learned_limit_names_the_engines_flag(start):
    proxy, engine = start()
    engine.reply = lambda _: refusal(AT_MOST)
    refused = proxy.chat(user(*[image()] * 3))
    assert error_of(refused) == (400, "too_many_images", "messages[0].content[2]")
    assert "--limit-mm-per-prompt" in message_of(refused)


@pytest.mark.parametrize(
    ("words", "messages"),
    [(f"Unknown tool '{AT_MOST}'", FIVE_TURNS), (AT_MOST, [user(image())])],
    ids=["an echo of a client's text", "a figure that the request did not exceed"],
)
def test_nothing_is_learned_from(start, words, messages):
    proxy, engine = start()
    engine.reply = lambda _: refusal(words)
    assert proxy.chat(*messages).status_code == 400
    engine.reply = lambda _: completion()
    proxy.chat(*FIVE_TURNS)
    assert (len(engine.requests), len(urls_in(engine.last))) == (2, 5)


def test_a_learned_limit_holds_only_for_its_own_model(start):
    proxy, engine = start()
    engine.cards.append(engine.card | {"id": "other", "root": "Qwen2-VL", "max_model_len": 40960})
    engine.reply = lambda body: (
        refusal(AT_MOST) if body["model"] == "alias" and len(urls_in(body)) > 2 else completion()
    )
    wait_for(lambda: proxy.chat(user("word " * 6000), model="other").status_code == 200)
    proxy.chat(*FIVE_TURNS)
    proxy.chat(*FIVE_TURNS, model="other")
    assert len(urls_in(engine.last)) == 5


def test_there_is_only_one_retry(start):
    proxy, engine = start()
    engine.reply = lambda body: refusal(AT_MOST.replace("2", str(len(urls_in(body)) - 1)))
    assert (proxy.chat(*FIVE_TURNS).status_code, len(engine.requests)) == (400, 2)


@pytest.mark.parametrize(
    "words",
    [
        "Input length (2700) exceeds model's maximum context length (2048).",
        "The prompt (total length 2700) is too long to fit into the model (context length 2048). Make sure",
        "The decoder prompt (length 2700) is longer than the maximum model length of 2048. Make sure",
        "This model's maximum context length is 2048 tokens. However, you requested",
        "The decoder prompt contains a(n) image item with 2691 embedding tokens, which exceeds the "
        "pre-allocated encoder cache size 2048. Please",
    ],
)
def test_a_token_limit_inside_a_stream_is_learned_before_any_byte_is_sent(start, words):
    proxy, engine = start()
    failure = {"error": {"message": words, "code": 400}}
    engine.reply = lambda body: stream(failure if cells(body) > 2048 else chunk("Fine", "stop"))
    assert [streamed_text(proxy.chat(user(image(1920, 1080)), stream=True)) for _ in range(2)] == ["Fine"] * 2
    assert len(engine.requests) == 3


def test_images_that_cost_more_than_predicted_are_shrunk_by_the_engines_count(start):
    proxy, engine = start()

    def reply(body):
        used = 4 * cells(body)
        return (
            refusal(f"Input length ({used}) exceeds model's maximum context length (4096).")
            if used > 4096
            else completion()
        )

    engine.reply = reply
    assert proxy.chat(user(image(1920, 1080))).status_code == 200


def test_a_learned_limit_expires():
    now = [0]
    learned = LearnedLimits(lambda: now[0])
    model = SimpleNamespace(context_length=4096, context_is_guess=False, dialect=Dialect(), sees_images=True)
    learned.learn(ReportedLimit(Limit.IMAGES, 2))
    assert learned.in_force(model, SimpleNamespace(max_images=8)).images == 2
    now[0] += LEARNED_SECONDS + 1
    assert learned.in_force(model, SimpleNamespace(max_images=8)).images == 8
