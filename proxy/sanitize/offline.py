"""A sanitizer for a model that no engine serves. All that it knows comes from the settings and the model's files."""

from typing import Any

from proxy.core.conversation import Json
from proxy.discovery import discover
from proxy.discovery.state import ModelState
from proxy.models import family
from proxy.sanitize.sanitizer import Sanitizer
from proxy.settings.schema import SanitizerSettings


async def sanitizer_for(settings: SanitizerSettings, name: str = "model") -> Sanitizer:
    """Unless the settings name another, the engine is taken to be the newest vLLM. Raises a `ConfigError`."""
    family.find(settings.model_source, settings.profile, settings.processor_kwargs, settings.profiles_dir)
    dialect = discover.assumed_dialect(settings)
    # Without a root, the model's name would be looked up on the hub.
    model = await discover.find_model(_no_engine, settings, dialect, {"id": name, "root": "(no files)"})
    state = ModelState(model)
    await state.costs.learn_now(settings, _no_engine)  # transformers' processor may tell what images cost.
    return Sanitizer(settings, state, _no_engine)


async def _no_engine(path: str, body: Json | None = None) -> tuple[int, Any]:
    return 404, ""
