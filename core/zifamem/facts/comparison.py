"""How a later memory bears on an earlier one. Equal values settle it where they can, and the judge does otherwise.

When the judge is unsure, both stay.
"""

import re
from datetime import timedelta
from enum import Enum, auto

from zifamem.embedding.encoder import Encoder
from zifamem.facts.judge import judge
from zifamem.records.kinds import BOUNDARIES, ENDINGS, KINDS, Kind, MemoryType
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.records.quotes import is_reply
from zifamem.text.grammar import NEGATION
from zifamem.text.numbers import NUMBER
from zifamem.text.terms import term_set


class Bearing(Enum):
    NONE = auto()
    SAME = auto()
    REPLACES = auto()
    RETRACTS = auto()


# A person has one of each at a time.
ONE_AT_A_TIME = frozenset({Kind.NAME, Kind.PRONOUNS, Kind.AGE, Kind.CITY, Kind.STATUS, Kind.SUPPORT})
_TASTES = frozenset({Kind.LIKE, Kind.DISLIKE})
_BY_VALUE = ONE_AT_A_TIME | _TASTES | {Kind.JOB, Kind.HEALTH, Kind.DIET, Kind.AVOID, Kind.ENDED}
# What has happened can be taken back, but it never stops being so.
_HAPPENED = frozenset({Kind.EVENT, Kind.MILESTONE, Kind.LOSS, Kind.CONFLICT, Kind.REPAIR, Kind.EXJOB, Kind.EXCITY})
# The slots that a new memory of each kind may bear on, whether or not it shares a word with what is in them.
RIVAL_SLOTS: dict[Kind, tuple[str, ...]] = {
    **{kind: (kind,) for kind in ONE_AT_A_TIME},
    **dict.fromkeys((Kind.JOB, Kind.EXJOB), ("job", "workplace")),
    Kind.EXCITY: ("city",),
    Kind.DIET: ("diet",),
    Kind.ENDED: ("status", "diet"),
}
# How sure the judge must be that the earlier is untrue: when an ending names the very job, when the tagger points
# the same way, when it is the only witness, and when a mistake could do harm.
_NAMED, _SECONDED, _ALONE, _BEYOND_DOUBT, _NEVER = 0.15, 0.4, 0.82, 0.9, 2
_SAME_VALUE, _SAME_WORDS = 0.25, 0.75
_AT_A_PLACE = re.compile(r"\b(?:at|for|in) (?:an? |the )?$", re.IGNORECASE)
_NUMBER = re.compile(NUMBER)


def slot_of(memory: MemoryRecord) -> str:
    """The question about the user that the memory answers, if it is one of the profile's."""
    if memory.kind == Kind.JOB and memory.value and _AT_A_PLACE.search(memory.words.partition(memory.value)[0]):
        return "workplace"
    return memory.kind if memory.kind in ONE_AT_A_TIME | {Kind.JOB, Kind.DIET} else ""


def key_terms(memory: MemoryRecord) -> frozenset[str]:
    """The words that make this memory differ from others of its kind."""
    if memory.kind in _BY_VALUE and (valued := term_set(memory.value)):
        return valued
    own = term_set(memory.words)
    # A bare answer says nothing without its question.
    return own | term_set(memory.lead_in * (is_reply(memory.text) and len(own) < 2)) or frozenset(
        {memory.words.casefold()}
    )


def subject_terms(memory: MemoryRecord) -> frozenset[str]:
    """What the memory is about: its value and its people, or else all of its words."""
    people = " ".join(f"{entity.relation} {entity.name}" for entity in memory.entities if entity.relation != "place")
    return term_set(f"{memory.value} {people}") or key_terms(memory)


def closeness(first: MemoryRecord, second: MemoryRecord) -> float:
    """A quick guess at how likely one is to bear on the other. At 0, the judge need not be asked."""
    if not same_scope(first, second):
        return 0
    rivals = first.slot in RIVAL_SLOTS.get(second.kind, ()) or second.slot in RIVAL_SLOTS.get(first.kind, ())
    named = max(
        len(subject & term_set(other.text)) / len(subject)
        for subject, other in ((subject_terms(first), second), (subject_terms(second), first))
    )
    alike = first.kind == second.kind and len(term_set(first.words) & term_set(second.words)) > 1
    return 2 * rivals + 0.5 * alike + named * (named > 1 / 3 or first.kind == second.kind) + (first.text == second.text)


def bearing_of(old: MemoryRecord, new: MemoryRecord, encoder: Encoder) -> Bearing:
    """What `new`, said later, means for `old`."""
    if not same_scope(old, new):
        return Bearing.NONE
    valued = bool(old.value and new.value)
    same_value = valued and key_terms(old) == key_terms(new)
    if old.text.casefold().rstrip(".!") == new.text.casefold().rstrip(".!") and _could_repeat(old, new):
        return Bearing.SAME if same_value or not valued or old.kind not in _BY_VALUE else Bearing.NONE
    if old.kind == new.kind and old.kind in ONE_AT_A_TIME and valued and (same_value or new.is_sure):
        return Bearing.SAME if key_terms(new) <= key_terms(old) else Bearing.REPLACES
    if {old.kind, new.kind} == _TASTES and same_value and new.is_sure:
        return Bearing.REPLACES
    if same_value and old.kind == new.kind and term_set(new.text) <= term_set(old.text) and old.kind in _TASTES:
        return Bearing.SAME
    goes_on = bool(new.lead_in) and new.lead_in in old.text
    if goes_on and not (old.slot and old.slot == new.slot):
        return Bearing.NONE
    if old.kind == new.kind and old.text.startswith(new.text.rstrip(".!") + " "):
        return Bearing.NONE  # the very same words, cut short, can't make it untrue
    odds = judge(old.text, new.words if goes_on else new.text, encoder)
    if odds.same >= (_SAME_VALUE if same_value and old.kind == new.kind else _SAME_WORDS) and _could_repeat(old, new):
        return Bearing.SAME
    if odds.untrue < _proof_needed(old, new) or (old.turn is not None and old.turn == new.turn):
        return Bearing.NONE
    if odds.retracts > odds.replaces:
        return Bearing.RETRACTS
    return Bearing.NONE if old.kind in _HAPPENED else Bearing.REPLACES


def says_more(old: MemoryRecord, new: MemoryRecord, encoder: Encoder) -> bool:
    """Whether `new` says all that `old` does, and more."""
    if not (same_scope(old, new) and old.kind == new.kind and subject_terms(old) <= term_set(new.words)):
        return False
    if not _could_repeat(new, old):
        return False
    odds, rest = judge(new.text, old.text, encoder), new.text.removeprefix(old.text.rstrip(".!") + " ")
    goes_further = rest != new.text and not term_set(rest.partition(" ")[0])  # "before work", but not "wine"
    return odds.same >= _SAME_WORDS or (goes_further and judge(old.text, new.text, encoder).untrue < _SECONDED)


def is_repeat(memory: MemoryRecord, other: MemoryRecord) -> bool:
    """Whether they hold the same value, or one is the other's ending."""
    if not same_scope(memory, other) or key_terms(memory) != key_terms(other):
        return False
    alike = other.kind == memory.kind or (other.kind in ENDINGS) != (memory.kind in ENDINGS)
    return alike and _people(memory) == _people(other) and memory.event_date == other.event_date


def is_guarded(memory: MemoryRecord) -> bool:
    return memory.pinned or memory.kind in BOUNDARIES


def same_scope(old: MemoryRecord, new: MemoryRecord) -> bool:
    same_story = not old.story or old.source_session_id == new.source_session_id
    return old.owner is new.owner and old.story == new.story and same_story


def _proof_needed(old: MemoryRecord, new: MemoryRecord) -> float:
    listed = old.value.split(", ") if old.kind in _BY_VALUE else []
    if len(listed) > 1 and not all(term_set(item) & term_set(new.text) for item in listed):
        return _NEVER  # the rest of the list still holds
    if old.kind == new.kind == Kind.NAME and not new.is_sure:
        return _NEVER  # people seldom change their name, and often say "im starving"
    if new.kind in ENDINGS and old.kind == Kind.JOB and new.value and term_set(new.value) <= term_set(old.text):
        return _NAMED
    if old.slot in RIVAL_SLOTS.get(new.kind, ()) and new.kind != Kind.ENDED:
        return _SECONDED if new.is_sure or new.kind in ENDINGS else _ALONE
    named = bool(subject_terms(old) & term_set(new.text))
    if is_guarded(old):
        return _BEYOND_DOUBT if named and not old.pinned and new.kind in (Kind.RULE, Kind.ENDED) else _NEVER
    if old.kind == Kind.HEALTH:
        return _ALONE if named and new.kind == Kind.ENDED else _BEYOND_DOUBT
    if named and (new.kind in ENDINGS or (new.kind == Kind.LOSS and new.is_sure) or {old.kind, new.kind} == _TASTES):
        return _SECONDED
    if named and old.kind in _TASTES:
        return (_SECONDED + _ALONE) / 2
    is_weighty = old.slot or old.origin is Origin.APP
    return _BEYOND_DOUBT if is_weighty and new.kind not in ENDINGS else _ALONE


def _could_repeat(old: MemoryRecord, new: MemoryRecord) -> bool:
    """A denial, or another number, name, day or kind of thing, makes it another fact, however alike the words are."""
    if bool(NEGATION.search(old.words)) != bool(NEGATION.search(new.words)) and old.kind not in _TASTES:
        return False
    if _numbers(new) - _numbers(old) or (_names(new) - _names(old) and _names(old)):
        return False
    if old.category is not new.category and Origin.APP in (old.origin, new.origin):
        return False
    if old.kind != new.kind and {old.kind, new.kind} & (_BY_VALUE - {Kind.LIKE} | BOUNDARIES | {Kind.LOSS}):
        return False
    if new.kind not in _TASTES and term_set(old.words) < term_set(new.words):
        return False  # it adds something, so consolidation keeps these words instead
    if old.kind in (Kind.HEALTH, Kind.AVOID, Kind.JOB) and not key_terms(new) <= term_set(old.text):
        return False
    if KINDS[new.kind].type is MemoryType.SEMANTIC or new.kind in (Kind.RITUAL, Kind.VULNERABLE, Kind.LOSS):
        return old.valid_until == new.valid_until or old.replaced_by is not None
    return old.event_date == new.event_date if new.event_date else abs(new.said_at - old.said_at) < timedelta(30)


def _numbers(memory: MemoryRecord) -> set[str]:
    return {term for term in term_set(memory.words) if term.isdigit() or _NUMBER.fullmatch(term)}


def _names(memory: MemoryRecord) -> set[str]:
    return {entity.name.casefold() for entity in memory.entities if entity.name}


def _people(memory: MemoryRecord) -> frozenset[str]:
    return term_set(" ".join(entity.name or entity.relation for entity in memory.entities))
