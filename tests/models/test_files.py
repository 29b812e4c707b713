import threading

from proxy.models import files


def test_a_broken_file_is_reported_and_the_rest_is_used(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "qwen2_vl"}', "utf-8-sig")
    (tmp_path / "tokenizer_config.json").write_text("version https://git-lfs")
    found = files.read(str(tmp_path))
    assert found.config == {"model_type": "qwen2_vl"}
    assert ["tokenizer_config.json is unreadable" in problem for problem in found.problems] == [True]


def test_a_hub_that_hangs_is_given_up_on(monkeypatch, stack):
    stack.callback((never := threading.Event()).set)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: never.wait(30))
    monkeypatch.setattr(files, "HUB_TIMEOUT", 0.05)
    assert files.read("nobody/nothing").problems == ("nobody/nothing could not be had from the hub (TimeoutError)",)


def test_a_cached_copy_that_lacks_files_is_completed_at_its_own_revision_or_used_as_it_is(monkeypatch, tmp_path):
    (snapshot := tmp_path / "abc123").mkdir()
    (snapshot / "config.json").write_text('{"model_type": "qwen2_vl"}')
    asked = []

    def unreachable(_, revision, **__):
        asked.append(revision)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: str(snapshot / "config.json"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    assert (files.read("some/model").config, asked) == ({"model_type": "qwen2_vl"}, ["abc123"])
    for name in ("tokenizer.json", "tokenizer_config.json", "preprocessor_config.json"):
        (snapshot / name).write_text("{}")
    assert (files.read("some/model").problems, asked) == ((), ["abc123"])
