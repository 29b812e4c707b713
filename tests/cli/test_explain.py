import io
import json
from pathlib import Path

import pytest

from proxy.cli import main
from tests.support import files
from tests.support.requests import QWEN_MARKER, data_url, image, image_part, user

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def explain(capsys):
    def run(example, *flags):
        main(["explain", str(EXAMPLES / f"{example}.json"), "--json", *map(str, flags)])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def piped(monkeypatch, capsys):
    def run(body, *flags):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(body).encode())))
        try:
            main(["explain", "-", "--profile", "qwen2.5-vl", *flags])
        except SystemExit as stopped:
            return stopped.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    return run


def codes(report):
    return {fix["code"] for fix in report["fixes"]}


def test_thirteen_frames_are_reshaped_to_fit(explain):
    report = explain("thirteen-frames", "--profile", "internvl-hf", "--context-length", 40960)
    assert [each["received"]["tokens"] for each in report["images"]] == [3330] * 13
    assert report["images"][0]["received"]["grid"] == {"columns": 4, "rows": 3}
    budget = report["budget"]
    assert budget["images"] == sum(each["sent"]["tokens"] for each in report["images"])
    assert budget["text"] + budget["images"] + budget["answer"] <= budget["context"] == 40960


def test_a_model_that_never_stops_gets_its_end_of_turn(explain, folders):
    report = explain("never-stops", "--model-source", folders / "internvl")
    vocabulary = json.loads((folders / "internvl" / "tokenizer.json").read_text())["model"]["vocab"]
    assert report["request"]["stop_token_ids"][0] == vocabulary["<|im_end|>"]
    assert report["budget"]["text_is_counted"]


@pytest.mark.parametrize(("release", "width"), [("0.7.3", 384), ("0.8.0", 1024)])
def test_three_images_are_steered_around_the_release_that_miscounts_them(explain, release, width):
    report = explain("three-images", "--profile", "deepseek-vl2", "--engine-release", release)
    assert [each["sent"]["width"] for each in report["images"]] == [width] * 3


@pytest.mark.parametrize(
    ("example", "text"),
    [
        ("expanded-pads", f"user\n⟦{QWEN_MARKER} 14 tokens⟧What colour is this?"),
        ("typed-marker", f"user\nWhat colour is ⟦{QWEN_MARKER} 393 tokens⟧?"),
    ],
)
def test_typed_pads_leave_one_placeholder_for_the_image(explain, example, text):
    report = explain(example, "--profile", "qwen2.5-vl")
    assert "image_positioned" in codes(report)
    assert text in report["prompt"]
    assert "image_pad" not in json.dumps(report["request"])


def test_the_name_in_a_request_is_never_looked_up_on_the_hub(explain, monkeypatch):
    asked = []
    monkeypatch.setattr("proxy.models.files._from_hub", asked.append)
    assert explain("typed-marker", "--profile", "qwen2.5-vl")["model"]["name"] == "Qwen/Qwen2.5-VL-7B-Instruct"
    assert asked == []


def test_a_refusal_exits_with_1_and_shows_the_figures(piped):
    status, said = piped({"messages": [user(image(2800, 2800))]}, "--context-length", "4096", "--oversize", "reject")
    assert status == 1
    assert all(words in said for words in ("image_too_large", "100x100  10002", "too few"))


def test_a_clients_text_cannot_drive_the_terminal(piped):
    text = "\x1b]0;title\x07\x9b2J\u202e[red]x[/nothing]:smile:"
    status, said = piped({"model": text, "messages": [user(text)], text: 1})
    assert status == 0
    assert not set(said) & set("\x1b\x07\x9b\u202e")
    assert r"\x1b]0;title\x07\x9b2J\u202e[red]x[/nothing]:smile:<|im_end|>" in said


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([str(EXAMPLES / "never-stops.json")], "give --model-source or --profile"), (["none.json"], "No such file")],
)
def test_a_mistake_is_named(arguments, words, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["explain", *arguments])
    assert (stopped.value.code, words in capsys.readouterr().err) == (2, True)


def test_a_request_that_is_split_is_shown_by_its_first_page(piped):
    document = image_part(data_url(files.pdf("red", "green", "blue", size=(60, 80))))
    request = {"messages": [user(document)], "vlm_proxy": {"split": "pages", "pages": "2-3"}}
    _, output = piped(request, "--json")
    assert [each["page"] for each in json.loads(output)["images"]] == [2]
