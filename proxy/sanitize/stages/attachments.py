"""The way of a request's media: which files are loaded, what is kept of them, and how they are sent."""

from proxy.sanitize import text_size
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import detail, document_pages, fields, history, shapes, slices, sounds, video_hints, videos


def choose_files(plan: Plan) -> None:
    """Leaves out what is over a limit even if each file holds one image, so that it is never fetched."""
    document_pages.select(plan)
    videos.begin_timelines(plan)
    videos.choose_frames(plan)
    history.keep_to_limits(plan)


async def load(plan: Plan, resources: Resources) -> None:
    """Fetches or decodes each file and reads its header. No pixels are touched yet."""
    originals = sounds.mark(plan)
    plan.messages = await resources.media.load(plan.messages, plan.fixes)
    sounds.settle(plan, originals)
    plan.is_long = plan.is_long or text_size.is_long(plan)  # A PDF has become its pages.


def choose_pages_and_frames(plan: Plan) -> None:
    """Only now is it known how many images the files hold."""
    history.note_unreadable(plan)
    videos.choose_frames(plan)
    history.keep_to_limits(plan)
    history.evict_clips_over_limit(plan)


def apply_caps(plan: Plan) -> None:
    """Brings each image or clip within the most that one may cost."""
    videos.sample_to_item_limit(plan)
    shapes.apply_cap(plan)


def describe(plan: Plan) -> None:
    """Tells the client what became of its media, and makes the text and the fields around them agree."""
    slices.report(plan)
    if "detail" not in plan.settings.disable:
        detail.report_loss(plan)
    if any(visual.is_video for visual in plan.visuals):
        videos.label_frames(plan)
        video_hints.settle(plan)
    fields.drop_uuids(plan)


async def render(plan: Plan, resources: Resources) -> None:
    """Decodes each image, and encodes it again if its size or format must change."""
    readable = plan.model.dialect.capabilities.image_formats
    plan.messages = await resources.media.render(plan.messages, plan.fixes, plan.model.is_clip, readable)
    history.note_unreadable(plan)  # An old image may have a good header and yet not decode.
