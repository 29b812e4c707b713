"""A request that is to become one engine call per page, and the conversation for each of those calls."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from proxy.core.conversation import Conversation, EncodedImage, Json, Message, Part, Size, Standing, Text, Visual
from proxy.core.fixes import Fix
from proxy.core.request_options import RequestOptions
from proxy.discovery.model_info import NOTE
from proxy.models.geometry import Geometry
from proxy.sanitize import documents

# An engine refuses or mixes up calls that run at once with the same value in one of these.
ID_FIELDS = ("session_id", "request_id", "rid")
# Each of these gives the whole answer a form.
CONSTRAINTS = ("structured_outputs", "guided_choice", "guided_regex", "guided_grammar", "grammar", "regex", "ebnf")


@dataclass(frozen=True, slots=True)
class Page:
    """A page of a document, or an image."""

    path: str  # This is the part of the client's request that it comes from.
    image: EncodedImage
    number: int

    @property
    def place(self) -> Json:
        """Says which page it is, in the words of the reply's `vlm_proxy` field."""
        return {"param": self.path, "page": self.number}


@dataclass(frozen=True, slots=True)
class Transcription:
    """What may be done to pages that are to be written out in full, and how the model sees them."""

    may_turn: bool
    may_cut: bool
    geometry: Geometry | None
    token_cap: int | None
    image_formats: tuple[str, ...]
    max_tokens: int | None

    def gains_by_halving(self, size: Size, print_height: float) -> bool:
        """Whether the model would see print too small in an image of this size, and larger in half of it."""
        half = Size(size.width, size.height // 2)
        if not (self.geometry and min(half)):
            return False
        detail = self._detail(self.geometry, size)
        return detail < documents.legible_detail(print_height) and self._detail(self.geometry, half) > 1.2 * detail

    def _detail(self, geometry: Geometry, size: Size) -> float:
        sent = geometry.in_range(size)
        if self.token_cap and (geometry.tokens(sent) or 0) > self.token_cap:
            sent = geometry.in_range(geometry.shrink(sent, self.token_cap))
        return geometry.detail(size, sent)


@dataclass(frozen=True)
class Split:
    """The pages of a request. None has been drawn yet."""

    pages: tuple[Page, ...]
    others: Mapping[str, Part]  # These stand for the request's other attachments, by path. They need no fetching.
    fixes: tuple[Fix, ...]
    wants_json: bool
    is_editable: bool  # The last user message brings one of the pages, so the request can be refused.
    transcription: Transcription | None = None  # If it is set, each answer is checked against its page.

    def conversation(self, request: Conversation, page: Page, most_letters: int | None = None) -> Conversation:
        """Returns the request as the client would have written it for this page alone."""
        split_paths = {each.path for each in self.pages}

        def for_page(part: Part) -> Part | None:
            if not isinstance(part, Visual):
                return part
            if part.path == page.path:
                loaded = replace(part, sources=(), frames=(page.image,), size=page.image.size, is_split_page=True)
                # If it fails, no note may be read in its place.
                return replace(loaded, standing=Standing.EDITABLE, is_never_rejected=not part.is_editable)
            return None if part.path in split_paths else self.others.get(part.path, part)

        messages: list[Message] = []
        for message in request.messages:
            parts = [part for part in map(for_page, message.parts) if part is not None]
            if parts or not message.parts:
                messages.append(message.with_parts(parts))
            elif message.role == "tool":  # Every tool call needs its result.
                messages.append(message.with_parts([Text(NOTE)]))
        left_out = (*ID_FIELDS, "stream", "stream_options")  # Only the joined reply is streamed.
        return replace(
            request,
            messages=tuple(messages),
            fields={name: value for name, value in request.fields.items() if name not in left_out},
            features=replace(request.features, early_usage=False),
            options=RequestOptions(
                split="off",
                coordinates=request.options.coordinates,
                slices="off" if self.transcription else request.options.slices,
                most_letters=most_letters,
            ),
        )
