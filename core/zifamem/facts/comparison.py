"""Whether two memories say the same thing, or cannot both be true. When in doubt, both stay."""

import re
from datetime import timedelta

from zifamem.records.kinds import BOUNDARIES, ENDINGS, KINDS, Kind, MemoryType
from zifamem.records.memories import MemoryRecord, Origin
from zifamem.text.dates import TIME_WORD
from zifamem.text.grammar import NEGATION
from zifamem.text.numbers import NUMBER
from zifamem.text.terms import overlap, term_set
from zifamem.text.topics import MANY

IDENTITY_SLOTS = frozenset({"name", "age", "job", "workplace", "city", "status"})
_TASTES = frozenset({Kind.LIKE, Kind.DISLIKE})
_LASTING = frozenset(
    {Kind.FACT, Kind.HABIT, Kind.GOAL, Kind.PERSON, Kind.PET, Kind.NOTE, Kind.HEALTH, Kind.DIET, Kind.SELF}
)
_BY_VALUE = frozenset(
    {
        Kind.NAME,
        Kind.AGE,
        Kind.JOB,
        Kind.CITY,
        Kind.STATUS,
        Kind.LIKE,
        Kind.DISLIKE,
        Kind.HEALTH,
        Kind.DIET,
        Kind.AVOID,
        Kind.ENDED,
    }
)
_FILLER = term_set(
    "called named name taste thing things stuff whole eating drinking playing watching going doing got get getting "
    "allergy actually still always honestly also asked said good"
)


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{source})", re.IGNORECASE)


_MEAT_DIET = _pattern("vegan|vegetarian|veggie|pesc[ae]tarian|plant.based|carnivore|omnivore|flexitarian")
_WORKPLACE = _pattern(r"(?:work\w*|job|started|employed) (?:\w+ )?(?:at|for|in) (?:an? |the )?$")
_FAVOURITE = _pattern(r"fav(?:ou?rite|e)? (\w+)(?: \w+)?(?: is|:|['’]s)|is (?:my|their|user's) fav(?:ou?rite|e)? (\w+)")
_PREDICATES = {
    "home": _pattern(r"(?:lives?|living) in\b|moved to\b"),
    "work": _pattern(r"works? (?:as|at|for)\b|new job\b"),
    "age": _pattern(r"(?:is|turned) \d\d?(?: years old| now)?$"),
    "car": _pattern(r"drives an?\b"),
    "birthday": _pattern(r"birthday(?: is|['’]s)\b"),
}
_ADDITION = _pattern(r"also\b|too\b|another\b|other\b|second\b|one of\b")
_CHANGE = _pattern(r"now\b|new\b|started|these days|switch|became|promot")
FORMER = _pattern(r"used to\b|former|back (?:when|in|then)\b|when they were\b|as a (?:kid|child|teen)")
_QUIT_WORK = _pattern(r"(?:quit|left|lost) (?:\w+ )?(?:job|work|company|firm)\b")
_LIVING_IN = re.compile(r"\bliving in [A-Z]")
_BREAKUP = _pattern(r"broke up|broken up|split|divorc|dumped|separat|ended things")
_DEATH = _pattern(r"died\b|passed away|put (?:\w+ ){0,3}(?:down|to sleep)\b|funeral")
_RESCHEDULED = _pattern(r"moved|resched|pushed|postpon|changed|instead|now\b|actually|brought forward")
_AVERSION = _pattern(r"hat(?:e|ing)|dislik|stand\b|scared|afraid|fear|phobi")
_CONSUMING = _pattern(r"(?:eat|drink|buy|us|hav|cook)(?:e|es|s|ing)?\b")
_MEAT = _pattern(r"(?:meat|chicken|bacon|steak|fish)\b")
_NUMBER = re.compile(NUMBER)
_ASIDE = re.compile(r" \((?:week of )?(?:\d+ )?(?:[A-Z][a-z]+ )?\d{4}\)$")


def slot_of(memory: MemoryRecord) -> str:
    """The question that the memory answers, if it can have only one answer at a time."""
    kind, text = memory.kind, memory.text
    if kind == Kind.JOB and _WORKPLACE.search(text.partition(memory.value)[0] if memory.value else ""):
        return "workplace"
    if kind in IDENTITY_SLOTS or kind == Kind.SUPPORT:
        return str(kind)
    if kind == Kind.DIET and _MEAT_DIET.search(memory.value):
        return "diet"
    subject = (
        " ".join(sorted(term_set(memory.entities[0].name or memory.entities[0].relation))) if memory.entities else ""
    )
    if (
        kind in (Kind.LIKE, Kind.SELF, Kind.PERSON)
        and (match := _FAVOURITE.search(text))
        and not _ADDITION.search(text)
    ):
        return f"{subject}:favourite {' '.join(term_set(match[1] or match[2]))}"
    about_one = len(memory.entities) == 1 if kind == Kind.PERSON else kind == Kind.FACT and not memory.entities
    if about_one and not _ADDITION.search(text) and not NEGATION.search(text):
        found = next((name for name, pattern in _PREDICATES.items() if pattern.search(text)), None)
        # A bare "friend" may be a different one each time.
        if found and subject not in MANY and (subject or found != "home"):
            return f"{subject}:{found}"
    return ""


def key_terms(memory: MemoryRecord) -> frozenset[str]:
    """The words that make this memory differ from others of its kind."""
    everything = term_set(memory.value if memory.kind in _BY_VALUE and memory.value else _wording(memory))
    return everything - _FILLER or everything or frozenset({(memory.value or memory.text).casefold()})


def repeats(old: MemoryRecord, new: MemoryRecord) -> bool:
    """Whether `new` adds nothing to `old`."""
    if not _same_scope(old, new):
        return False
    if (
        old.text.casefold() == new.text.casefold()
        and old.event_date == new.event_date
        and (old.category is new.category or Origin.APP not in (old.origin, new.origin))
    ):
        return True
    before, after = key_terms(old), key_terms(new)
    if old.kind in _BY_VALUE or new.kind in _BY_VALUE:
        if old.kind != new.kind or (old.slot != new.slot and new.slot):
            return False
        if (
            old.kind in (Kind.HEALTH, Kind.DIET)
            and _is_negated(old) != _is_negated(new)
            and _is_allergy(old) != _is_allergy(new)
        ):
            return False
        return after == before or (new.kind in IDENTITY_SLOTS and after < before and not _CHANGE.search(new.text))
    if _is_negated(old) != _is_negated(new) or _numbers(new) - _numbers(old) or _names(new) - _names(old):
        return False
    if KINDS[new.kind].type is MemoryType.SEMANTIC:
        alike = old.kind == new.kind or {old.kind, new.kind} <= {Kind.FACT, Kind.HABIT, Kind.NOTE, Kind.GOAL}
        return alike and (after == before or (after < before and _subjects(new) == _subjects(old) and len(after) > 1))
    same_time = old.event_date == new.event_date if new.event_date else abs(new.said_at - old.said_at) < timedelta(30)
    lasting = new.kind in (Kind.RITUAL, Kind.VULNERABLE)
    return old.category is new.category and (same_time or lasting) and overlap(before, after) >= 0.75


def reveals(memory: MemoryRecord, other: MemoryRecord) -> bool:
    """Whether `other` gives `memory` away, so that it can't stay once that is forgotten."""
    if not _same_scope(memory, other) or _subjects(memory) != _subjects(other) or other.kind in BOUNDARIES:
        return False
    if memory.kind == Kind.HEALTH and memory.value and not _is_allergy(memory):
        return key_terms(memory) <= term_set(other.text)
    said = term_set(_wording(memory))
    return (
        len(said) > 1
        and said <= term_set(other.text)
        and memory.kind not in _TASTES
        and _is_negated(memory) == _is_negated(other)
    )


def contradicts(old: MemoryRecord, new: MemoryRecord) -> bool:
    """Whether `new`, said later, means that `old` is no longer true."""
    if not _same_scope(old, new) or repeats(old, new):
        return False
    if new.kind in ENDINGS:
        return (old.turn is None or old.turn != new.turn) and _ends(old, new)
    if old.slot and old.slot == new.slot:
        return True
    if {old.slot, new.slot} == {"job", "workplace"}:
        return old.turn != new.turn and bool(_CHANGE.search(new.text)) and "promot" not in new.text.lower()
    if (
        new.kind == Kind.CITY
        and old.kind in (Kind.LIKE, Kind.DISLIKE, Kind.FACT, Kind.HABIT)
        and _LIVING_IN.search(old.text)
    ):
        return not (key_terms(new) & term_set(old.text) or old.entities) and old.turn != new.turn
    if {old.kind, new.kind} == _TASTES:
        return key_terms(new) <= key_terms(old)
    if old.kind == Kind.ENDED:
        again = new.kind in {Kind.LIKE, Kind.HABIT, Kind.DIET, Kind.GOAL, Kind.HEALTH} and not _is_negated(new)
        return again and old.turn != new.turn and key_terms(old) == key_terms(new)
    if old.kind in (Kind.PERSON, Kind.PET) and _DEATH.search(new.text) and not _DEATH.search(old.text):
        return _is_about(old, new) and old.turn != new.turn
    if old.kind == new.kind == Kind.PLAN:
        return _is_rescheduled(old, new)
    if old.kind in _LASTING and new.kind in _LASTING and _without_numbers(old) == _without_numbers(new):
        recounted = (
            _numbers(old) and _numbers(new) and _numbers(old) != _numbers(new) and not _ADDITION.search(new.text)
        )
        return bool(recounted) or _is_negated(old) != _is_negated(new)
    return False


def paraphrases(old: MemoryRecord, new: MemoryRecord, similarity: float) -> bool:
    """Whether two memories that are close in meaning differ only in wording."""
    if (
        not _same_scope(old, new)
        or old.category is not new.category
        or (old.kind != new.kind and old.kind in _BY_VALUE)
    ):
        return False
    if (
        _is_negated(old) != _is_negated(new)
        or _numbers(old) != _numbers(new)
        or (_names(old) and _names(new) and _names(old) != _names(new))
    ):
        return False
    if old.type is MemoryType.EPISODIC and (
        old.event_date != new.event_date or (not old.event_date and new.said_at - old.said_at > timedelta(30))
    ):
        return False
    before, after = key_terms(old), key_terms(new)
    if old.kind in _BY_VALUE:  # "red wine" and "white wine" are close, and not the same
        return before == after
    return (similarity >= 0.8 and (before <= after or after <= before)) or (
        similarity >= 0.92 and overlap(before, after) >= 0.5
    )


def denies(old: MemoryRecord, new: MemoryRecord, similarity: float) -> bool:
    """Whether `new` is `old` negated, in other words."""
    lasting = (
        {old.kind, new.kind} <= _LASTING - {Kind.HEALTH, Kind.DIET}
        and _same_scope(old, new)
        and _names(old) == _names(new)
    )
    return (
        lasting
        and similarity >= 0.7
        and _is_negated(new) > _is_negated(old)
        and _without_numbers(new) <= _without_numbers(old)
    )


def may_replace(old: MemoryRecord, new: MemoryRecord) -> bool:
    """Whether an LLM's verdict that `new` makes `old` untrue is plausible enough to act on."""
    if (
        not _same_scope(old, new)
        or old.said_at > new.said_at
        or old.turn == new.turn
        or old.kind in BOUNDARIES
        or old.pinned
    ):
        return False
    shares_words = bool((term_set(old.text) & term_set(new.text)) - _FILLER - term_set("like love hate enjoy"))
    return shares_words or (
        old.category is new.category and not {old.kind, new.kind} <= _TASTES | {Kind.HEALTH} and not old.slot
    )


def _ends(old: MemoryRecord, new: MemoryRecord) -> bool:
    ended, held = key_terms(new), term_set(old.text)
    named = bool(new.value) and (ended <= held or key_terms(old) <= ended)
    if old.kind == Kind.JOB:
        return named or (
            (new.kind == Kind.EXJOB or bool(_QUIT_WORK.search(new.text)))
            and not FORMER.search(new.text)
            and " ago" not in new.text
        )
    if old.kind == Kind.CITY:
        return new.kind == Kind.EXCITY and (named or not (new.value or FORMER.search(new.text)))
    if old.kind == Kind.STATUS:
        return named or (new.kind == Kind.ENDED and bool(_BREAKUP.search(new.text)) and old.value.lower() != "single")
    if old.slot == "diet" and _MEAT.search(new.text) and "again" in new.text:
        return True
    if old.kind in (Kind.PERSON, Kind.PET):
        return bool(new.value) and bool(ended & _subjects(old)) and not _CONSUMING.search(new.text)
    if old.kind == Kind.DISLIKE:
        return named and bool(_AVERSION.search(new.text))
    # Giving up peanuts does not end an allergy to them, nor a diet without them.
    if old.kind in (Kind.HEALTH, Kind.DIET) and (_CONSUMING.search(new.text) or _is_allergy(old) > _is_allergy(new)):
        return False
    return (
        named
        and old.kind in _LASTING | {Kind.LIKE, Kind.PREFERENCE, Kind.PLAN}
        and not (_is_negated(old) and old.kind != Kind.HEALTH)
    )


def _is_rescheduled(old: MemoryRecord, new: MemoryRecord) -> bool:
    if not (old.event_date and new.event_date) or old.event_date < new.said_at.date() - timedelta(1):
        return False
    before, after = (
        term_set(_RESCHEDULED.sub("", TIME_WORD.sub("", _wording(plan).lower()))) - _FILLER for plan in (old, new)
    )
    return old.event_date != new.event_date and bool(_RESCHEDULED.search(new.text)) and overlap(before, after) >= 0.3


def _is_about(old: MemoryRecord, new: MemoryRecord) -> bool:
    if len(old.entities) != 1 or len(new.entities) != 1:
        return not new.entities and len(old.entities) == 1 and new.text.startswith(f"{old.entities[0].name} ")
    first, second = old.entities[0], new.entities[0]
    if first.name and second.name:
        return first.name.casefold() == second.name.casefold()
    relation = term_set(first.relation)
    return relation == term_set(second.relation) and bool(relation & {"mother", "father", "wife", "husband"})


def _same_scope(old: MemoryRecord, new: MemoryRecord) -> bool:
    same_story = not old.story or old.source_session_id == new.source_session_id
    return old.owner is new.owner and old.story == new.story and same_story


def _wording(memory: MemoryRecord) -> str:
    return _ASIDE.sub("", memory.text)


def _is_negated(memory: MemoryRecord) -> bool:
    return NEGATION.search(memory.text) is not None


def _is_allergy(memory: MemoryRecord) -> bool:
    return "allerg" in memory.text.lower()


def _numbers(memory: MemoryRecord) -> set[str]:
    return {term for term in term_set(_wording(memory)) if term.isdigit() or _NUMBER.fullmatch(term)}


def _without_numbers(memory: MemoryRecord) -> frozenset[str]:
    return term_set(_wording(memory)) - _FILLER - _numbers(memory) - {"anymor", "longer", "never"}


def _names(memory: MemoryRecord) -> set[str]:
    return {entity.name.casefold() for entity in memory.entities if entity.name}


def _subjects(memory: MemoryRecord) -> frozenset[str]:
    return term_set(" ".join(f"{entity.relation} {entity.name}" for entity in memory.entities))
