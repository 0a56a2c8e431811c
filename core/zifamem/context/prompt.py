"""The context that a model sees: lines under headings, cut to a budget by dropping the least useful."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from zifamem.records.memories import MemoryRecord, Recollection, UserProfile
from zifamem.records.turns import ConversationTurn, SessionSummary
from zifamem.text.prompt_safety import estimate_tokens


class Section(StrEnum):
    """In prompt order: what changes least comes first, for providers' prompt caches."""

    BOUNDARIES = "[Boundaries]"
    RULES = "[Behavior rules]"
    PERSONA = "[About the agent]"
    PROFILE = "[User profile]"
    SUMMARIES = "[Recent session summaries]"
    ARRIVAL = "[Since last time]"
    DIRECTIVES = "[Active directives]"
    MEMORIES = "[Relationship memories]"
    FEELING = "[Emotional arc]"
    CONVERSATION = "[Current conversation]"


@dataclass(frozen=True, slots=True)
class Line:
    section: Section
    text: str = field(repr=False)  # already inert; empty for a memory that the chat window shows
    priority: float  # the higher, the later it is dropped
    memory: MemoryRecord | None = None
    turn: ConversationTurn | None = None
    summary: SessionSummary | None = None
    recalled: Recollection | None = None


@dataclass(frozen=True, slots=True)
class MemoryContext:
    """What to tell the model for one reply."""

    l4_profile: UserProfile
    lines: Sequence[Line] = ()

    @property
    def l1_turns(self) -> list[ConversationTurn]:
        return [line.turn for line in self.lines if line.turn]

    @property
    def l2_summaries(self) -> list[SessionSummary]:
        return [line.summary for line in self.lines if line.summary]

    @property
    def l3_memories(self) -> list[MemoryRecord]:
        """The memories recalled for the query, best first."""
        return [found.memory for found in self.recollections if found.memory]

    @property
    def recollections(self) -> list[Recollection]:
        return sorted((line.recalled for line in self.lines if line.recalled), key=lambda found: -found.score)

    @property
    def memory_ids(self) -> list[str]:
        """Pass these as `used` when recording the reply."""
        return [memory.memory_id for memory in self.l3_memories]

    def to_prompt(self) -> str:
        """Empty when there is nothing to say."""
        sections: dict[Section, list[str]] = {section: [] for section in Section}
        for line in self.lines:
            if line.text:
                sections[line.section].append(line.text)
        return "\n\n".join("\n".join([section, *texts]) for section, texts in sections.items() if texts)

    def within(self, max_tokens: int, count_tokens: Callable[[str], int] = estimate_tokens) -> "MemoryContext":
        """This context, less whichever whole lines must go for it to fit."""
        kept, opened, left = set(), set(), max_tokens
        closed: set[Section] = set()
        for at, line in sorted(enumerate(self.lines), key=lambda pair: -pair[1].priority):
            cost = line.text and count_tokens(line.text) + 1 + (line.section not in opened) * (
                count_tokens(line.section) + 1
            )
            if line.section not in closed and (cost or 0) <= left:
                kept.add(at)
                left -= cost or 0
                opened |= {line.section} if cost else set()
            elif line.section is Section.CONVERSATION:  # a conversation with a gap in it would mislead
                closed.add(line.section)
            elif line.section is Section.BOUNDARIES:  # nothing else may take the room that a boundary needed
                closed |= set(Section) - {Section.BOUNDARIES}
        return replace(self, lines=[line for at, line in enumerate(self.lines) if at in kept])
