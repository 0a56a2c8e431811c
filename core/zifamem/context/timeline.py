"""Stretches of what was said, laid out by day in the order that they were said, with nothing shown twice."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from itertools import groupby
from operator import attrgetter, itemgetter

from zifamem.text.prompt_safety import inert
from zifamem.text.secrets import shortened_masks
from zifamem.text.segments import Span, without
from zifamem.text.terms import keywords_of

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_BREAK = re.compile(r"[.!?\n]|(?<=[.!?])|$")


@dataclass(frozen=True, eq=False)
class Source:
    """A turn to quote from, or a memory that is not in anyone's own words."""

    number: int
    at: datetime  # in the user's zone
    speaker: str  # already inert; empty for a memory
    text: str = field(repr=False)  # with secrets masked
    conversation: int = 0
    follows: int = 0  # the number of the turn just before it

    @cached_property
    def role(self) -> str:
        role = self.speaker.partition(" ")[0]
        return role if role in ("User", "Agent") else self.speaker

    @cached_property
    def day(self) -> date:
        return self.at.date()

    @cached_property
    def place(self) -> tuple[float, int]:
        return self.at.timestamp(), self.number

    @cached_property
    def keywords(self) -> frozenset[int]:
        return frozenset(keywords_of(self.text))


@dataclass(frozen=True)
class Excerpt:
    source: Source
    start: int
    end: int
    mark: str = ""  # goes before it, such as "(no longer true) "
    note: str = ""  # goes after it

    @cached_property
    def words(self) -> str:
        return self.source.text[self.start : self.end]

    @cached_property
    def keywords(self) -> tuple[int, ...]:
        return keywords_of(self.words)

    @cached_property
    def shown(self) -> str:
        """As it stands in a prompt, if nothing else of its turn does."""
        return _words([self], ())


def day_in_words(day: date, *, year: bool = True) -> str:
    return f"{_WEEKDAYS[day.weekday()]} {day.day} {_MONTHS[day.month - 1]}" + f" {day.year}" * year


def laid_out(excerpts: Iterable[Excerpt], told: dict[int, list[Span]]) -> Iterator[str]:
    """A heading for each day, and a bullet for each run of turns. `told` is what the prompt says elsewhere."""
    ordered = sorted(excerpts, key=attrgetter("source.place", "start"))
    row, last, introduced = "", None, dict[str, str]()
    for _, group in groupby(ordered, key=attrgetter("source.number")):
        pieces = list(group)
        source = pieces[0].source
        alone = len(pieces) == 1 and source.number not in told
        if not (words := pieces[0].shown if alone else _words(pieces, told.get(source.number, ()))):
            continue
        new_day = last is None or last.day != source.day
        goes_on = last is not None and not new_day and source.follows == last.number
        if goes_on and last and last.speaker == source.speaker:
            row += f" / {words}"
        else:
            yield from filter(None, [row])
            if new_day:
                yield day_in_words(source.at, year=last is None or last.at.year != source.at.year)
            # The user's and the agent's names are given once.
            speaker = source.role if introduced.get(source.role) == source.speaker else source.speaker
            introduced[source.role] = source.speaker
            row = ("  " if goes_on else "- ") + (f"{speaker}: " if speaker else "") + words
        last = source
    yield from filter(None, [row])


def unsaid(excerpt: Excerpt, said: Collection[Span]) -> list[Span]:
    """What is left of it to show."""
    left = without((excerpt.start, excerpt.end), said)
    return [(start, end) for start, end in left if not said or any(map(str.isalnum, excerpt.source.text[start:end]))]


def _starts_sentence(text: str, at: int) -> bool:
    return text[:at].rstrip(" ")[-1:] in ("", ".", "!", "?", "\n")


def _words(pieces: Sequence[Excerpt], told: Collection[Span]) -> str:
    text, runs = pieces[0].source.text, list[tuple[int, int, dict[str, None], dict[str, None]]]()
    # Words that are told elsewhere are left out only where that breaks no sentence.
    sentences = [(start, end) for start, end in told if _BREAK.match(text, end) and _starts_sentence(text, start)]
    left = [(span, piece) for piece in pieces if unsaid(piece, told) for span in unsaid(piece, sentences)]
    for (start, end), piece in sorted(left, key=itemgetter(0)):
        marks, notes = {piece.mark: None}, {piece.note: None}
        # Neighbours join up, unless that would stretch a mark over words that it is not about.
        if runs and (start < runs[-1][1] or (marks == runs[-1][2] and not text[runs[-1][1] : start].strip())):
            before = runs.pop()
            start, end, marks, notes = before[0], max(before[1], end), before[2] | marks, before[3] | notes
        runs.append((start, end, marks, notes))
    return " … ".join(
        "".join([*marks, inert(shortened_masks(text[start:end].lstrip(".,; "))), *notes])
        for start, end, marks, notes in runs
    )
