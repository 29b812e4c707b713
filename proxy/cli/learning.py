"""Probes a running engine, and writes what was learned of its model as a profile file."""

import re
from contextlib import aclosing
from typing import Any

import yaml

from proxy.core.conversation import Json
from proxy.core.errors import ConfigError, ProxyError
from proxy.discovery.model_info import ModelInfo
from proxy.models.profile_files import VERSION
from proxy.models.template import TOKEN
from proxy.settings.schema import Settings
from proxy.upstreams.client import Connections
from proxy.upstreams.upstream import Upstream


async def learned_profile(settings: Settings, name: str | None) -> str:
    """Returns the text of the file, for the engine's first model unless one is named. Raises a `ConfigError`."""
    if not settings.upstream:
        raise ConfigError("--learn probes one engine: give its URL as --upstream")
    async with aclosing(Connections()) as connections:
        upstream = Upstream(settings.upstream, settings, connections.client)
        try:
            listed = [card["id"] for card in await upstream.list_cards({})]
            if name and name not in listed:
                raise ConfigError(f"--model: the engine has no {name!r}; choose from {', '.join(listed)}")
            state = await upstream.model_state(name or listed[0], {})
        except ProxyError as error:
            raise ConfigError(f"--upstream: {error.message}") from None
        await state.costs.learn_now(settings, upstream.query_for(state.model.name, {}))
    model = state.model
    if not state.costs.meter:
        raise ConfigError("the engine did not tell what an image costs, or --probe or its release rules the probes out")
    if not model.knows_cost:
        raise ConfigError(f"there is no profile to write: {model.origins.cost}")
    engine = model.dialect.title + (f" {model.dialect.version_label}" if model.dialect.assumed_version else "")
    finding = model.origins.cost or f"the probes found nothing better than the profile {model.profile.name}"
    keys = yaml.safe_dump(_keys(model), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    return f"# Learned from {engine}: {finding}.\n{keys}"


def _keys(model: ModelInfo) -> Json:
    profile, geometry = model.profile, model.geometry
    keys: dict[str, Any] = {"version": VERSION, "title": model.name}
    if profile.is_generic:
        model_type = model.files.config.get("model_type")
        keys["match"] = {"model_types": [model_type]} if model_type else {"names": re.escape(model.name.lower())}
        if profile.placeholder:
            keys["placeholder"] = profile.placeholder
            keys["vision_tokens"] = [re.escape(token) for token in dict.fromkeys(TOKEN.findall(profile.placeholder))]
        keys["turns"] = {"stops": [stop.text for stop in model.stops if not stop.from_operator]}
    else:
        keys["extends"] = profile.name
    # A file that extends another inherits every key that it leaves out, so then the defaults are written too.
    keys["geometry"] = {"scheme": None} | geometry.model_dump(mode="json", exclude_defaults=profile.is_generic)
    return keys | {"geometry_is_final": True, "floor_tokens": profile.floor_tokens}
