"""Finds the placeholder of a model without a profile."""

from proxy.engines import Dialect, prompting
from proxy.engines.base import EngineQuery
from proxy.models.template import ChatTemplate, added_span


async def find_placeholder(query: EngineQuery, dialect: Dialect, template: ChatTemplate | None) -> str | None:
    """What stands for an image in the prompt. Either the template writes it, or the engine does."""
    placeholder = await _written_by(template) if template else None
    return placeholder or await dialect.find_placeholder(query)


async def _written_by(template: ChatTemplate) -> str | None:
    text, image = {"type": "text", "text": prompting.FIRST}, {"type": "image"}
    render = prompting.locally(template)
    bare, full = [
        await prompting.attempt(render, [{"role": "user", "content": parts}]) for parts in ([text], [image, text])
    ]
    if bare is None or full is None or str(image) in full:
        return None
    return added_span(bare, full)
