"""Finds a model's family where there is no engine to ask, so that missing files are an error rather than a warning."""

from pathlib import Path

from proxy.core.conversation import Json
from proxy.core.errors import ConfigError
from proxy.models import files, profile
from proxy.models.profile import Profile


def find(source: str | None, name: str | None, processor_kwargs: Json, folder: Path | None) -> tuple[Profile, str]:
    """The profile, which may be the generic one, and what decided it."""
    if not (source or name):
        raise ConfigError("give --model-source or --profile")
    found = files.read(source) if source else files.ModelFiles()
    if found.problems:
        raise ConfigError(f"--model-source: {'; '.join(found.problems)}")
    return profile.choose(found, [source or ""], name, processor_kwargs, folder)
