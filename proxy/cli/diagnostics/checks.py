"""The checks, in order. Each is made only if those before it show that it is safe and can tell something."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing
from dataclasses import dataclass, replace

from proxy.cli.diagnostics import detected, images, stopping, template
from proxy.cli.diagnostics.finding import Fact, Finding, Verdict
from proxy.cli.diagnostics.probe_client import Patient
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
class Examination:
    url: str
    facts: list[Fact]
    findings: list[Finding]


async def examine_all(settings: Settings) -> list[Examination]:
    async with aclosing(Service(settings, system_resolver, lambda _: None)) as service:
        return [
            await _examine(service, replace(pool, replicas=(replica,)))
            for pool in service.router.pools
            for replica in pool.replicas
        ]


async def _examine(service: Service, pool: Pool) -> Examination:
    [upstream] = pool.replicas
    try:
        served = await upstream.served(pool.engine_model, {})
        if not upstream.has_model:
            text = f"The engine does not list {upstream.engine_name}."
            remedy = "Load it in the engine, or set engine_model to a name that the engine lists."
            return Examination(upstream.client.root, [], [Finding(Verdict.PROBLEM, "engine", text, (remedy,))])
        dialect = served.model.dialect
        tells_release = await dialect.find_release(upstream.asker(served.model.name, {})) is not None
    except ProxyError as error:
        return Examination(upstream.client.root, [], [_failure("engine", error)])
    knows_release = tells_release or bool(pool.settings.engine_release) or not dialect.assumed_release
    findings = [finding async for finding in _checks(Patient(service, pool, served), knows_release)]
    return Examination(upstream.client.root, detected.facts(served.model, pool.settings, tells_release), findings)


async def _checks(patient: Patient, knows_release: bool) -> AsyncIterator[Finding]:
    model, how = patient.model, patient.model.prompting
    for warning in model.warnings:
        if warning != how.advice:  # that is the template check's
            yield Finding(Verdict.NOTE, "discovery", warning)
    # For an unknown family the faults are only possible, and a warning above has said so.
    for bug in () if model.profile.is_generic else model.bugs:
        remedy = (
            f"Send requests through vlm-proxy serve, which avoids it, or leave {model.dialect.title} {bug.releases}."
        )
        yield Finding(Verdict.PROBLEM, "known fault", f"In this release, {bug.reason}.", (remedy,))

    yield await _guarded("template", template.check(patient))
    if how.cannot_chat:
        return
    yield await _guarded("stopping", stopping.check(patient))
    if how.cannot_place_images:
        return
    if risk := images.risk(patient, knows_release):
        yield risk
        return
    yield (cost := await _guarded("token count", images.check_cost(patient)))
    if cost.verdict is not Verdict.PROBLEM:  # or several images might overflow the context, which old releases die of
        yield await _guarded("image limit", images.check_number(patient))


async def _guarded(subject: str, check: Awaitable[Finding]) -> Finding:
    try:
        return await check
    except ProxyError as error:
        return _failure(subject, error)


def _failure(subject: str, error: ProxyError) -> Finding:
    remedy = _REMEDIES.get(error.code, "See the engine's log.")
    return Finding(Verdict.PROBLEM, subject, f"{error.message} ({error.code})", (remedy,))
