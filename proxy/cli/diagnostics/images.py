"""Does an image cost what the proxy predicts, and how many does the engine take?"""

from proxy.cli.diagnostics.finding import Finding, Severity
from proxy.cli.diagnostics.probe_client import ProbeClient
from proxy.core.conversation import Size
from proxy.core.errors import ErrorCode, ProxyError
from proxy.engines import bugs

_LARGE, _SMALL = Size(1280, 960), Size(224, 224)  # The first is over the caps that engines are often given.
_USUAL, _MOST = 4, 16  # This many images are tried without --max-images, and at most this many with it.


def risk(client: ProbeClient, knows_version: bool) -> Finding | None:
    """Says why no image may be sent, if so. The proxy avoids a bug only if it knows the version and the family."""
    dialect = client.model.dialect
    if not knows_version:
        text = "None was sent: some releases crash on some images, and this one is unknown."
        return Finding(Severity.NOTE, "images", text, ("Give the proxy --engine-release X.Y.Z.",))
    if client.model.profile.is_generic and bugs.of_version(dialect.name, dialect.version):
        text = "None was sent: this release crashes on some families' images, and the family is unknown."
        return Finding(Severity.NOTE, "images", text, ("Give the proxy --profile NAME or --model-source DIR.",))
    return None


async def check_cost(client: ProbeClient) -> Finding:
    question = client.question(_LARGE)
    actual = (await client.query(question)).prompt_tokens
    # This comes second, so that it respects any limit that the engine has just named.
    prediction = await client.predict(question)
    if not actual:
        return Finding(Severity.NOTE, "token count", "The engine takes an image, but does not tell what it cost.")
    text = f"A prompt with one image took {actual} tokens; {prediction.likely} were predicted."
    if not prediction.is_sure:
        return Finding(Severity.NOTE, "token count", f"{text} Without a profile, that is only a guess.")
    if not prediction.is_contradicted_by(actual):
        return Finding(Severity.OK, "token count", text)
    remedies = (
        "If the engine has --mm-processor-kwargs JSON, give the proxy the same as --processor-kwargs JSON.",
        "Otherwise give it the very files that the engine runs as --model-source DIR.",
    )
    return Finding(Severity.PROBLEM, "token count", text, remedies)


async def check_number(client: ProbeClient) -> Finding:
    model, wanted = client.model, client.pool.settings.max_images
    count = min(wanted or _USUAL, _MOST, model.dialect.capabilities.max_images or _MOST)
    while True:
        try:
            await client.query(client.question(*[_SMALL] * count))
            break
        except ProxyError as error:
            if error.code is ErrorCode.TOO_MANY_IMAGES:
                return _limited(client, count)
            if error.code is not ErrorCode.CONTEXT_LENGTH_EXCEEDED or count == 1:
                raise
            count //= 2
    if count == model.dialect.capabilities.max_images:
        text = f"This release takes {count} image(s) in a prompt; the proxy evicts older ones."
        return Finding(Severity.NOTE, "image limit", text, (f"For more, upgrade {model.dialect.title}.",))
    return Finding(Severity.OK, "image limit", f"The engine takes {count} image(s) in a prompt; more were not tried.")


def _limited(client: ProbeClient, tried: int) -> Finding:
    dialect, settings = client.model.dialect, client.pool.settings
    limit = client.served.learned.in_force(client.model, settings).images
    wanted = settings.max_images or tried
    flags = dialect.capabilities.flags
    flag = f"{flags.image_limit} to {wanted}"
    if flags.image_limit_value:
        flag = f"the limit with {flags.image_limit} {flags.image_limit_value % wanted}"
    return Finding(
        Severity.PROBLEM if settings.max_images else Severity.NOTE,
        "image limit",
        f"The engine takes only {limit} image(s) in a prompt.",
        (f"Give the proxy --max-images {limit}.", f"Or raise {flag}"),
    )
