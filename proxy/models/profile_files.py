"""Profiles as they are stored: YAML files, ours and the operator's, of which one may extend another."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from proxy.core.conversation import Json
from proxy.core.errors import ConfigError
from proxy.core.resources import CONFIGS, read_yaml

VERSION = 1
_GENERATION_TAG = re.compile(r"{%-?\s*(?:end)?generation\s*-?%}")  # transformers' addition to Jinja


@dataclass(frozen=True)
class ProfileFile:
    """The keys of one profile file before they are validated, with its path for error messages."""

    path: Path
    keys: Json
    family: str  # the name at the root of what it extends

    def error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}: {key}: {problem}")

    def template(self, key: str, name: str) -> str:
        """Locates a template: a file beside this one by its path, or else one of ours by its name."""
        path = (self.path.parent / name).absolute()
        try:
            if path.is_file():
                _parse_template(path.read_text(encoding="utf-8-sig"))
                return str(path)
        except (OSError, ValueError) as error:
            raise self.error(key, f"{name}: {error}") from None
        if not (CONFIGS / "templates" / name).is_file():
            raise self.error(key, f"{name} is neither beside this file nor one of the proxy's templates")
        return name


def read_folder(folder: Path, shipped: Mapping[str, ProfileFile]) -> dict[str, ProfileFile]:
    """The folder's profiles by name, each with all that it inherits."""
    try:
        paths = sorted(p for p in folder.iterdir() if p.suffix in (".yaml", ".yml") and not p.name.startswith("."))
    except OSError as error:
        raise ConfigError(f"--profiles-dir {folder}: {error.strerror}") from None
    files: dict[str, ProfileFile] = {}
    for path in paths:
        if path.stem in files:
            raise ConfigError(f"{path}: {files[path.stem].path.name} has the same name")
        files[path.stem] = _read(path)

    def resolved(name: str, descendants: tuple[str, ...]) -> ProfileFile:
        file = files[name]
        keys = dict(file.keys)
        parent = keys.pop("extends", None)
        if parent is None:
            return replace(file, keys=keys)
        if not isinstance(parent, str) or parent not in {*files, *shipped}:
            raise file.error("extends", f"there is no {parent!r}; choose from {', '.join({**shipped, **files})}")
        if parent in descendants or (parent == name and name not in shipped):
            raise file.error("extends", f"{parent} leads back to this file")
        base = resolved(parent, (*descendants, name)) if parent in files and parent != name else shipped[parent]
        return ProfileFile(file.path, _merged(base.keys, keys), base.family)

    return {name: resolved(name, ()) for name in files}


def _read(path: Path) -> ProfileFile:
    try:
        keys = read_yaml(path)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(keys, dict):
        raise ConfigError(f"{path}: expected keys such as title and geometry")
    file = ProfileFile(path, keys, path.stem)
    version = keys.pop("version", VERSION)
    if version != VERSION or isinstance(version, bool):
        raise file.error("version", f"this release of the proxy reads version {VERSION}, not {version!r}")
    for key in ("name", "family"):
        if key in keys:
            raise file.error(key, "cannot be set; a profile is named after its file")
    if "has_geometry" in keys:
        raise file.error("has_geometry", "cannot be set; write geometry: learned")
    if "pixel_coordinates" in keys:
        keys["coordinates"] = _convention(file, keys.pop("pixel_coordinates"))
    return file


def _convention(file: ProfileFile, pixel_coordinates: Any) -> str:
    """Translates the older key. That is done file by file, so that either key overrides a parent's other one."""
    if "coordinates" in file.keys:
        raise file.error("pixel_coordinates", "this is the older spelling of coordinates; give only one of them")
    try:
        return "pixels" if TypeAdapter(bool).validate_python(pixel_coordinates) else "relative"
    except ValidationError:
        raise file.error("pixel_coordinates", "expected true or false") from None


def _merged(base: Json, changes: Json) -> Json:
    def value(key: str, new: Any) -> Any:
        old = base.get(key)
        # Rules that were merged would claim all of the parent's models, and schemes do not share their keys.
        # Merged prompts would make the parent's usual one the child's too.
        if isinstance(old, dict) and isinstance(new, dict) and key not in ("match", "page_prompts"):
            return _merged(old, new) if new.get("scheme") in (None, old.get("scheme")) else new
        return new

    return base | {key: value(key, new) for key, new in changes.items()}


def _parse_template(source: str) -> None:
    import jinja2

    try:
        jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(_GENERATION_TAG.sub("", source))
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.message}") from None
