import re
from pathlib import Path

import pytest
import yaml

from proxy.cli import main
from proxy.core.conversation import Size
from proxy.core.errors import ConfigError
from proxy.models import profile, template
from proxy.models.files import ModelFiles
from proxy.reply.coordinates import CoordinateRules, MappedText, Scale, mapped
from tests.support.requests import user

DOCS = Path(__file__).parents[2] / "docs"
WHOLE = "title: Mine\ngeometry: {scheme: fixed, tile: 140, patch: 14}\nfloor_tokens: 100\n"


@pytest.fixture
def holding(tmp_path):
    def write(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.yaml").write_text(text)
        return tmp_path

    return write


def detected(folder, *names, **config):
    return profile.choose(ModelFiles(documents={"config.json": config}), names, None, {}, folder)[0].name


def test_the_operators_profile_wins_in_detection(holding):
    folder = holding(zebra=WHOLE + "match: {model_types: [gemma3], names: tuned}")
    assert detected(folder, model_type="gemma3") == "zebra"
    assert detected(folder, "google/gemma-3-4b-it", "tuned") == "zebra"
    assert detected(folder, model_type="gemma4") == "gemma4"
    assert detected(None, model_type="gemma3") == "gemma3"


def test_a_file_with_a_shipped_name_replaces_that_profile(holding):
    folder = holding(gemma3=WHOLE)
    assert (profile.named("gemma3", folder).title, profile.named("gemma3", folder).placeholder) == ("Mine", None)
    assert detected(folder, model_type="gemma3") == "generic"


def test_extending_changes_only_what_is_stated(holding):
    folder = holding(internvl="extends: internvl\ngeometry: {max_tiles: 1}\nturns: {stops: [<|done|>]}")
    mine, ours = profile.named("internvl", folder), profile.named("internvl")
    assert [each.geometry.tokens(Size(640, 480)) for each in (mine, ours)] == [258, 3330]
    assert (mine.turns.stops, mine.turns.template, mine.match) == (("<|done|>",), "chatml.jinja", ours.match)


def test_a_learned_geometry_is_a_guess_that_no_file_changes_until_an_heir_states_one(holding):
    folder = holding(mine="extends: qwen3-vl\ngeometry: learned", heir="extends: mine\n" + WHOLE)
    found = ModelFiles(documents={"config.json": {"patch_size": 99}})
    mine = profile.choose(found, [], "mine", {}, folder)[0]
    assert (mine.has_geometry, mine.geometry) == (False, profile.named("generic").geometry)
    assert profile.named("heir", folder).has_geometry


def test_a_profile_can_extend_another_of_the_operators_and_change_scheme(holding):
    folder = holding(a="extends: b\nfloor_tokens: 7", b="extends: internvl\n" + WHOLE)
    heir = profile.named("a", folder)
    assert (heir.family, heir.pad, heir.floor_tokens) == ("internvl", "<IMG_CONTEXT>", 7)
    assert heir.geometry.tokens(Size(640, 480)) == 100


def test_a_profile_for_one_fine_tune_leaves_its_relatives_alone(holding):
    folder = holding(tuned="extends: gemma3\nmatch: {names: receipts}")
    assert detected(folder, "acme/Receipts-4B", model_type="gemma3") == "tuned"
    assert detected(folder, "google/gemma-3-4b-it", model_type="gemma3") == "gemma3"


def test_a_template_is_looked_up_beside_the_profile_first(holding, monkeypatch):
    monkeypatch.chdir(holding(mine="extends: internvl"))
    Path("phi3.jinja").write_text("{% generation %}Mine: {{ messages[0].content }}{% endgeneration %}")
    mine = profile.named("mine", Path())
    assert template.shipped(mine.backbones["phi3"].turns.template, {}).render([user("Hi")]) == "Mine: Hi"
    assert template.shipped(mine.turns.template, {}).render([user("Hi")]).startswith("<|im_start|>user")


def test_changes_to_the_folder_are_seen(holding):
    folder = holding(mine=WHOLE)
    assert profile.named("mine", folder).title == "Mine"
    assert profile.named("mine", holding(mine=WHOLE.replace("Mine", "Ours"))).title == "Ours"
    (folder / "mine.yaml").rename(folder / ".mine.yaml")
    assert "Ours" not in [each.title for each in profile.profiles(folder).values()]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (WHOLE + "version: 2\nnovelty: 1", "version: .* reads version 1, not 2"),
        (WHOLE + "version: true", "version: "),
        (WHOLE + "name: other", "name: cannot be set"),
        (WHOLE.replace("floor_tokens", "flor_tokens"), "flor_tokens: there is no such key"),
        (WHOLE + "5: five", "5: "),
        (WHOLE.replace("140", "-1"), "geometry.tile: "),
        (WHOLE.replace("fixed", "magic"), "geometry.scheme: .*'cells'"),
        (WHOLE + "match: {names: '('}", "match.names: "),
        (WHOLE + "vision_tokens: ['a*']", "vision_tokens.0: .*empty"),
        (WHOLE + "vision_tokens: ['(?i)<a>']", "vision_tokens.0: .*flags"),
        (WHOLE + "turns: {stops: ['']}", "turns.stops.0: "),
        (WHOLE + "turns: {template: lost.jinja}", "turns.template: lost.jinja is neither"),
        (WHOLE + "turns: {template: broken.jinja}", "turns.template: broken.jinja: line 1"),
        ("extends: llava-next\ngeometry: {canvases: [[0, 336]]}", "geometry.canvases: .*smaller than a tile"),
        ("title: Mine", "geometry: "),
        ("extends: qwen", "extends: there is no 'qwen'; choose from"),
        ("extends: [gemma3]", "extends: "),
        ("extends: mine", "extends: mine leads back"),
        ("title: [", ".*line 1"),
        ("", "expected keys"),
    ],
)
def test_a_mistake_is_told_with_its_file_and_key(holding, text, told):
    folder = holding(mine=text)
    (folder / "broken.jinja").write_text("{% if %}")
    with pytest.raises(ConfigError, match=f"^{re.escape(str(folder / 'mine.yaml'))}: {told}"):
        profile.profiles(folder)


def test_mistakes_across_files_are_told(holding, tmp_path):
    with pytest.raises(ConfigError, match=r"--profiles-dir .*absent: No such file"):
        profile.profiles(tmp_path / "absent")
    with pytest.raises(ConfigError, match=r"b\.yaml: extends: a leads back"):
        profile.profiles(holding(a="extends: b", b="extends: a"))
    (tmp_path / "a.yml").write_text(WHOLE)
    with pytest.raises(ConfigError, match=r"a\.yml: a\.yaml has the same name"):
        profile.profiles(tmp_path)


def test_the_guides_examples_print_what_it_says(tmp_path, monkeypatch, capsys):
    guide = (DOCS / "adding-a-model.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("profiles").mkdir()
    for path, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", guide, re.DOTALL):
        Path(path).write_text(text)
    sessions = re.findall(r"\$ vlm-proxy (.*?)\n(.*?)```", guide, re.DOTALL)
    assert len(sessions) == 2
    for command, printed in sessions:
        main(command.split())
        assert capsys.readouterr().out == printed
    assert detected(Path("profiles"), model_type="acme_vl") == "acme-vl"


@pytest.mark.parametrize(("name", "is_looked_at"), [("dots-ocr", False), ("dots-mocr", True)])
def test_bare_corners_get_a_second_look_only_from_the_model_that_writes_them(name, is_looked_at):
    scale = Scale(Size(800, 800), Size(1600, 1600))
    text = MappedText(CoordinateRules((scale,), (scale,), profile.named(name).coordinate_forms))
    text.add("(120, 80), (410, 80), (410, 140), (120, 140) EXIT", is_complete=True)
    assert (bool(text.unsettled), text.edits) == (is_looked_at, [])


def test_a_profile_of_format_1_loads_with_every_key_as_written_and_gets_the_default_forms():
    folder = Path(__file__).parents[1] / "format_1" / "profiles"
    written = yaml.safe_load((folder / "whole.yaml").read_text())
    whole = profile.named("whole", folder)
    loaded = whole.model_dump(mode="json", exclude_unset=True, exclude={"name", "family", "has_geometry"})
    assert (loaded.pop("coordinates"), written.pop("pixel_coordinates")) == ("pixels", True)
    assert loaded | {"version": 1} == written
    assert whole.coordinate_forms == profile.named("qwen2.5-vl").coordinate_forms
    scale = Scale(Size(20, 20), Size(40, 60))
    assert (
        mapped("<point>10 10</point>", CoordinateRules((scale,), (scale,), whole.coordinate_forms))
        == "<point>20 30</point>"
    )


@pytest.mark.parametrize(
    ("forms", "words"),
    [
        ("qwen", "coordinate_forms: .*expected a list"),
        ("[quen]", "coordinate_forms: .*there is no 'quen'; choose from default, qwen"),
        ("[{key: [a]}]", "coordinate_forms.key: there is no such key"),
        ("[{point_calls: ['go(']}]", "coordinate_forms.point_calls.0: .*not a regular expression"),
        ("[{keys: ['(?i)a']}]", "coordinate_forms.keys.0: .*without flags"),
        ("[{tags: ['<||>']}]", "coordinate_forms.tags.0: .*matches empty text"),
    ],
)
def test_a_mistake_in_the_coordinate_forms_names_its_key(holding, forms, words):
    with pytest.raises(ConfigError, match=f"mine.yaml: {words}"):
        profile.named("mine", holding(mine=f"{WHOLE}coordinate_forms: {forms}"))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("extends: qwen2-vl\npixel_coordinates: true", "pixels"),
        ("extends: qwen2.5-vl\npixel_coordinates: false", "relative"),
        ("extends: older\ncoordinates: none", "none"),
        (WHOLE, "unknown"),
    ],
)
def test_either_key_for_coordinates_overrides_the_parents(holding, keys, expected):
    folder = holding(mine=keys, older=WHOLE + "pixel_coordinates: true")
    assert profile.named("mine", folder).coordinates == expected


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("coordinates: pixels\npixel_coordinates: true", "pixel_coordinates: .*only one"),
        ("pixel_coordinates: pixels", "pixel_coordinates: expected true or false"),
        ("defaults: {temprature: 0}", "defaults.temprature: there is no such key"),
        ("launch: [{engine: vllm, flags: -x, purpose: go, releases: new}]", "launch.0.releases: "),
        ("launch: [{engine: vllm, flags: -x, purpose: go, defaults: {n: 2}}]", "launch.0.defaults: .*n cannot"),
        ("match: {model_types: [gemma3], fine_tune: true}", "match: .*names or tokens"),
        ("match: {model_types: [gemma3], tokens: [<a>]}", "match: .*fine_tune"),
    ],
)
def test_a_mistake_in_a_recipe_names_its_key(holding, keys, words):
    with pytest.raises(ConfigError, match=f"mine.yaml: {words}"):
        profile.named("mine", holding(mine=WHOLE + keys))
