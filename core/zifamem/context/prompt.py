"""The context that a model sees: lines under headings, cut to a budget by dropping the least useful."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from zifamem.context.timeline import Excerpt, day_in_words, laid_out, unsaid
from zifamem.records.memories import MemoryRecord, Recollection, UserProfile
from zifamem.records.turns import ConversationTurn, SessionSummary
from zifamem.text.prompt_safety import estimate_tokens
from zifamem.text.segments import Span


class Section(StrEnum):
    """In prompt order: what no message changes comes first, for providers' prompt caches, then the past in order."""

    BOUNDARIES = "[Boundaries]"
    RULES = "[Behavior rules]"
    PERSONA = "[About the agent]"
    PROFILE = "[User profile]"
    MEMORIES = "[Relationship memories]"
    SUMMARIES = "[Recent session summaries]"
    ARRIVAL = "[Since last time]"
    DIRECTIVES = "[Active directives]"
    FEELING = "[Emotional arc]"
    CONVERSATION = "[Current conversation]"


class Reason(StrEnum):
    """Why a line is in the context, where its section and its memory don't say."""

    PERSON = "person"
    RELATED = "related"
    LAST_TIME = "last time"
    LIFE = "life"
    DEATH = "death"
    RISK = "risk"
    NOTE = "note"


ONLY_IF_NEEDED = 0  # the priority of a line that is shown only for the sake of another
_STABLE = (Section.BOUNDARIES, Section.RULES, Section.PERSONA, Section.PROFILE)
_CHANGING = tuple(section for section in Section if section not in _STABLE)
_SHORTEST_LINE = 4  # in tokens


@dataclass(frozen=True, slots=True, eq=False)
class Line:
    """One thing to tell the model, which is kept or dropped whole: some `text`, or `excerpts` for the timeline."""

    section: Section
    priority: float  # the higher, the later it is dropped
    text: str = field(default="", repr=False)  # already inert
    excerpts: Sequence[Excerpt] = ()
    tells: Sequence[tuple[int, int, int]] = ()  # the turns and spans that `text` stands for, which need no quoting
    needs: Sequence["Line"] = ()  # it would mislead without these
    memory: MemoryRecord | None = None
    turn: ConversationTurn | None = None
    summary: SessionSummary | None = None
    recalled: Recollection | None = None
    reason: Reason | None = None
    about: str = field(default="", repr=False)  # the person, as they were named


@dataclass(frozen=True, slots=True)
class MemoryContext:
    """What to tell the model for one reply."""

    l4_profile: UserProfile
    lines: Sequence[Line] = ()
    last_conversation: int = field(default=0, repr=False)  # whose excerpts stand under the summaries' heading
    _sections: dict[Section, str] = field(default_factory=dict, init=False, repr=False, compare=False)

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
        return self._prompt(tuple(Section))

    def stable_prompt(self) -> str:
        """The start of `to_prompt`, which changes only when something lasting is learned. It suits a system message."""
        return self._prompt(_STABLE)

    def changing_prompt(self) -> str:
        """The rest of `to_prompt`. Put it after the chat so far, so that a provider's cache of that still hits."""
        return self._prompt(_CHANGING)

    def within(self, max_tokens: int, count_tokens: Callable[[str], int] = estimate_tokens) -> "MemoryContext":
        """This context, less whichever whole lines must go for it to fit."""
        kept = _Budget(max_tokens, count_tokens, self.last_conversation).fill(self.lines)
        while True:
            chosen = set(kept)
            context = replace(self, lines=[line for line in self.lines if line in chosen])
            # A counter may make more of the whole than of its parts.
            if not kept or count_tokens(context.to_prompt()) <= max_tokens:
                return context
            kept.pop()

    def _prompt(self, wanted: Collection[Section]) -> str:
        if not self._sections:
            self._sections.update(self._laid_out())
        return "\n\n".join(filter(None, map(self._sections.get, wanted)))

    def _laid_out(self) -> dict[Section, str]:
        texts: dict[Section, list[str]] = defaultdict(list)
        excerpts: dict[Section, list[Excerpt]] = defaultdict(list)
        told: dict[int, list[Span]] = defaultdict(list)
        for line in self.lines:
            if line.text:
                texts[line.section].append(line.text)
            for excerpt in line.excerpts:
                excerpts[_section_of(excerpt, self.last_conversation)].append(excerpt)
            for turn, start, end in line.tells:
                told[turn].append((start, end))
        rows = {section: [*laid_out(excerpts[section], told), *texts[section]] for section in {*texts, *excerpts}}
        return {section: "\n".join([section, *rows[section]]) for section in rows if rows[section]}


def _section_of(excerpt: Excerpt, last_conversation: int) -> Section:
    return Section.SUMMARIES if excerpt.source.conversation == last_conversation != 0 else Section.MEMORIES


class _Budget:
    """Lines share headings and overlap, so each costs only what it adds."""

    def __init__(self, tokens: int, count: Callable[[str], int], last_conversation: int) -> None:
        self._left, self._count, self._last_conversation = tokens, count, last_conversation
        self._kept: dict[Line, None] = {}
        self._labels: set[object] = set()
        self._said: dict[int, list[Span]] = defaultdict(list)

    def fill(self, lines: Sequence[Line]) -> list[Line]:
        """Those that fit, most useful first."""
        closed: set[Section] = set()
        for line in sorted(lines, key=lambda line: -line.priority):
            if line.section in closed or line in self._kept or line.priority == ONLY_IF_NEEDED or self._take(line):
                continue
            if line.section is Section.CONVERSATION:  # a conversation with a gap in it would mislead
                closed.add(line.section)
            elif line.section is Section.BOUNDARIES:  # nothing else may take the room that a boundary needed
                closed |= set(Section) - {Section.BOUNDARIES}
        return list(self._kept)

    def _take(self, wanted: Line) -> bool:
        if self._left < _SHORTEST_LINE and (wanted.text or wanted.excerpts):
            return False
        lines = [*(line for line in wanted.needs if line not in self._kept), wanted] if wanted.needs else [wanted]
        costs: dict[object, int] = {}
        for line in lines:
            self._add_costs(line, costs)
        if (cost := sum(costs.values()) + len(costs)) > self._left:
            return False
        self._left -= cost
        self._labels.update(costs)
        for line in lines:
            self._kept[line] = None
            for turn, start, end in line.tells:
                self._said[turn].append((start, end))
            for excerpt in line.excerpts:
                self._said[excerpt.source.number].append((excerpt.start, excerpt.end))
        return True

    def _add_costs(self, line: Line, costs: dict[object, int]) -> None:
        """Of the texts that it would add, each under a key that is the same wherever the text is shared."""
        count, labels = self._count, self._labels
        if line.text:
            costs[line] = count(line.text)
            if line.section not in labels:
                costs[line.section] = count(line.section + "\n")
        for excerpt in line.excerpts:
            source, section = excerpt.source, _section_of(excerpt, self._last_conversation)
            if said := self._said.get(source.number):
                if not (spans := unsaid(excerpt, said)):
                    continue
                words = " ".join(source.text[start:end] for start, end in spans)
                costs[source.number, *spans] = count(excerpt.mark + words + excerpt.note)
            else:
                costs[source.number, (excerpt.start, excerpt.end)] = count(excerpt.shown)
            if section not in labels:
                costs[section] = count(section + "\n")
            if (section, source.day) not in labels:
                costs[section, source.day] = count(day_in_words(source.day, year=section not in labels))
            if source.number not in labels:
                costs[source.number] = count(f"- {source.role}")
