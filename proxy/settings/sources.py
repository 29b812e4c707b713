"""From flags, variables and the file to checked `Settings`. Flags win over variables, and variables over the file."""

import difflib
import hashlib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from proxy.core.errors import ConfigError
from proxy.models import files, profile, template
from proxy.settings.schema import FILE_ONLY, ModelEntry, ModelSettings, Settings

_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")
_PATHS = ("chat_template", "profiles_dir", "capture")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return "VLM_PROXY_" + name.upper()


@dataclass(frozen=True)
class Sources:
    """The flags and the configuration file from which settings are loaded, at the start and on each reload."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    file: Path | None = None

    def load(self, needs_engine: bool = True) -> Settings:
        variables = _variables()
        try:
            settings = Settings(**{**(_read(self.file) if self.file else {}), **variables, **self.flags})
        except ValidationError as error:
            raise ConfigError("; ".join(self._explain(problem, variables) for problem in error.errors())) from None
        if needs_engine:
            settings.require_engine()
        check(settings)
        for name, entry in settings.models.items():
            try:
                check(settings.for_model(entry))
            except ConfigError as error:
                raise ConfigError(f"{self.file}: models.{name}: {error}") from None
        return settings

    def fingerprint(self, settings: Settings) -> bytes:
        """Hashes the contents of the file and of the files that it names, so that any way of replacing them shows."""
        paths = [self.file]
        for each in (settings, *settings.models.values()):
            in_folder = sorted(each.profiles_dir.expanduser().glob("*")) if each.profiles_dir else []
            paths += [each.chat_template, *(path for path in in_folder if path.suffix in (".yaml", ".yml", ".jinja"))]
        digest = hashlib.sha256()
        for path in filter(None, paths):
            try:
                digest.update(os.fsencode(path) + path.read_bytes())
            except OSError:
                continue
        return digest.digest()

    def _explain(self, problem: ErrorDetails, variables: Collection[str]) -> str:
        message, steps = problem["msg"].removeprefix("Value error, "), [str(step) for step in problem["loc"]]
        if not steps:
            return message
        if problem["type"] == "extra_forbidden":
            known = ModelEntry.model_fields if len(steps) > 1 else Settings.model_fields
            close = difflib.get_close_matches(steps[-1], known, 1)
            message = f"unknown key; did you mean {close[0]!r}?" if close else "unknown key"
            if steps[-1] in Settings.model_fields and steps[-1] != "upstream":
                message = "this key belongs at the top level"
        if steps[0] in self.flags:
            return f"{flag(steps[0])}: {message}"
        if steps[0] in variables:
            return f"{variable(steps[0])}: {message}"
        return f"{self.file}: {'.'.join(steps)}: {message}"


def _variables() -> dict[str, str]:
    values = {name: os.environ.get(variable(name), "") for name in Settings.model_fields if name not in FILE_ONLY}
    if values["port"].startswith("tcp://"):
        del values["port"]  # Kubernetes sets VLM_PROXY_PORT itself, for a Service named vlm-proxy
    return {name: value for name, value in values.items() if value}


class _NoDuplicates(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _read(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _NoDuplicates) or {}
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, KeyError, RecursionError) as error:
        # The full error is not shown, because it quotes the line, which may hold an API key.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it is not YAML in UTF-8")
        line = f", line {mark.line + 1}" if mark else ""
        raise ConfigError(f"{path}{line}: {problem}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path}: expected `key: value` lines")
    try:
        values = _section(_substituted(content, str(path) + ": "), path)
    except RecursionError:
        raise ConfigError(f"{path}: an alias refers to itself") from None
    if isinstance(values.get("models"), dict):
        values["models"] = {k: _section(v, path) if isinstance(v, dict) else v for k, v in values["models"].items()}
    return values


def _section(content: dict[Any, Any], path: Path) -> dict[str, Any]:
    values = {str(key).replace("-", "_"): value for key, value in content.items()}
    return values | {key: path.parent / values[key] for key in _PATHS if isinstance(values.get(key), str)}


def _substituted(value: Any, place: str) -> Any:
    """Expands ${VARIABLE} in values that are already parsed, so that a variable's content is never taken for YAML."""
    if isinstance(value, dict):
        return {key: _substituted(item, f"{place}{key}.") for key, item in value.items()}
    if isinstance(value, list):
        return [_substituted(item, place) for item in value]

    def replacement(match: re.Match[str]) -> str:
        if not match["name"]:
            return "$"
        # An empty variable is an error too: as a key, it would leave the proxy open.
        content = os.environ.get(match["name"]) or match["default"]
        if content is None:
            raise ConfigError(f"{place.removesuffix('.')}: the variable {match['name']} is not set")
        return content

    return _VARIABLE.sub(replacement, value) if isinstance(value, str) else value


def check(settings: ModelSettings) -> None:
    """Fail now on what would otherwise fail only once the engine is up."""
    if settings.model_source and not files.is_source(settings.model_source):
        raise ConfigError(f"--model-source: {settings.model_source} is neither a folder nor a hub id")
    kwargs = settings.processor_kwargs if settings.profile else {}
    profile.choose(files.ModelFiles(), [], settings.profile, kwargs, settings.profiles_dir)
    if settings.chat_template:
        template.from_operator(settings.chat_template, {"bos_token": "", "eos_token": ""})
