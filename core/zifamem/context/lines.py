"""Word each part of the context, and say how much it matters."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta, tzinfo

from zifamem.affect.arc import arc_in_words
from zifamem.context.prompt import Line, Section
from zifamem.facts.feedback import SUPPORT_STYLES
from zifamem.records.kinds import BOUNDARIES, Kind, Role, kinds_with
from zifamem.records.memories import MemoryRecord, Recollection
from zifamem.records.turns import ConversationTurn, SessionSummary, Speaker
from zifamem.text.prompt_safety import inert
from zifamem.text.segments import shorten

_TURN_CHARS = 480
_NOTICEABLE_MOOD = 0.3
_ESSENTIAL = kinds_with(Role.ESSENTIAL)

# The order in which things are kept under a tight budget.
BOUNDARY, INSTRUCTION, NEWEST_TURN, ESSENTIAL = 100, 90, 80, 70
ARRIVAL, RECALLED, FEELING, SUMMARY, BACKGROUND = 61, 60, 50, 45, 30


def standing_lines(
    memories: Sequence[MemoryRecord], recalled: dict[int, tuple[int, Recollection]], zone: tzinfo
) -> Iterator[Line]:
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
        # A quote may say "tomorrow", or conflict with another, so it needs its day.
        day = f"{_day(memory.said_at.astimezone(zone).date())}: " * (
            memory.is_quote and section is not Section.BOUNDARIES
        )
        yield Line(section, f"- {day}{_memory_text(memory, zone)}", priority, memory, recalled=found)


def recalled_line(found: Recollection, place: int, zone: tzinfo, *, already_seen: bool) -> Line:
    text = inert(shorten(found.text, _TURN_CHARS))
    if found.turn:
        text = f'{_speaker(found.turn)} said: "{text}"'
    if memory := found.memory:
        marks = found.text.removesuffix(memory.attributed).removesuffix(memory.text)
        text = marks + _memory_text(memory, zone)
        if found.past and memory.valid_until and memory.valid_until > found.said_at:
            text += f" (until {_day(memory.valid_until.astimezone(zone).date())})"
    text = "" if already_seen else f"- {_day(found.said_at.astimezone(zone).date())}: {text}"
    return Line(Section.MEMORIES, text, _recalled_priority(place), found.memory, recalled=found)


def summary_lines(summaries: Sequence[SessionSummary], zone: tzinfo) -> Iterator[Line]:
    for age, summary in reversed(list(enumerate(summaries))):
        text = (
            summary.summary
            and f"- {_day(summary.created_at.astimezone(zone).date())}: {inert(shorten(summary.summary, _TURN_CHARS))}"
        )
        yield Line(Section.SUMMARIES, text, SUMMARY - 8 * age, summary=summary)


def conversation_lines(turns: Sequence[ConversationTurn]) -> Iterator[Line]:
    for place, turn in enumerate(turns):
        age = len(turns) - 1 - place
        text = f"{_speaker(turn)}: {inert(shorten(turn.text, _TURN_CHARS))}"
        yield Line(Section.CONVERSATION, text, NEWEST_TURN - age if age < 2 else RECALLED - 2 * age, turn=turn)


def feeling_lines(turns: Sequence[ConversationTurn], mood: float) -> Iterator[Line]:
    arc = arc_in_words([turn.emotion for turn in turns if turn.speaker is Speaker.USER and not turn.story])
    if arc != "neutral":
        yield Line(Section.FEELING, f"In this conversation the user has seemed {arc}.", FEELING)
    if abs(mood) >= _NOTICEABLE_MOOD:
        yield Line(
            Section.FEELING, f"Over the last few days their mood has been {'good' if mood > 0 else 'low'}.", FEELING - 8
        )


def absence_lines(away: timedelta, last: SessionSummary) -> Iterator[Line]:
    yield Line(Section.ARRIVAL, f"- The last conversation was {_length(away)} ago. {last.needs}".strip(), ARRIVAL)
    if last.note:
        yield Line(
            Section.ARRIVAL, f'- The agent\'s note to itself: "{inert(shorten(last.note, _TURN_CHARS))}"', ARRIVAL + 1
        )


def thread_line(thread: MemoryRecord, today: date) -> Line:
    ahead = (thread.event_date - today).days if thread.event_date else None
    if thread.kind == Kind.CONFLICT:
        state = "Not yet repaired"
    elif ahead is None:
        state = "Still open"
    elif ahead < 0:
        state = f"This was {'yesterday' if ahead == -1 else f'{-ahead} days ago'}, and there is no word on how it went"
    else:
        state = f"This is {('today', 'tomorrow')[ahead] if ahead < 2 else f'in {ahead} days'}"
    said = f"said on {_day(thread.said_at.date())}"
    return Line(
        Section.ARRIVAL,
        f"- {state} ({said}): {inert(shorten(thread.attributed, _TURN_CHARS))}",
        ARRIVAL + thread.importance,
        thread,
    )


def reflection_line(memory: MemoryRecord) -> Line:
    return Line(Section.ARRIVAL, f"- Noticed meanwhile: {inert(memory.text)}", BACKGROUND + 5, memory)


def _memory_text(memory: MemoryRecord, zone: tzinfo) -> str:
    text = inert(shorten(memory.attributed, _TURN_CHARS))
    if memory.kind == Kind.FORNOW:
        return f"For this conversation only. {text}"
    if memory.kind == Kind.SUPPORT and memory.is_quote and memory.value in SUPPORT_STYLES:
        return f"{SUPPORT_STYLES[memory.value]}. {text}"
    if memory.is_quote and memory.event_date and memory.event_date != memory.said_at.astimezone(zone).date():
        return f"{text} (meaning {_day(memory.event_date)})"
    return text


def _length(time: timedelta) -> str:
    units = (("year", 365 * 1440), ("month", 30 * 1440), ("week", 7 * 1440), ("day", 1440), ("hour", 60), ("minute", 1))
    minutes = max(1, time // timedelta(minutes=1))
    unit, size = next((unit, size) for unit, size in units if minutes >= size * (2 if size > 1440 else 1))
    return f"{round(minutes / size)} {unit}{'s' * (round(minutes / size) > 1)}"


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
