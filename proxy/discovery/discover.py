"""From an engine's model card to a `ModelInfo`. What cannot be found is a warning that names the flag to set."""

import asyncio
import logging
from dataclasses import replace

from packaging.version import Version

from proxy.core.conversation import Json
from proxy.discovery import vocabulary
from proxy.discovery.model_info import NOTE, ModelInfo, Origins, Stop
from proxy.discovery.vocabulary import Encode
from proxy.engines import DIALECTS, Dialect, bugs
from proxy.engines.base import EngineQuery
from proxy.engines.prompting import FIRST, IMAGE, ONE_TURN, TemplateBehavior, Templates, attempt, locally, prompt_for
from proxy.models import files, profile, template, tokenizer
from proxy.models.files import ModelFiles
from proxy.models.profile import Profile
from proxy.settings.schema import SanitizerSettings

log = logging.getLogger(__name__)


async def find_dialect(query: EngineQuery, settings: SanitizerSettings, card: Json, url: str) -> Dialect:
    kind = DIALECTS[settings.engine] if settings.engine else await _recognized(query, card)
    if kind.assumed_version is None:
        log.info("Engine:   %s at %s", kind.title, url)
        return kind()
    version = Version(settings.engine_release) if settings.engine_release else await kind.find_version(query)
    dialect = kind(version or kind.assumed_version)
    log.info("Engine:   %s %s at %s", kind.title, dialect.version_label, url)
    if version is None:
        log.warning("The engine does not tell its release, so that one is assumed. Set --engine-release.")
    return dialect


def assumed_dialect(settings: SanitizerSettings) -> Dialect:
    """The dialect of the engine that the settings name, or else of the first that the proxy knows."""
    kind = DIALECTS[settings.engine or next(iter(DIALECTS))]
    if kind.assumed_version is None:
        return kind()
    return kind(Version(settings.engine_release) if settings.engine_release else kind.assumed_version)


async def _recognized(query: EngineQuery, card: Json) -> type[Dialect]:
    for kind in DIALECTS.values():
        if await kind.recognizes(query, card):
            return kind
    return Dialect


async def find_model(query: EngineQuery, settings: SanitizerSettings, dialect: Dialect, card: Json) -> ModelInfo:
    facts = await dialect.describe_model(query, card)
    names = [str(name) for name in (settings.model_source, facts.source, card["id"], *facts.other_names) if name]
    told_files = None if settings.model_source else facts.files
    model_files = told_files or await asyncio.to_thread(files.read, names[0])
    local_tokenizer = await asyncio.to_thread(tokenizer.load, model_files) or facts.tokenizer
    if local_tokenizer:  # Newer files list their added tokens only in the tokenizer itself.
        model_files = model_files.with_tokens(local_tokenizer.added_ids, local_tokenizer.special_tokens)
    family, reason = await asyncio.to_thread(
        profile.choose, model_files, names, settings.profile, settings.processor_kwargs, settings.profiles_dir
    )

    async def encode(text: str) -> list[int] | None:
        return await dialect.encode(query, text) or (local_tokenizer.encode(text) if local_tokenizer else None)

    operator = None
    if settings.chat_template:
        named_tokens = {"bos_token": "", "eos_token": ""} | model_files.named_tokens
        operator = await asyncio.to_thread(template.from_operator, settings.chat_template, named_tokens)
    templates = Templates.of(model_files, family, operator)
    engines_bugs = bugs.of_version(dialect.name, dialect.version)
    known_bugs = tuple(bug for bug in engines_bugs if bug.profile == family.family)
    if family.is_generic:
        placeholder = await _written_placeholder(operator or templates.own) or await dialect.find_placeholder(query)
        family = family.model_copy(update={"placeholder": placeholder})
        if not settings.profile and not model_files.config.get("model_type"):  # Nothing rules any family out.
            known_bugs = engines_bugs
        sizing = next((bug for bug in known_bugs if bug.geometry), None)
        if sizing:
            # Only that family's geometry can tell which sizes are fatal, so all images are planned by it.
            family = family.model_copy(update={"geometry": profile.named(sizing.profile).geometry})
    behavior = replace(await dialect.probe_template(query, family, templates), images_first=family.images_first)
    our_turn = await encode(await attempt(locally(behavior.template), ONE_TURN) or "")
    note = await encode(NOTE)
    context, context_origin = _context_length(settings, facts.context_length, model_files)
    stops = await _stops(encode, model_files, family, behavior)
    control = await vocabulary.control_tokens(encode, model_files, family, dialect, behavior, stops)
    model = ModelInfo(
        name=card["id"],
        dialect=dialect,
        profile=family,
        prompting=behavior,
        stops=(*stops, *[await _operators_stop(encode, text) for text in settings.stop]),
        control=control,
        added_ids=model_files.added_tokens,
        vision_ids=await vocabulary.vision_ids(encode, family),
        sees_images=facts.sees_images,
        shares_context=facts.shares_context,
        files=model_files,
        context_length=context,
        context_is_guess=context_origin == "config.json",
        eos_is_not_end_of_turn=bool(stops) and model_files.named_tokens.get("eos_token") not in (None, stops[0].text),
        bugs=known_bugs,
        tokenizer=local_tokenizer,
        one_turn_tokens=max(behavior.one_turn_tokens or 0, len(our_turn or ())) or ModelInfo.one_turn_tokens,
        template_overhead_tokens=max(0, (behavior.one_turn_tokens or 0) - len(our_turn)) if our_turn else 0,
        note_tokens=len(note) if note else ModelInfo.note_tokens,
        origins=Origins(names[0] if model_files.folder and model_files.documents else "", reason, context_origin),
    )
    return replace(model, warnings=tuple(_warnings(model, settings, can_count=note is not None)))


async def _written_placeholder(chat_template: template.ChatTemplate | None) -> str | None:
    """Returns what the template writes for an image, or None if it leaves that to the engine."""
    if not chat_template:
        return None
    render = locally(chat_template)
    bare, full = await prompt_for(render, FIRST), await prompt_for(render, IMAGE, FIRST)
    # A template that takes only strings prints the parts, keys and all.
    return template.added_span(bare, full) if bare and str(IMAGE) not in full else None


def _context_length(settings: SanitizerSettings, stated: int | None, model_files: ModelFiles) -> tuple[int | None, str]:
    sources = {
        "--context-length": settings.context_length,
        "the engine": stated,
        "config.json": model_files.context_length,
    }
    return next(((value, origin) for origin, value in sources.items() if isinstance(value, int)), (None, ""))


async def _stops(
    encode: Encode, model_files: ModelFiles, family: Profile, behavior: TemplateBehavior
) -> tuple[Stop, ...]:
    """Only what is one token in this very vocabulary can be a stop token. The end of turn comes first."""
    named = model_files.named_tokens
    # In some formats, what closes a message does not end the reply.
    by_template = None if behavior.end_of_turn in family.turns.tokens else behavior.end_of_turn
    candidates = [by_template, *family.turns.stops, named.get("eos_token"), named.get("eot_token")]
    stops = []
    for text in dict.fromkeys(filter(None, candidates)):
        ids = await encode(text)
        if ids is not None and len(ids) == 1:
            stops.append(Stop(text, ids[0]))
        elif text in model_files.added_tokens and (ids is None or model_files.added_tokens[text] in ids):
            stops.append(Stop(text, model_files.added_tokens[text]))  # Some tokenizers put a space before it.
        elif ids is None and not model_files.added_tokens:
            stops.append(Stop(text, None))
    return tuple(stops)


async def _operators_stop(encode: Encode, text: str) -> Stop:
    ids = await encode(text) or []
    return Stop(text, ids[0] if len(ids) == 1 else None, from_operator=True)


def report(model: ModelInfo) -> None:
    behavior, context_origin = model.prompting, model.origins.context
    log.info("Model:    %s, profile %s (%s)", model.name, model.profile.name, model.origins.profile)
    log.info("Context:  %s", f"{model.context_length} tokens (from {context_origin})" if context_origin else "unknown")
    if model.shares_context:
        log.info("Slots:    taken to share that context, unless --slot-context says otherwise")
    stops = [stop.text if stop.id is None else f"{stop.text} ({stop.id})" for stop in model.stops]
    log.info("Stops:    %s", ", ".join(stops) or "none found")
    if not model.profile.verified:
        log.info("Profile:  the image costs of %s have not been checked against the model", model.profile.name)
    if behavior.injection:
        log.info("Template: injecting %s", behavior.template.origin)
    elif behavior.cannot_chat:
        log.info("Template: none")
    else:
        log.info("Template: the engine's")
    for bug in model.bugs:
        log.info("Avoiding: %s", bug.reason)
    for warning in model.warnings:
        log.warning("%s", warning)


def _warnings(model: ModelInfo, settings: SanitizerSettings, can_count: bool) -> list[str]:
    warnings = [f"Model files: {problem}. Set --model-source." for problem in model.files.problems]
    if model.profile.is_generic and model.bugs:
        families = ", ".join(sorted({bug.profile for bug in model.bugs}))
        warnings.append(
            f"Some images stop this release of {model.dialect.title} when it serves {families}. The model's family is "
            "unknown, so images are resized as that family needs. Set --profile or --model-source."
        )
    if model.context_length is None:
        warnings.append("The context length is unknown, so images are not fitted to it. Set --context-length.")
    elif model.context_is_guess:
        warnings.append(
            "The engine does not tell its context length. If it was started with another, set --context-length."
        )
    if not can_count:
        warnings.append("There is no tokenizer, so the length of text is estimated. Set --model-source.")
    cap = settings.max_image_tokens
    if cap and cap < model.geometry.least_tokens:
        least = model.geometry.least_tokens
        warnings.append(
            f"No image costs this model less than {least} tokens, so --max-image-tokens {cap} cannot be met."
        )
    if model.prompting.advice:
        warnings.append(model.prompting.advice)
    return warnings
