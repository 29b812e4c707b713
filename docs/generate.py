"""Writes the pages of docs/reference/ from the code. `scripts/reference` runs it, and a test fails if they are stale.

A flag or a metric is described by its help text, a code or a profile's key by the docstring below it, and a model by
its profile. To change a page, change those.
"""

import argparse
import ast
import inspect
import json
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from proxy.cli import COMMANDS, options
from proxy.core.conversation import Size
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.resources import CONFIGS, read_yaml
from proxy.models.coordinate_forms import _RETIRED_KEYS, Forms
from proxy.models.geometry import AnyGeometry, Geometry
from proxy.models.profile import Audio, Backbone, Match, Profile, Turns, Video, profiles
from proxy.models.profile_files import VERSION
from proxy.models.recipe import Launch
from proxy.observe.metrics import Metrics
from proxy.settings.schema import (
    FILE_ONLY,
    NEED_A_RESTART,
    ModelEntry,
    ModelSettings,
    SanitizerSettings,
    Settings,
    StageName,
)
from proxy.settings.sources import flag
from vlm_proxy._sanitizer import _ONLY_FOR_THE_SERVER

FOLDER = Path(__file__).parent / "reference"
_NOTICE = "<!-- scripts/reference writes this page from the code. -->"
_NOT_IN_FILES = ("name", "family", "has_geometry")
_SAMPLES = (Size(640, 480), Size(4032, 3024))


def pages() -> dict[str, str]:
    """Returns the text of each page by its file name."""
    writers = (_commands, _settings, _codes, _models, _profiles, _metrics)
    return {f"{write.__name__[1:]}.md": "\n\n".join([_NOTICE, *write()]) + "\n" for write in writers}


def _commands() -> Iterable[str]:
    yield "# Commands"
    for name, module in COMMANDS.items():
        parser = argparse.ArgumentParser(f"vlm-proxy {name}", add_help=False)
        module.configure(parser)
        settings = [action for action in parser._actions if action.default is argparse.SUPPRESS]
        settings = [action for action in settings if action.dest in Settings.model_fields]
        own = [action for action in parser._actions if action not in settings]
        yield f"## {name}"
        yield " ".join(filter(None, [module.__doc__, parser.epilog]))
        yield f"```\n{' '.join(parser.format_usage().split()[1:])}\n```"
        if own:
            yield _table(["Argument", "Meaning"], ([_code(_spelling(action)), _help(action)] for action in own))
        if len(settings) == len(Settings.model_fields) - len(FILE_ONLY):
            yield "It takes all [settings](settings.md)."
        elif settings:
            yield f"It takes these [settings](settings.md): {_codes_of(flag(action.dest) for action in settings)}."


def _settings() -> Iterable[str]:
    parser = argparse.ArgumentParser(add_help=False)
    options.add(parser, Settings.model_fields)
    actions = {action.dest: action for action in parser._actions}

    def table(names: Iterable[str]) -> str:
        rows = []
        for name in (name for name in names if name not in FILE_ONLY):
            field, mark = Settings.model_fields[name], " ↻" if name in NEED_A_RESTART else ""
            default = "" if field.default is False or field.default in (None, [], {}) else _code(field.default)
            rows.append([_code(_spelling(actions[name])) + mark, default, _sentence(field.description)])
        return _table(["Flag", "Default", "Meaning"], rows)

    yield "# Settings"
    yield (
        "Each setting is a flag (`--max-images`), a variable (`VLM_PROXY_MAX_IMAGES`) and a key of the `--config` file "
        "(`max_images`). A change to the file applies at once, except that ↻ marks those that need a restart."
    )
    yield "## The server"
    yield table(name for name in Settings.model_fields if name not in SanitizerSettings.model_fields)
    yield "## For each model"
    yield table(ModelSettings.model_fields)
    yield f"The stages that `--disable` takes are {_codes_of(get_args(StageName))}."
    yield "An entry under `models` in the file takes these settings, where they outrank flags and variables, and also:"
    entry = {name: field for name, field in ModelEntry.model_fields.items() if name not in ModelSettings.model_fields}
    yield _table(["Key", "Meaning"], ([_code(name), _sentence(field.description)] for name, field in entry.items()))
    yield "## Limits on requests and media"
    yield table(name for name in SanitizerSettings.model_fields if name not in ModelSettings.model_fields)
    yield "## In the library"
    keywords = (name for name in SanitizerSettings.model_fields if name not in _ONLY_FOR_THE_SERVER)
    yield f"`Sanitizer` reads no variable and no file. It takes these keywords: {_codes_of(keywords)}."


def _codes() -> Iterable[str]:
    yield "# Codes"
    yield "## Fixes"
    yield "The header `x-vlm-proxy-fixes` lists these. `vlm-proxy explain` also gives the place and the reason of each."
    fixes = _docstrings(FixCode, FixCode.__members__)
    yield _table(["Code", "Meaning"], ([_code(code), fixes[code.name]] for code in sorted(FixCode)))
    yield "## Errors"
    yield "An error's body has one of these as `error.code`."
    errors = _docstrings(ErrorCode, ErrorCode.__members__)
    by_status = sorted((ProxyError(code, "").status, code) for code in ErrorCode)
    rows = ([_code(code), str(status), errors[code.name]] for status, code in by_status)
    yield _table(["Code", "Status", "Meaning"], rows)


def _models() -> Iterable[str]:
    known = sorted((each for each in profiles().values() if not each.is_generic), key=lambda each: each.name)

    def summary(each: Profile) -> list[str]:
        costs = [str(each.geometry.tokens(size)) for size in _SAMPLES]
        geometry = [_code(each.geometry.scheme), *costs, "yes" if each.verified else "**no**"]
        if not each.has_geometry:
            geometry = ["learned", "", "", ""]
        return [_code(each.name), each.title, *geometry, each.coordinates]

    yield "# Models"
    yield (
        "The two figures are the tokens that one image takes from the context with default settings, as "
        "`vlm-proxy tokens` prints them. A checkpoint's own files can change them. *Verified* says whether the costs "
        "were [compared with the model's real processor](learned-costs.md#how-the-profiles-were-verified). Any other "
        "model gets the profile `generic`. Its costs are measured on the engine, as are those marked *learned*."
    )
    yield _table(["Profile", "Models", "Scheme", *map(str, _SAMPLES), "Verified", "Coordinates"], map(summary, known))
    yield "## Recipes"
    yield "These profiles fill in request fields, or read a document with one call for each page."
    recipes = [each for each in known if each.defaults.fields or each.split]
    rows = ([_code(each.name), _code(each.defaults.fields or ""), "yes" if each.split else ""] for each in recipes)
    yield _table(["Profile", "Defaults", "One call a page"], rows)
    yield "`vlm-proxy doctor` names these launch flags of the engine's."
    rows = (
        [
            *(_code(each.name), f"{launch.engine} {launch.releases}".strip(), _code(launch.flags)),
            *(f"To {launch.purpose}.", _codes_of(launch.defaults)),
        ]
        for each in known
        for launch in each.launch
    )
    yield _table(["Profile", "Engine", "Flags", "Purpose", "Request fields"], rows)
    yield "## Whole-page prompts"
    yield "The answer to one of these prompts is checked against its page. `vlm-proxy read` uses a profile's first."
    prompts = ((each.name, prompt, form) for each in known for prompt, form in each.page_prompts.items())
    rows = ([_code(name), _code(_abridged(prompt)) or "The image alone", form] for name, prompt, form in prompts)
    yield _table(["Profile", "Prompt", "Answer"], rows)


def _profiles() -> Iterable[str]:
    def keys(owner: type[BaseModel], prefix: str = "") -> list[list[str]]:
        names = [name for name in owner.model_fields if name not in _NOT_IN_FILES]
        meanings = _docstrings(owner, names)
        return [[_code(prefix + name), meanings[name]] for name in names]

    nested: dict[str, type[BaseModel]] = {"match.": Match, "turns.": Turns, "backbones.TYPE.": Backbone}
    nested |= {"video.": Video, "audio.": Audio, "launch[].": Launch}
    yield "# Profiles"
    yield (
        f"A [profile](../adding-a-model.md) can have `version`, which is {VERSION}, and `extends`, which names its "
        "parent. `title`, `geometry` and `floor_tokens` are required."
    )
    yield _table(["Key", "Meaning"], keys(Profile))
    yield "## Nested keys"
    yield _table(["Key", "Meaning"], (row for prefix, owner in nested.items() for row in keys(owner, prefix)))
    yield "## Geometry schemes"
    yield (
        "A *scheme* is the way in which a model's processor turns an image into tokens. Its keys are the fields of its "
        f"class in `proxy/models/geometry/`. Every scheme has {_codes_of(Geometry.model_fields)}, where the first is "
        "the tokens that an image costs on top of its tiles or cells."
    )
    rows = []
    for scheme in get_args(get_args(AnyGeometry)[0]):
        own = [name for name in scheme.model_fields if name not in ("scheme", *Geometry.model_fields)]
        (name,) = get_args(scheme.model_fields["scheme"].annotation)
        rows.append([_code(name), scheme.__doc__.splitlines()[0], _codes_of(own)])
    yield _table(["Scheme", "What it is", "Keys"], rows)
    yield "## Coordinate forms"
    yield (
        "Numbers in a profile's forms are mapped with no second look. `coordinate_forms` can name the sets of "
        f"[coordinates.yaml](../../configs/coordinates.yaml): {_codes_of(read_yaml(CONFIGS / 'coordinates.yaml'))}. "
        "It can also hold forms of your own, as in `[default, {keys: [target]}]`. Each key but the last two takes a "
        "list of regular expressions, shown here in capitals. "
        f"These keys are accepted and have no effect: {_codes_of(_RETIRED_KEYS)}."
    )
    yield _table(["Key", "What it finds"], keys(Forms))


def _metrics() -> Iterable[str]:
    rows = []
    collectors: Iterable[Any] = Metrics()._registry._collector_to_names  # The library has no public list of labels.
    for collector in collectors:
        (metric,) = collector.describe()
        name = metric.name + ("_total" if metric.type == "counter" else "")
        rows.append([_code(name), metric.type, _codes_of(collector._labelnames), _sentence(metric.documentation)])
    yield "# Metrics"
    yield "`/metrics` has these, summed over all workers. No client can add a value to a label."
    yield _table(["Metric", "Type", "Labels", "Meaning"], sorted(rows))


def _docstrings(owner: type, required: Iterable[str]) -> dict[str, str]:
    """Returns the docstrings that stand below the attributes of a class. Python keeps them only in the source."""
    (definition,) = ast.parse(inspect.getsource(owner)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for statement, following in pairwise(definition.body):
        match statement, following:
            case (
                ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = " ".join(text.split())
    if missing := [name for name in required if name not in found]:
        raise ValueError(f"{owner.__name__}.{missing[0]} needs a docstring on the line below it, for the reference")
    return found


def _spelling(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
    return " ".join([", ".join(action.option_strings), str(value)]).strip()


def _help(action: argparse.Action) -> str:
    return _sentence((action.help or "") % vars(action))


def _sentence(text: str | None) -> str:
    return text[0].upper() + text[1:].removesuffix(".") + "." if text else ""


def _abridged(prompt: str) -> str:
    text = " ".join(prompt.split())
    return text if len(text) <= 100 else text[:100] + "…"


def _code(value: object) -> str:
    text = json.dumps(value) if isinstance(value, dict) else str(value)
    return text and (f"`` {text} ``" if "`" in text else f"`{text}`")


def _codes_of(names: Iterable[str]) -> str:
    return ", ".join(map(_code, names))


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8")
