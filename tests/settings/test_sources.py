import argparse
from pathlib import Path

import pytest
import yaml

from proxy.cli import options
from proxy.core.errors import ConfigError
from proxy.settings.sources import Sources


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "proxy.yaml").write_text(text)
        return Sources(file=tmp_path / "proxy.yaml").load()

    return load


def test_variables_are_substituted_as_values_not_as_yaml(load, monkeypatch):
    monkeypatch.setenv("KEY", "a: #b")
    settings = load(
        "upstream: http://${ENGINE_HOST:-engine}:8000\napi_key: ${KEY}\nversion: '1'\n"
        "port: ${NO_PORT:-81}\nstop: $${KEY}"
    )
    assert (settings.upstream, settings.api_key, settings.port, settings.stop) == (
        "http://engine:8000",
        ["a: #b"],
        81,
        ["${KEY}"],
    )


def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / "mine.jinja").write_text("{{ messages[0].content }}")
    assert (
        load("models: {a: {upstreams: 'http://a', chat-template: mine.jinja}}").models["a"].chat_template
        == tmp_path / "mine.jinja"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "models: {a: {upstreams: ['http://a'], max_image: 1}}",
            "models.a.max_image: unknown key; did you mean 'max_images'?",
        ),
        ("models: {a: {upstream: 'http://a'}}", "models.a.upstream: unknown key; did you mean 'upstreams'?"),
        ("models: {a: {upstreams: ['http://a'], port: 1}}", "models.a.port: this key belongs at the top level"),
        ("models: {a: {upstreams: [a]}}", "models.a.upstreams.0: expected a URL"),
        ("models: {a: {upstreams: ['http://a'], profile: nope}}", "models.a: --profile: there is no 'nope'"),
        ("models: {a: {upstreams: ['http://a'], aliases: [a]}}", "'a' names two models"),
        ("upstream: http://a\napi_key: ${NO_SUCH_KEY}", "api_key: the variable NO_SUCH_KEY is not set"),
        ("upstream: http://a\nupstream: http://b", "line 2: 'upstream' is given twice"),
        ("upstream: http://a\nversion: 2", "version: Input should be 1"),
        ("upstream: http://a\ndisable: [stop]", "disable.0: Input should be 'stops'"),
        ("upstream: http://a\ndefaults: {stream: true}", "defaults: stream cannot have a default"),
        ("upstream: http://a\ncoordinates: on", "coordinates: Input should be 'pixels', 'relative' or 'off'"),
        ("no_ui: !!bool maybe", "not YAML"),
        ("stop: &a [*a]", "an alias refers to itself"),
        ("api_key: secret: x", "line 1: mapping values are not allowed here"),
    ],
)
def test_a_mistake_names_its_key(load, text, words):
    with pytest.raises(ConfigError) as refused:
        load(text)
    assert words in str(refused.value)
    assert "secret" not in str(refused.value)


def test_the_example_loads(monkeypatch):
    monkeypatch.setenv("CLIENT_KEY", "k")
    assert len(Sources(file=Path(__file__).parents[2] / "configs" / "example.yaml").load().models) == 2


def test_coordinates_are_set_per_model_by_key_variable_or_flag(load, monkeypatch):
    settings = load(
        "coordinates: relative\nmodels: {a: {upstreams: 'http://a', coordinates: off}, b: {upstreams: 'http://b'}}"
    )
    assert [settings.for_model(entry).coordinates for entry in settings.models.values()] == ["off", "relative"]
    assert load("upstream: http://a").coordinates is None
    monkeypatch.setenv("VLM_PROXY_COORDINATES", "pixels")
    assert load("upstream: http://a").coordinates == "pixels"
    parser = argparse.ArgumentParser()
    options.add(parser, ["upstream", "coordinates"])
    assert (
        options.sources(parser.parse_args(["--upstream", "http://a", "--coordinates", "off"])).load().coordinates
        == "off"
    )


def test_a_file_of_format_1_loads_with_every_key_as_written():
    path = Path(__file__).parents[1] / "format_1" / "config.yaml"
    written = yaml.safe_load(path.read_text())
    loaded = Sources(file=path).load().model_dump(mode="json", exclude_unset=True)
    for section in (written, *written["models"].values()):
        section |= {key: str(path.parent / section[key]) for key in ("chat_template", "profiles_dir")}
    assert loaded == written


def test_only_profiles_and_templates_in_the_profiles_folder_cause_a_reload(tmp_path):
    sources = Sources({"upstream": "http://engine", "profiles_dir": tmp_path})
    settings, prints = sources.load(), []
    for name in ("notes.txt", "proxy.log", "mine.yaml", "mine.jinja"):
        (tmp_path / name).write_text("extends: internvl")
        prints.append(sources.fingerprint(settings))
    assert [prints.index(each) for each in prints] == [0, 0, 2, 3]


def test_flags_win_over_variables_and_variables_over_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "proxy.yaml").write_text("upstream: http://engine/v1\nport: 1\nmax-images: 1\nworkers: 1\n")
    for name, value in {
        "PORT": "2",
        "MAX_IMAGES": "2",
        "ALLOW_MEDIA_HOST": "a, b",
        "PROCESSOR_KWARGS": '{"x": 1}',
    }.items():
        monkeypatch.setenv(f"VLM_PROXY_{name}", value)
    chosen = Sources({"port": "3"}, config).load()
    assert (chosen.upstream, chosen.port, chosen.max_images, chosen.workers) == ("http://engine", 3, 2, 1)
    assert (chosen.allow_media_host, chosen.processor_kwargs) == (["a", "b"], {"x": 1})


def test_the_port_variable_that_kubernetes_injects_is_not_taken_for_ours(monkeypatch):
    monkeypatch.setenv("VLM_PROXY_PORT", "tcp://service:80")
    assert Sources({"upstream": "http://engine"}).load().port == 8080
