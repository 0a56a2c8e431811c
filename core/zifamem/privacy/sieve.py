"""Find the clauses of any text that give a forgotten fact away. Shared words only nominate one; the judge decides."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from zifamem.embedding.encoder import Encoder
from zifamem.facts.comparison import subject_terms
from zifamem.facts.judge import gives_away
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord
from zifamem.records.quotes import is_reply
from zifamem.text.segments import Span, clause_spans, sentence_spans
from zifamem.text.terms import TERM, term_set

# What a sentence needs: the judge's odds, and a cosine with the fact. The fewer words they share, the more of both.
_ALL_OF_THE_SUBJECT, _SOON_AFTER, _SEVERAL_WORDS, _LITTLE = (0.13, 0.33), (0.03, 0.2), (0.7, 0.48), (0.9, 0.58)
_NAMING = re.compile(r"\b(?:called|named|name is) ((?:[A-Z][\w-]+ ?){1,3}|[\w-]+$)")
_FACTS_A_SENTENCE = 3
_KNOWN = re.compile(r"\b(?:my|your|our|the) (?=(\w+))", re.IGNORECASE)
_BARE_WORDS = 3
_JUDGED_IF_STRICT = 120


@dataclass(frozen=True, slots=True, repr=False)
class Fact:
    text: str
    words: str  # as they were said
    subject: frozenset[str]  # the roots of what sets it apart, such as "moth"
    roots: frozenset[str]  # and of all its words
    names: frozenset[str] = frozenset()  # if it says what something is called, and nothing else is called that
    is_health: bool = False

    @classmethod
    def of_memory(cls, memory: MemoryRecord, encoder: Encoder) -> "Fact":
        named = _NAMING.search(memory.words)
        name = memory.value if memory.kind == Kind.NAME else named[1] if named else ""
        names = term_set(" ".join(word for word in name.split() if not encoder.is_common(word)))
        words = memory.evidence[0].quote if memory.evidence else memory.words
        # Who it is about doesn't set it apart from all else that is said of them.
        subject = subject_terms(memory) | term_set(memory.words * bool(memory.entities and not memory.value))
        # What the user said just before is a fact of its own, so restating that gives nothing away.
        stands_alone = not is_reply(memory.text) and len(term_set(memory.words)) > 1
        text = memory.words if stands_alone else memory.text
        return cls(text, words, roots_of(subject), roots_of(term_set(memory.words)), names, memory.kind == Kind.HEALTH)

    @classmethod
    def of_words(cls, words: str) -> "Fact":
        roots = roots_of(term_set(words))
        return cls(words, words, roots, roots)

    def is_presumed_by(self, words: str) -> bool:
        """A condition must not be left to the judge's doubt, where "the" or "my" takes it for granted."""
        return self.is_health and not self.subject.isdisjoint(roots_of(term_set(" ".join(_KNOWN.findall(words)))))

    def overlap(self, roots: frozenset[str]) -> float:
        return len(self.subject & roots) / max(1, len(self.subject)) + 0.2 * len(self.roots & roots)


class Sieve:
    """`answers` are the judge's so far, which may be shared.

    A `strict` one is for many facts at once, when chance matches abound and the judge's time must be rationed.
    """

    def __init__(
        self,
        facts: Sequence[Fact],
        encoder: Encoder,
        answers: dict[tuple[str, str], float],
        *,
        strict: bool = False,
    ) -> None:
        self.facts, self._encoder, self._answers, self._strict = facts, encoder, answers, strict
        self._allowance = _JUDGED_IF_STRICT if strict else math.inf
        self._by_root: dict[str, list[Fact]] = defaultdict(list)
        for fact in facts:
            for root in fact.subject | fact.roots:
                self._by_root[root].append(fact)
        self._names = frozenset[str]().union(*(fact.names for fact in facts))
        # A word or two ("yes", "Lyon") is no fingerprint.
        self._said = {_plain(fact.words) for fact in facts if len(fact.words.split()) >= _BARE_WORDS}

    def promise(self, text: str) -> float:
        """A quick guess at how likely the text is to hold a fact. At 0 it can't."""
        stems = term_set(text)
        roots = roots_of(stems)
        return 9 if stems & self._names else max((fact.overlap(roots) for fact in self._sharing(roots)), default=0)

    def spans(self, text: str, *, soon_after: bool = False, alike: Sequence[Fact] = ()) -> list[Span]:
        """What must go from the text. `alike` are facts that it is close to in meaning, whatever its words."""
        if not (alike or self.promise(text)):
            return []
        found = []
        for sentence in sentence_spans(text):
            clauses = clause_spans(text, sentence)
            whole = sentence[1] - sentence[0] <= 300
            if whole and not self.tells(text[slice(*sentence)], soon_after=soon_after, alike=alike):
                continue
            telling = [span for span in clauses if self.tells(text[slice(*span)], soon_after=soon_after, alike=alike)]
            found += [sentence] if len(telling) == len(clauses) or (whole and not telling) else telling
        return found

    def tells(self, words: str, *, soon_after: bool = False, alike: Sequence[Fact] = ()) -> bool:
        stems = term_set(words)
        if stems & self._names or _plain(words) in self._said:
            return True
        roots = roots_of(stems)
        likely = sorted(self._sharing(roots), key=lambda fact: -fact.overlap(roots))[:_FACTS_A_SENTENCE]
        for fact in (*likely, *alike):
            if self._strict:
                odds, cosine = _LITTLE
            elif fact.subject <= roots:
                if fact.is_presumed_by(words):
                    return True
                odds, cosine = _SOON_AFTER if soon_after else _ALL_OF_THE_SUBJECT
            else:
                odds, cosine = _SEVERAL_WORDS if len(fact.roots & roots) > 1 else _LITTLE
            if self._odds(fact, words, cosine) >= odds:
                return True
        return False

    def is_value(self, text: str) -> bool:
        """Whether a bare string, such as a tag or a tool's argument, is just what a fact is about."""
        roots = roots_of(term_set(text)) if len(TERM.findall(text[:80])) <= _BARE_WORDS else frozenset[str]()
        return any(roots <= fact.roots | fact.subject and roots & fact.subject for fact in self._sharing(roots))

    def _sharing(self, roots: frozenset[str]) -> Iterator[Fact]:
        for fact in dict.fromkeys(fact for root in sorted(roots) for fact in self._by_root.get(root, ())):
            if fact.subject <= roots if self._strict else fact.overlap(roots) >= 0.5:
                yield fact

    def _odds(self, fact: Fact, words: str, least_cosine: float) -> float:
        if (fact.text, words) not in self._answers:
            if self._allowance <= 0:
                return 0
            self._allowance -= 1
        if self._encoder.encode(fact.text).vector @ self._encoder.encode(words).vector < least_cosine:
            return 0
        if (fact.text, words) not in self._answers:
            self._answers[fact.text, words] = gives_away(fact.text, words, self._encoder)
        return self._answers[fact.text, words]


def roots_of(stems: Iterable[str]) -> frozenset[str]:
    """Close enough to join "pregnant" and "pregnancy", which the stemmer keeps apart."""
    return frozenset(stem[:6] for stem in stems)


def _plain(words: str) -> str:
    return words.casefold().strip(" .!")
