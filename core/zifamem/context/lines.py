"""Word the parts of the context that are not quotes in the timeline, and say how much each part matters."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime, timedelta

from zifamem.affect.arc import arc_in_words
from zifamem.context.prompt import Line, Reason, Section
from zifamem.context.quoting import speaker_of
from zifamem.context.timeline import Excerpt, day_in_words
from zifamem.facts.feedback import SUPPORT_STYLES
from zifamem.records.kinds import BOUNDARIES, Kind, Role, kinds_with
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.turns import ConversationTurn, Speaker
from zifamem.text.prompt_safety import inert
from zifamem.text.secrets import shortened_masks
from zifamem.text.segments import shorten

_TURN_CHARS = 480
_NOTICEABLE_MOOD = 0.3
_ESSENTIAL = kinds_with(Role.ESSENTIAL)

# The order in which things are kept under a tight budget. Each is the foot of a band, ten wide at most.
BOUNDARY, INSTRUCTION, NEWEST_TURN, RISK, ESSENTIAL = 100, 90, 80, 75, 70
BEARS, LAST_TIME, THREAD, FEELING, LIFE = 60, 50, 48, 45, 20


def standing_line(memory: MemoryRecord, said: date) -> Line:
    """What holds whatever the message."""
    if memory.kind in BOUNDARIES:
        section, priority = Section.BOUNDARIES, BOUNDARY + memory.said_at.timestamp() / 1e10
    else:
        section = Section.PERSONA if memory.owner is Speaker.AGENT else Section.PROFILE
        essential = memory.kind in _ESSENTIAL or memory.pinned
        priority = (ESSENTIAL if essential else ESSENTIAL - 1) + memory.importance
    text = inert(shorten(memory.attributed, _TURN_CHARS))
    who = memory.value.partition(", ")[0] if memory.kind in BOUNDARIES and memory.is_quote else ""
    if who.casefold() not in memory.text.casefold():
        text += f" (about {inert(who)})"
    if memory.kind == Kind.FORNOW:
        text = f"For this conversation only. {text}"
    elif memory.kind == Kind.SUPPORT and memory.is_quote and memory.value in SUPPORT_STYLES:
        style = SUPPORT_STYLES[memory.value]
        # Asked for once, it may have been only for that night.
        text = f"{style if memory.mentions > 1 else style.replace('wants', 'once wanted')}. {text}"
    elif memory.is_quote and section is not Section.BOUNDARIES:
        # A quote may say "tomorrow", or conflict with another, so it needs its day.
        text = f"{day_in_words(said)}: {text.removeprefix('User said: ')}"
    return Line(section, priority, f"- {text}", tells=_own_words(memory), memory=memory)


def conversation_lines(turns: Sequence[ConversationTurn]) -> Iterator[Line]:
    for place, turn in enumerate(turns):
        age = len(turns) - 1 - place
        text = f"{speaker_of(turn)}: {inert(shorten(turn.text, _TURN_CHARS))}"
        yield Line(Section.CONVERSATION, NEWEST_TURN - age if age < 2 else BEARS + 8 - age, text, turn=turn)


def feeling_lines(turns: Sequence[ConversationTurn], mood: float) -> Iterator[Line]:
    arc = arc_in_words([turn.emotion for turn in turns if turn.speaker is Speaker.USER and not turn.story])
    if arc != "neutral":
        yield Line(Section.FEELING, FEELING, f"In this conversation the user has seemed {arc}.")
    if abs(mood) >= _NOTICEABLE_MOOD:
        mood_word = "good" if mood > 0 else "low"
        yield Line(Section.FEELING, FEELING - 1, f"Over the last few days their mood has been {mood_word}.")


def absence_line(now: datetime, away: timedelta) -> Line:
    hour = f"{day_in_words(now)}, {now:%H}:00"  # to the hour, so that it seldom changes
    return Line(Section.ARRIVAL, ESSENTIAL - 2, f"- It is {hour}. The last conversation was {_length(away)} ago.")


def note_line(note: str) -> Line:
    return Line(
        Section.ARRIVAL,
        BEARS + 5,
        f'- The agent\'s note to itself: "{inert(shorten(note, _TURN_CHARS))}"',
        reason=Reason.NOTE,
    )


def risk_line(said: Sequence[Excerpt]) -> Line:
    words = inert(shortened_masks(" … ".join(excerpt.words for excerpt in said)))
    text = (
        f'- On {day_in_words(said[0].source.at, year=False)} the user said: "{words}" '
        "That may have been about self-harm or suicide. Be gentle, and leave room for it, without quoting it back."
    )
    return Line(
        Section.ARRIVAL,
        RISK,
        text,
        tells=[(excerpt.source.number, excerpt.start, excerpt.end) for excerpt in said],
        reason=Reason.RISK,
    )


def thread_line(thread: MemoryRecord, said: date, today: date) -> Line:
    ahead = (thread.event_date - today).days if thread.event_date else None
    if thread.kind == Kind.CONFLICT:
        state = "Not yet repaired"
    elif ahead is None:
        state = "May still be open"
    elif ahead < 0:
        state = f"This was {'yesterday' if ahead == -1 else f'{-ahead} days ago'}"
    else:
        state = f"This is {('today', 'tomorrow')[ahead] if ahead < 2 else f'in {ahead} days'}"
    text = f"- {state} (said on {day_in_words(said, year=False)}): {inert(shorten(thread.attributed, _TURN_CHARS))}"
    return Line(Section.ARRIVAL, THREAD + thread.importance, text, tells=_own_words(thread), memory=thread)


def reflection_line(memory: MemoryRecord) -> Line:
    return Line(Section.ARRIVAL, LIFE + 5, f"- Noticed meanwhile: {inert(memory.text)}", memory=memory)


def instruction_lines(section: Section, instructions: Collection[str]) -> Iterator[Line]:
    return (Line(section, INSTRUCTION, f"- {inert(text)}") for text in instructions)


def _own_words(memory: MemoryRecord) -> list[tuple[int, int, int]]:
    return [(item.turn, item.start, item.end) for item in memory.evidence if memory.origin is Origin.LOCAL]


def _length(time: timedelta) -> str:
    units = (("year", 365 * 1440), ("month", 30 * 1440), ("week", 7 * 1440), ("day", 1440), ("hour", 60), ("minute", 1))
    minutes = max(1, time // timedelta(minutes=1))
    unit, size = next((unit, size) for unit, size in units if minutes >= size * (2 if size > 1440 else 1))
    return f"{round(minutes / size)} {unit}{'s' * (round(minutes / size) > 1)}"
