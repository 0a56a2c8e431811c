"""Take a forgotten fact out of other text: the sentences that retell it, and the rare words that give it away."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from zifamem.embedding.encoder import IsCommon
from zifamem.facts.comparison import key_terms
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord
from zifamem.text.dates import TIME_WORD
from zifamem.text.segments import Span, sentence_spans
from zifamem.text.terms import TERM, fold, term_set, terms
from zifamem.text.traits import SECOND_PERSON

GAP = "[forgotten]"
_NAMING = re.compile(r"\b(?:called|named|name is) ((?:[A-Z][\w-]+ ?){1,3}|[\w-]+$)")
_STRUCTURE = frozenset({"type", "block_type", "id", "tool_call_id", "role", "status", "mime_type"})


@dataclass(frozen=True, slots=True)
class _Fact:
    keys: frozenset[str]  # what sets it apart: "moth"
    wording: frozenset[str]  # all its terms: "scare", "moth"


class Redactor:
    def __init__(
        self,
        forgotten: Sequence[MemoryRecord],
        surviving: Iterable[MemoryRecord],
        is_common: IsCommon,
        quotes: Collection[str] = (),
    ) -> None:
        self._kept = frozenset[str]().union(*(term_set(memory.words) for memory in surviving))
        # If the fact is what something is called, a rare name must go even from other facts that use it.
        self.names = frozenset[str]().union(*(_given_name(memory, is_common) for memory in forgotten))
        self._kept -= self.names
        self._facts = [_Fact(key_terms(memory), term_set(_claim(memory)) | key_terms(memory)) for memory in forgotten]
        self._rare = frozenset(stem for memory in forgotten for stem in _rare_terms(memory, is_common)) - self._kept

        self._rare |= self.names
        self._terms = frozenset[str]().union(*(fact.keys for fact in self._facts)) | self._rare
        self._roots = _roots(self._terms)
        said = {
            *quotes,
            *(item.quote for memory in forgotten for item in memory.evidence),
            *(memory.words for memory in forgotten),
        }
        # A word or two ("yes", "Lyon") is no fingerprint. Those are found by their terms, or not at all.
        exact = sorted((quote for quote in said if len(quote.split()) > 2), key=len, reverse=True)
        self._quotes = re.compile("|".join(map(re.escape, exact)) or "(?!)", re.IGNORECASE)

    def spans(self, text: str, *, close_by: bool = False) -> list[Span]:
        """What must go from the text.

        `close_by` is for the turn that said it and the replies, where any mention counts.
        """
        spans = [match.span() for match in self._quotes.finditer(text)]
        if self._roots.isdisjoint(_roots(terms(text))):
            return spans
        for start, end in sentence_spans(text):
            stems = term_set(text[start:end])
            to_user = SECOND_PERSON.search(text[start:end].lower()) is not None
            if any(self._retells(fact, stems, close_by, to_user) for fact in self._facts):
                spans.append((start, end))
        return spans + self.telling_words(text)

    def telling_words(self, text: str) -> list[Span]:
        return [word.span() for word in TERM.finditer(text) if term_set(word[0]) & self._rare] if self._rare else []

    def text(self, text: str, *, close_by: bool = False) -> str:
        return cut(text, self.spans(text, close_by=close_by))[0]

    def memory(self, memory: MemoryRecord) -> MemoryRecord:
        """A surviving memory, without a forgotten name, and with its metadata redacted."""

        def unnamed(text: str) -> str:
            return cut(text, [word.span() for word in TERM.finditer(text) if term_set(word[0]) & self.names])[0]

        memory = replace(memory, metadata=self.data(memory.metadata)) if memory.metadata else memory
        if not self.names & term_set(
            " ".join([memory.text, memory.slot, *(entity.name for entity in memory.entities)])
        ):
            return memory
        entities = tuple(
            replace(entity, name="") if term_set(entity.name) & self.names else entity for entity in memory.entities
        )
        return replace(
            memory, text=unnamed(memory.text), value=unnamed(memory.value), slot=unnamed(memory.slot), entities=entities
        )

    def data(self, value: Any, *, close_by: bool = False, known: dict[str, str] | None = None) -> Any:
        """JSON data with every string redacted and its shape kept. `known` gives some strings' results outright."""
        if isinstance(value, dict):
            return {
                (self.text(key) if term_set(key) & self._rare else key): item
                if key in _STRUCTURE and isinstance(item, str) and not term_set(item) & self._rare
                else self.data(item, close_by=close_by, known=known)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.data(item, close_by=close_by, known=known) for item in value]
        if not isinstance(value, str):
            return value
        if known and value in known:
            return known[value]
        if value[:1] in ("{", "["):  # tool arguments are JSON in a string, and must stay valid
            try:
                inner = json.loads(value)
            except (ValueError, RecursionError):
                return self.text(value, close_by=close_by)
            redacted = self.data(inner, close_by=close_by, known=known)
            return value if redacted == inner else json.dumps(redacted, ensure_ascii=False)
        return self.text(value, close_by=close_by)

    def _retells(self, fact: _Fact, stems: frozenset[str], close_by: bool, to_user: bool) -> bool:
        if close_by and _roots(stems) & _roots(fact.keys - self._kept):
            return True
        if len(fact.wording) > 1 and len(stems & fact.wording) >= max(2, 0.7 * len(fact.wording)):
            return not stems & fact.wording <= self._kept or close_by
        return to_user and fact.keys <= stems and not fact.keys <= self._kept


def cut(text: str, remove: Sequence[Span], keep: Sequence[Span] = ()) -> tuple[str, list[Span]]:
    """The text with each removed stretch replaced by GAP, and where the kept spans now are."""
    if not remove:
        return text, list(keep)
    gone = bytearray(len(text))
    for spans, flag in ((remove, b"\1"), (keep, b"\0")):
        for start, end in spans:
            gone[start:end] = flag * len(gone[start:end])
    pieces, shifts, done = [], [], 0
    for run in re.finditer(b"\1+", gone):
        removed = text[run.start() : run.end()]
        if any(map(str.isalnum, removed.replace(GAP, ""))):
            gap = " " * removed[0].isspace() + GAP + " " * removed[-1].isspace()
            pieces += [text[done : run.start()], gap]
            shifts.append((run.end(), len(gap) - len(removed)))
            done = run.end()
    moved = [sum(change for at, change in shifts if at <= start) for start, _ in keep]
    return "".join([*pieces, text[done:]]), [
        (start + by, end + by) for (start, end), by in zip(keep, moved, strict=True)
    ]


def wiped(value: Any) -> Any:
    """JSON data with its shape and ids, and none of its words."""
    if isinstance(value, dict):
        return {key: item if key in _STRUCTURE else wiped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [wiped(item) for item in value]
    return GAP if isinstance(value, str) and value else value


def is_blank(text: str) -> bool:
    return not any(map(str.isalnum, text.replace(GAP, "")))


def _roots(stems: Iterable[str]) -> set[str]:
    """Close enough to join "pregnant" and "pregnancy", which the stemmer keeps apart."""
    return {stem[:6] for stem in stems}


def _given_name(memory: MemoryRecord, is_common: IsCommon) -> frozenset[str]:
    """A common one, like Peanut or June, may well mean something else in another fact."""
    named = _NAMING.search(memory.words)
    return term_set(" ".join(word for word in named[1].split() if not is_common(word))) if named else frozenset()


def _claim(memory: MemoryRecord) -> str:
    return memory.evidence[0].quote if memory.evidence else memory.text


def _rare_terms(memory: MemoryRecord, is_common: IsCommon) -> Iterable[str]:
    """Names, uncommon words and health terms identify a fact wherever they stand."""
    keys, sensitive = key_terms(memory), memory.category is MemoryCategory.HEALTH and memory.value
    for match in TERM.finditer(memory.words):
        word = match[0]
        proper = word[0].isupper() and match.start() > 0 and not TIME_WORD.match(word.lower())
        if (
            len(word) > 2
            and not word.isdigit()
            and (proper or not is_common(word) or (sensitive and term_set(word) <= keys))
        ):
            yield from (stem for stem in terms(fold(word)) if stem in keys or proper)
