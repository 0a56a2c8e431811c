"""Word each part of the context, and say how much it matters."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime, timedelta, tzinfo

from zifamem.affect.arc import arc_in_words
from zifamem.context.profile import IDENTITY_FIELDS
from zifamem.context.prompt import Line, Section
from zifamem.records.kinds import BOUNDARIES
from zifamem.records.memories import MemoryRecord, Recollection
from zifamem.records.turns import ConversationTurn, SessionSummary, Speaker
from zifamem.text.prompt_safety import inert
from zifamem.text.segments import shorten

_TURN_CHARS = 480
_ESSENTIAL = frozenset({*IDENTITY_FIELDS, "identity", "health", "diet"})

# The order in which things are kept under a tight budget.
BOUNDARY, INSTRUCTION, NEWEST_TURN, ESSENTIAL, RECALLED, FEELING, SUMMARY, BACKGROUND = 100, 90, 80, 70, 60, 50, 45, 30


def standing_lines(memories: Sequence[MemoryRecord], recalled: dict[int, tuple[int, Recollection]]) -> Iterator[Line]:
    """What holds whatever the query. `recalled` gives the place and result of each memory that recall also found."""
    for memory in memories:
        place, found = recalled.get(memory.number, (0, None))
        if memory.kind in BOUNDARIES:
            section, priority = Section.BOUNDARIES, BOUNDARY + memory.said_at.timestamp() / 1e10
        else:
            section = Section.PERSONA if memory.owner is Speaker.AGENT else Section.PROFILE
            priority = (ESSENTIAL if memory.kind in _ESSENTIAL or memory.pinned else BACKGROUND) + memory.importance
        if found:
            priority = max(priority + 1, _recalled_priority(place))
        yield Line(section, f"- {inert(shorten(memory.text, _TURN_CHARS))}", priority, memory, recalled=found)


def recalled_line(found: Recollection, place: int, zone: tzinfo, *, already_seen: bool) -> Line:
    text = inert(shorten(found.text, _TURN_CHARS))
    if found.turn:
        text = f'{_speaker(found.turn)} said: "{text}"'
    if found.memory and found.past and (until := found.memory.valid_until) and until > found.said_at:
        text += f" (until {_day(until.astimezone(zone).date())})"
    text = "" if already_seen else f"- {_day(found.said_at.astimezone(zone).date())}: {text}"
    return Line(Section.MEMORIES, text, _recalled_priority(place), found.memory, recalled=found)


def summary_lines(summaries: Sequence[SessionSummary], zone: tzinfo) -> Iterator[Line]:
    for age, summary in reversed(list(enumerate(summaries))):
        text = (
            summary.summary
            and f"- {_day(summary.created_at.astimezone(zone).date())}: {inert(shorten(summary.summary, _TURN_CHARS))}"
        )
        yield Line(Section.SUMMARIES, text, SUMMARY - 8 * age, summary=summary)


def conversation_lines(turns: Sequence[ConversationTurn], at: datetime, zone: tzinfo) -> Iterator[Line]:
    for place, turn in enumerate(turns):
        age = len(turns) - 1 - place
        when = (
            f" ({_day(turn.created_at.astimezone(zone).date())})" if at - turn.created_at > timedelta(hours=18) else ""
        )
        text = f"{_speaker(turn)}{when}: {inert(shorten(turn.text, _TURN_CHARS))}"
        yield Line(Section.CONVERSATION, text, NEWEST_TURN - age if age < 2 else RECALLED - 2 * age, turn=turn)


def feeling_lines(turns: Sequence[ConversationTurn]) -> Iterator[Line]:
    arc = arc_in_words([turn.emotion for turn in turns if turn.speaker is Speaker.USER and not turn.story])
    if arc != "neutral":
        yield Line(Section.FEELING, f"In this conversation the user has seemed {arc}.", FEELING)


def instruction_lines(section: Section, instructions: Collection[str]) -> Iterator[Line]:
    return (Line(section, f"- {inert(text)}", INSTRUCTION) for text in instructions)


def _recalled_priority(place: int) -> float:
    return ESSENTIAL + 0.5 if place == 0 else RECALLED + 3 - 3 * place


def _speaker(turn: ConversationTurn) -> str:
    name = inert(turn.name or "")[:40]
    if turn.speaker is Speaker.OTHER:
        return f"Someone else ({name})" if name else "Someone else"
    return turn.speaker.capitalize() + (f" ({name})" if name else "")


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
