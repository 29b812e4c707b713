"""The checks, in order. Each is made only if those before it show that it is safe and can tell something."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing
from dataclasses import dataclass, replace

from proxy.cli.diagnostics import detected, images, stopping, template
from proxy.cli.diagnostics.finding import Fact, Finding, Severity
from proxy.cli.diagnostics.probe_client import ProbeClient
from proxy.core.errors import ErrorCode, ProxyError
from proxy.media.fetch import system_resolver
from proxy.settings.schema import Settings
from proxy.upstreams.router import Pool
from proxy.upstreams.service import Service

_REMEDIES = {
    ErrorCode.INVALID_API_KEY: "Give the engine's key as --upstream-api-key KEY.",
    ErrorCode.ENGINE_UNAVAILABLE: "Check --upstream, and that the engine has finished loading.",
    ErrorCode.CONTEXT_LENGTH_EXCEEDED: "Give the proxy the engine's --context-length, or start the engine with more.",
}


@dataclass(frozen=True)
class Report:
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
        served = await upstream.model_state(pool.engine_model, {})
        if not upstream.has_model:
            text = f"The engine does not list {upstream.engine_name}."
            remedy = "Load it in the engine, or set engine_model to a name that the engine lists."
            return Report(upstream.client.root, [], [Finding(Severity.PROBLEM, "engine", text, (remedy,))])
        dialect = served.model.dialect
        tells_version = await dialect.find_version(upstream.query_for(served.model.name, {})) is not None
    except ProxyError as error:
        return Report(upstream.client.root, [], [_failure("engine", error)])
    knows_version = tells_version or bool(pool.settings.engine_release) or not dialect.assumed_version
    findings = [finding async for finding in _checks(ProbeClient(service, pool, served), knows_version)]
    return Report(upstream.client.root, detected.facts(served.model, pool.settings, tells_version), findings)


async def _checks(client: ProbeClient, knows_version: bool) -> AsyncIterator[Finding]:
    model, behavior = client.model, client.model.prompting
    for warning in model.warnings:
        if warning != behavior.advice:  # that is the template check's
            yield Finding(Severity.NOTE, "discovery", warning)
    # For an unknown family the faults are only possible, and a warning above has said so.
    for bug in () if model.profile.is_generic else model.bugs:
        remedy = (
            f"Send requests through vlm-proxy serve, which avoids it, or leave {model.dialect.title} {bug.releases}."
        )
        yield Finding(Severity.PROBLEM, "known fault", f"In this release, {bug.reason}.", (remedy,))

    yield await _guarded("template", template.check(client))
    if behavior.cannot_chat:
        return
    yield await _guarded("stopping", stopping.check(client))
    if behavior.cannot_place_images:
        return
    if risk := images.risk(client, knows_version):
        yield risk
        return
    yield (cost := await _guarded("token count", images.check_cost(client)))
    if cost.severity is not Severity.PROBLEM:  # or several images might overflow the context, which old releases die of
        yield await _guarded("image limit", images.check_number(client))


async def _guarded(subject: str, check: Awaitable[Finding]) -> Finding:
    try:
        return await check
    except ProxyError as error:
        return _failure(subject, error)


def _failure(subject: str, error: ProxyError) -> Finding:
    remedy = _REMEDIES.get(error.code, "See the engine's log.")
    return Finding(Severity.PROBLEM, subject, f"{error.message} ({error.code})", (remedy,))
