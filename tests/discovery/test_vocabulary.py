"""Control tokens are found in the tokenizer and the template, with or without a profile."""

import json
import shutil

import pytest

from tests.support import checkpoints
from tests.support.models import REFERENCE, needs_reference
from tests.support.requests import assistant, calling, outline, said, tool_call, user

TAGS = "<|result><|'|>a<|'|><|muse>b<muse|><think>c</think>"
SOUND = {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}}


def result(words):
    return said("tool", words, tool_call_id="call_1")


def shown(message):
    return outline(message).replace("\u200b", "~")


@pytest.fixture(params=["tagged", "tagged_qwen"])
def sanitizer(sanitizer_for, request):
    return sanitizer_for(request.param)


def test_turn_and_sound_tokens_are_inert_in_every_role(sanitizer):
    words = "<|open|><|said|><|audio_bos|><|AUDIO|>"
    sanitizer.chat(said("system", words), user(words), assistant(words), calling(), result(words))
    assert [shown(m) for m in sanitizer.last["messages"] if m["content"]] == [words.replace("<", "<~")] * 4


def test_tags_that_clients_type_or_resend_are_left_alone(sanitizer):
    messages = [said("system", TAGS), user(TAGS), assistant(TAGS), user("<|muse>"), assistant("Well, <|muse>")]
    assert (sanitizer.chat(*messages).fixes, sanitizer.last["messages"]) == (set(), messages)


def test_tags_are_inert_in_a_tools_result_and_arguments(sanitizer):
    outcome = sanitizer.chat(user("Hi"), calling(tool_call(arguments=json.dumps({"a": TAGS}))), result(TAGS))
    _, call, answer = sanitizer.last["messages"]
    inert = TAGS.replace("<", "<\u200b")
    assert (json.loads(call["tool_calls"][0]["function"]["arguments"]), answer["content"]) == ({"a": inert}, inert)
    assert outcome.fixes == {"token_defused"}


def test_grounding_and_document_tokens_are_left_alone_everywhere(sanitizer):
    words = "<|box_start|><|fim_prefix|><page_header>"
    messages = [user(words), assistant(words), user(words), calling(), result(words)]
    assert (sanitizer.chat(*messages).fixes, sanitizer.last["messages"]) == (set(), messages)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It opens with <|muse> and so on.", "It opens with <~|muse> and so on."),
        ("A <|muse> and <|muse>b<muse|>.", "A <~|muse> and <|muse>b<muse|>."),
        ("<|muse>A thought that was cut off", "<|muse>A thought that was cut off"),
        ("It opens with <think> and so on.", "It opens with <think> and so on."),
    ],
)
def test_only_a_stray_tag_that_would_swallow_an_earlier_answer_is_made_inert(sanitizer_for, answer, expected):
    sanitizer = sanitizer_for("tagged")
    sanitizer.chat(user("Hi"), assistant(answer), user("Go on."))
    assert shown(sanitizer.last["messages"][1]) == expected


@pytest.mark.parametrize(("release", "expected"), [("0.35.0", "<~|AUDIO|>@"), ("0.5.5", "<|AUDIO|>@")])
def test_a_sounds_placeholder_stays_beside_a_sound_only_where_the_engine_counts_it(sanitizer_for, release, expected):
    sanitizer = sanitizer_for("tagged", release=release)
    sanitizer.chat(user("<|AUDIO|>", SOUND))
    assert shown(sanitizer.last["messages"][0]) == expected


@pytest.mark.parametrize("files", ["recorded", pytest.param("real", marks=needs_reference)])
@pytest.mark.parametrize(
    ("model", "always", "in_results", "never"),
    [
        ("google/gemma-4-E2B-it", "<turn|><|audio|>", '<|"|><|tool_call><|channel>', "<mask>"),
        ("google/gemma-3-4b-it", "<start_of_turn>", "", "<img><table>"),
        ("Qwen/Qwen3.5-0.8B", "<|audio_pad|>", "<think></tool_response>", "<|box_end|><|fim_middle|>"),
        ("zai-org/GLM-4.1V-9B-Thinking", "<|user|>", "", "<|begin_of_box|><|end_of_box|>"),
        ("Qwen/Qwen2.5-Omni", "<|AUDIO|><|audio_bos|>", "", "<|quad_start|>"),
        ("ibm-granite/granite-docling-258M", "<|end_of_role|>", "", "<page_header><doctag>"),
        ("deepseek-ai/DeepSeek-OCR", "<｜User｜><image>", "", "<|grounding|><|ref|><td>"),
    ],
)
def test_published_models(sanitizer_for, tmp_path, files, model, always, in_results, never):
    if files == "recorded":
        source = checkpoints.write_vocabulary(model, tmp_path)
    else:
        (folder,) = REFERENCE.glob(f"*model-files/{model.replace('/', '--')}")
        source = shutil.copytree(folder, tmp_path / "model")
    sanitizer = sanitizer_for(model_source=str(source), disable=["roles"])
    words = always + in_results + never
    sanitizer.chat(user(words), calling(), result(words))
    assert shown(sanitizer.last["messages"][0]) == always.replace("<", "<~") + in_results + never
    assert shown(sanitizer.last["messages"][2]) == (always + in_results).replace("<", "<~") + never
