"""A client's hints on resolution. Those that the engine follows reach it, and the cost is predicted by them.

A number that the engine would ignore or refuse is carried out by resizing. `detail` is left to the engine.
"""

from contextlib import suppress
from dataclasses import replace

from proxy.core.conversation import Json, Visual
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig, without
from proxy.formats.schema import SIZE_HINTS
from proxy.sanitize.plan import Plan

_FIELD = "mm_processor_kwargs"
_STANDARD_DETAILS = ("auto", "low", "high")
_UNPRICED = ("resized_width", "resized_height")
_MOST_HINTED_PIXELS = 1 << 24  # A hint must not make the proxy allocate without bound.


def drop_unread_kwargs(plan: Plan) -> None:
    """Takes the hints for all images out of the request, unless they stand where this engine reads them."""
    given = plan.fields.get(_FIELD)
    if not given:
        return
    kwargs, place = dict(given), plan.prompting.hints.kwargs_place
    if place != ():
        kwargs = without(kwargs, *SIZE_HINTS)
    if place != ("image",) and isinstance(kwargs.get("image"), dict):
        kwargs["image"] = without(kwargs["image"], *SIZE_HINTS)
    if kwargs != given:
        plan.report(FixCode.FIELD_DROPPED, _FIELD, "the proxy sizes the images instead")
        del plan.fields[_FIELD]
        if rest := {key: value for key, value in kwargs.items() if value != {}}:
            plan.fields[_FIELD] = rest


def apply(plan: Plan) -> None:
    plan.swap_visuals([_hinted(plan, visual) for visual in plan.visuals])


def _hinted(plan: Plan, visual: Visual) -> Visual:
    hints = visual.hints
    if (hints.min_pixels or 0) > _MOST_HINTED_PIXELS:
        hints = replace(hints, min_pixels=_MOST_HINTED_PIXELS)
    if not plan.model.is_clip(visual) and (followed := _followed(plan, visual)):
        with suppress(ValueError, TypeError):  # The engine will say what is wrong with such numbers.
            geometry = plan.model.geometry.configured(followed)
            if geometry != plan.model.geometry and int(followed.get("min_pixels") or 0) <= _MOST_HINTED_PIXELS:
                plan.hinted_geometries[visual.path] = geometry
    geometry = plan.geometry_of(visual)
    size = geometry.in_range(geometry.hinted(visual.size, hints))
    visual = plan.resized(visual, size, "The request asks for another resolution.")

    dropped = [key for key, value in visual.options.items() if _is_withheld(plan, key, value)]
    if not dropped:
        return visual
    plan.report(FixCode.FIELD_DROPPED, visual.path, f"{', '.join(dropped)}: the proxy sizes the image instead")
    return replace(visual, options=without(visual.options, *dropped))


def _followed(plan: Plan, visual: Visual) -> Json:
    """The arguments that the engine passes to the model's processor for this image."""
    reads, followed = plan.prompting.hints, {}
    if reads.kwargs_place is not None:
        kwargs = dig(plan.fields, _FIELD, *reads.kwargs_place)
        followed = {key: kwargs[key] for key in SIZE_HINTS if key in kwargs} if isinstance(kwargs, dict) else {}
    if reads.beside_url:
        followed |= reads.details.get(visual.options.get("detail", ""), {})
        followed |= {key: visual.options[key] for key in reads.beside_url if visual.options.get(key)}
    return followed


def _is_withheld(plan: Plan, key: str, value: object) -> bool:
    if key == "detail":  # Some engines refuse any other value.
        return value not in _STANDARD_DETAILS and not plan.model.dialect.capabilities.reads_detail
    return key in (*SIZE_HINTS, *_UNPRICED) and key not in plan.prompting.hints.beside_url
