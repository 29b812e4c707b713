"""The checks, in order. A check is skipped if an earlier one shows that it would be unsafe or pointless."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing
from dataclasses import dataclass, replace

from proxy.cli.diagnostics import detected, images, recipe, stopping, template_checks
from proxy.cli.diagnostics.finding import Fact, Finding, Severity
from proxy.cli.diagnostics.probe_client import ProbeClient
from proxy.core.errors import ErrorCode, ProxyError
from proxy.exchange.service import Service
from proxy.media.fetch import system_resolver
from proxy.settings.schema import Settings
from proxy.upstreams.router import Pool

_REMEDIES = {
    ErrorCode.INVALID_API_KEY: "Give the engine's key as --upstream-api-key KEY.",
    ErrorCode.ENGINE_UNAVAILABLE: "Check --upstream, and that the engine has finished loading.",
    ErrorCode.CONTEXT_LENGTH_EXCEEDED: "Give the proxy the engine's --context-length, or start the engine with more.",
}


@dataclass(frozen=True)
class Report:
    """The facts and findings of the engine at one URL."""

    url: str
    facts: list[Fact]
    findings: list[Finding]


async def check_all(settings: Settings) -> list[Report]:
    async with aclosing(Service(settings, system_resolver, lambda _: None)) as service:
        return [
            await _check_engine(service, replace(pool, replicas=(replica,)))
            for pool in service.router.pools
            for replica in pool.replicas
        ]


async def _check_engine(service: Service, pool: Pool) -> Report:
    [upstream] = pool.replicas
    try:
        served = await upstream.model_state((await upstream.list_cards({}))[0]["id"], {})
        if not upstream.has_model:
            text = f"The engine does not list {upstream.engine_name}."
            remedy = "Load it in the engine, or set engine_model to a name that the engine lists."
            return Report(upstream.client.root, [], [Finding(Severity.PROBLEM, "engine", text, (remedy,))])
        dialect = served.model.dialect
        tells_version = await dialect.find_version(upstream.query_for(served.model.name, {})) is not None
    except ProxyError as error:
        return Report(upstream.client.root, [], [_failure("engine", error)])
    knows_version = tells_version or bool(pool.settings.engine_release) or not dialect.assumed_version
    if knows_version:
        await served.costs.learn_now(pool.settings, upstream.query_for(served.model.name, {}))
    findings = [finding async for finding in _checks(ProbeClient(service, pool, served), knows_version)]
    return Report(upstream.client.root, detected.facts(served.model, pool.settings, tells_version), findings)


async def _checks(client: ProbeClient, knows_version: bool) -> AsyncIterator[Finding]:
    model, behavior = client.model, client.model.prompting
    for warning in model.warnings:
        if warning != behavior.advice:  # The template check reports that one.
            yield Finding(Severity.NOTE, "discovery", warning)
    if not model.profile.verified:
        text = f"The image cost in the profile {model.profile.name} has not been checked against the model."
        yield Finding(Severity.NOTE, "discovery", text)
    if model.shares_context:
        text = "Its slots are taken to share one context, so vlm-proxy serve sends only as many calls as fit together."
        remedy = "If the engine's --parallel gives each slot a context of its own, give serve --slot-context separate."
        yield Finding(Severity.NOTE, "slots", text, (remedy,))
    # For an unknown family the bugs are only possible, and a warning above has said so.
    if not model.profile.is_generic:
        for bug in model.bugs:
            engine = f"{model.dialect.title} {bug.releases}"
            remedy = f"Send requests through vlm-proxy serve, which avoids it, or leave {engine}."
            yield Finding(Severity.PROBLEM, "known fault", f"In this release, {bug.reason}.", (remedy,))
    for note in recipe.notes(model):
        yield note

    yield await _guarded("template", template_checks.check(client))
    if behavior.cannot_chat:
        return
    for note in template_checks.notes(client):
        yield note
    yield await _guarded("stopping", stopping.check(client))
    if behavior.cannot_place_images:
        return
    risk = images.risk(client, knows_version)
    if risk:
        yield risk
        return
    cost = await _guarded("token count", images.check_cost(client))
    yield cost
    # If the cost is wrong, several images might overflow the context, which crashes old versions.
    if cost.severity is not Severity.PROBLEM:
        yield await _guarded("image limit", images.check_number(client))


async def _guarded(subject: str, check: Awaitable[Finding]) -> Finding:
    try:
        return await check
    except ProxyError as error:
        return _failure(subject, error)


def _failure(subject: str, error: ProxyError) -> Finding:
    remedy = _REMEDIES.get(error.code, "See the engine's log.")
    return Finding(Severity.PROBLEM, subject, f"{error.message} ({error.code})", (remedy,))
