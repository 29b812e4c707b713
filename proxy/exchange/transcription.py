"""Reads one page, checks the answer against what is printed on it, and tries it in parts if the two do not agree."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from proxy.checking import comparison, doctags, markup
from proxy.checking.finding import Finding, PageVerdict
from proxy.checking.parts import Layout
from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import EncodedImage
from proxy.core.errors import ProxyError
from proxy.core.fixes import FixCode
from proxy.core.page_content import WHOLE, Area, Evidence
from proxy.exchange import retry
from proxy.media import render
from proxy.media.page_work import PageWork
from proxy.observe.record import Record, Retry
from proxy.reply.joining import PageAnswer
from proxy.sanitize.split import Transcription

# It takes the image, the most letters that the answer may have, and whether a loop is to be tried again.
Call = Callable[[EncodedImage, int | None, bool], Awaitable[PageAnswer]]
_MOST_PARTS = 64
_MOST_AT_A_TIME = 3
# An answer has clearly outrun its page once it has this many times its letters, and this many more.
_OUTRUN_FACTOR, _OUTRUN_LETTERS = 1.25, 400
_DESCRIPTION_LETTERS = 2000  # Some models describe each picture.
_MOST_LETTERS_PER_TOKEN = 4
_LETTERS_PER_BAND = 20  # A line that nothing has read is taken to have at least these.


@dataclass(frozen=True)
class _Attempt:
    """The answers for parts that make up the page, as one."""

    parts: list[Area]
    answer: PageAnswer
    finding: Finding


class PageReader:
    """The attempts at one page. No part of it is read twice."""

    def __init__(
        self, page: EncodedImage, evidence: Evidence, rules: Transcription, work: PageWork, call: Call, record: Record
    ) -> None:
        self._page, self._evidence, self._rules = page, evidence, rules
        self._work, self._call, self._record = work, call, record
        self._layout = Layout(evidence.size, evidence.areas, evidence.pictures)
        self._line_lengths = comparison.line_lengths(evidence)
        self._turn = evidence.turn if rules.may_turn else 0
        self._may_cut = rules.may_cut
        self._answers: dict[Area, PageAnswer] = {}
        self._calls: list[PageAnswer] = []

    async def read(self) -> PageAnswer:
        """Returns the answer that agrees best, with the cost of all."""
        if self._evidence.is_blank:
            return PageAnswer(is_blank=True)
        first = await asyncio.to_thread(self._first_parts)
        best = latest = await self._attempt(first)
        while best.finding.verdict is PageVerdict.DOUBTFUL and not latest.answer.error:
            parts = await self._next_parts(latest, retry.spare_calls(self._record.engine_calls, len(first)))
            if not parts:
                break
            self._record.retries.append(Retry("disagreed", self._record.upstream or ""))
            try:
                attempt = await self._attempt(parts)
            except ProxyError:  # The page could not be drawn again, and the answer so far is worth more than none.
                break
            is_better = not attempt.answer.error and attempt.finding.is_better_than(best.finding)
            best = attempt if is_better else best
            if parts != [WHOLE]:  # After the whole page, the cutting goes on where it was.
                is_progress = is_better or await self._has_good_part(set(parts) - set(latest.parts))
                latest = attempt
                if not is_progress and best.answer.is_complete:
                    break
        return replace(best.answer, finding=best.finding).with_cost_of(self._calls)

    def _first_parts(self) -> list[Area]:
        """A page is cut from the start only if the model would see its print too small, and parts cure that."""
        evidence, rules = self._evidence, self._rules

        def is_too_large(part: Area) -> bool:
            return rules.gains_by_halving(part.in_pixels(evidence.size).size, evidence.print_height)

        parts = self._layout.cut_while(WHOLE, is_too_large, _MOST_PARTS) if self._may_cut else [WHOLE]
        return parts if all(map(self._has_room_for, parts)) else [WHOLE]

    async def _has_good_part(self, parts: set[Area]) -> bool:
        findings = [await self._compare(self._answers[part], part) for part in parts & self._answers.keys()]
        return any(finding.verdict is PageVerdict.AGREES for finding in findings)

    async def _next_parts(self, latest: _Attempt, spare_calls: int) -> list[Area] | None:
        """After parts, the whole page gets its turn. Then the part with the most wrong text is divided."""
        if not (spare_calls and all(map(self._has_room_for, latest.parts))):
            return None
        if WHOLE not in self._answers:
            return [WHOLE]
        if not self._may_cut:
            return None
        findings = {part: await self._compare(self._answers[part], part) for part in latest.parts}
        doubtful = [part for part in latest.parts if findings[part].verdict is PageVerdict.DOUBTFUL]
        for part in sorted(doubtful, key=lambda each: -findings[each].fault * self._letters(each)):
            pieces = await asyncio.to_thread(self._layout.divided, part, min(spare_calls, _MOST_AT_A_TIME))
            if len(pieces) > 1:
                return [piece for each in latest.parts for piece in (pieces if each == part else [each])]
        return None

    def _has_room_for(self, part: Area) -> bool:
        """A client whose max_tokens cannot hold the text wants no more than its beginning."""
        letters = self._letters(part) + _LETTERS_PER_BAND * sum(map(part.holds, self._evidence.bands))
        return not self._rules.max_tokens or self._rules.max_tokens * _MOST_LETTERS_PER_TOKEN >= letters

    async def _attempt(self, parts: list[Area]) -> _Attempt:
        new = [part for part in parts if part not in self._answers]
        self._answers.update(zip(new, await self._read_parts(new), strict=True))
        answers = [self._answers[part] for part in parts]
        if (self._turn or len(parts) > 1) and not all(_is_movable(each.text, len(parts)) for each in answers):
            # Its coordinates would be those of a part or of the turned page, so the page goes as it came.
            self._answers = {} if self._turn else self._answers
            self._turn, self._may_cut = 0, False
            return await self._attempt([WHOLE])
        answer = _joined(answers)
        return _Attempt(parts, answer, await self._compare(answer, WHOLE))

    async def _read_parts(self, parts: list[Area]) -> list[PageAnswer]:
        if not parts:
            return []
        if parts == [WHOLE] and not self._turn:
            return [await self._read_part(WHOLE, self._page, set())]
        cut = await self._work.parts(self._page, self._turn, parts, self._rules.image_formats)
        fixes = {fix.code for fix in render.fixes_for([rendered for _, rendered in cut], "", self._page)}
        fixes |= {FixCode.PAGE_TURNED} if self._turn else set()
        fixes |= {FixCode.IMAGE_SLICED} if parts != [WHOLE] else set()
        jobs = (partial(self._read_part, part, image, fixes) for part, (image, _) in zip(parts, cut, strict=True))
        return await gather_or_cancel(jobs)

    async def _read_part(self, part: Area, image: EncodedImage, fixes: set[FixCode]) -> PageAnswer:
        evidence, most_letters = self._evidence, None
        if not evidence.gap:
            described = _DESCRIPTION_LETTERS if evidence.pictures or not evidence.areas else 0
            most_letters = round(_OUTRUN_FACTOR * self._letters(part)) + _OUTRUN_LETTERS + described
        # Sampling is the last resort against a loop, since a model that samples invents more.
        answer = await self._call(image, most_letters, not self._may_cut or len(evidence.areas) < 2)
        self._calls.append(answer)
        text = answer.text if image is self._page else doctags.moved(answer.text, part, self._turn)
        return replace(answer.with_text(text), fixes=answer.fixes | fixes, turn=self._turn)

    async def _compare(self, answer: PageAnswer, part: Area) -> Finding:
        return await asyncio.to_thread(comparison.compare, answer.text, self._evidence, answer.is_complete, part)

    def _letters(self, part: Area) -> float:
        return sum(count for area, count in self._line_lengths if part.holds(area))


def _is_movable(answer: str, parts: int) -> bool:
    """Whether the answer for a part, or for the turned page, can be made into one for the page as it came."""
    return doctags.is_doctags(answer) or not (markup.has_boxes(answer) or (parts > 1 and markup.is_json(answer)))


def _joined(answers: list[PageAnswer]) -> PageAnswer:
    """The first part that has gone wrong gives the whole its error or its finish reason."""
    if len(answers) == 1:
        return answers[0]
    first, *others = texts = [answer.text for answer in answers]
    if any(map(doctags.is_doctags, texts)):
        text = doctags.OPENING + "".join(map(doctags.body, texts)) + doctags.CLOSING
    else:
        text = "\n\n".join([first.rstrip(), *(markup.without_front_matter(each).strip() for each in others)])
    worst = max(answers, key=lambda answer: (bool(answer.error), not answer.is_complete))
    return replace(worst.with_text(text), fixes=set().union(*(answer.fixes for answer in answers)))
