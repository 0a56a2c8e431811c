"""Cut a turn into the passages worth reading, and have the tagger read each with what came before it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.phrasing import AGENTS_CLAIM, phrasings_of
from zifamem.extraction.protocol import Utterance
from zifamem.extraction.tagger import Earlier, Tagging, tag
from zifamem.records.turns import LEAD_IN_TURNS, Speaker
from zifamem.text.segments import Span, passage_spans, sentence_spans
from zifamem.text.terms import IS_UNSPACED
from zifamem.text.traits import FIRST_PERSON

_AGENT_MAY_CLAIM = -2.5  # log-odds
_MAX_PASSAGES = 24
_ONLY_ENGLISH = frozenset(
    "i im my the and you with it its that for this our ive have of not but she shes hes they lol "  # noqa: SIM905
    "thats theres his ill cant wont didnt doesnt isnt love hate just really".split()
)


@dataclass(frozen=True, slots=True, repr=False)
class Passage:
    text: str
    offset: int  # where it starts in its turn
    speaker: Speaker
    earlier: list[tuple[Speaker, str]]  # nearest first
    tagging: Tagging
    _phrasings: dict[Span, dict[str, float]] = field(default_factory=dict)

    @property
    def corrects(self) -> bool:
        return bool(self.tagging.signs_of("correction").max() > 0.5)

    @property
    def others_words(self) -> str:
        """What the other speaker said just before, if anything."""
        return "".join(said for speaker, said in self.earlier[:1] if speaker is not self.speaker)

    def phrasing(self, group: str, words: Span) -> float:
        """The log-odds, by their phrasing alone, that these words make a claim of this group."""
        if words not in self._phrasings:
            self._phrasings[words] = phrasings_of(self.text[slice(*words)], self.others_words)
        return self._phrasings[words][group]

    def sentences(self) -> Iterator[tuple[Span, slice]]:
        """Each sentence, with which of the passage's words it holds."""
        words, first = self.tagging.words, 0
        for span in sentence_spans(self.text):
            last = first + sum(start < span[1] for start, _ in words[first:])
            if last > first:
                yield span, slice(first, last)
            first = last


def read_passages(utterance: Utterance, *, thorough: bool = False) -> Iterator[Passage]:
    """Those that could hold a claim or, if `thorough`, all."""
    text, speaker, spans = utterance.text, utterance.speaker, passage_spans(utterance.text)
    if len(spans) > _MAX_PASSAGES and not thorough:  # pasted: the user's own words are at the ends, if anywhere
        spans = [spans[0], spans[-1]]
    # An earlier turn's last passage was encoded when it was stored, so it is usually still in the encoder's cache.
    earlier = [(who, said[slice(*passage_spans(said)[-1])]) for who, said in utterance.earlier]
    for start, end in spans:
        words = text[start:end]
        if thorough or ((speaker is Speaker.USER or _agent_may_claim(words)) and not is_foreign(words, utterance)):
            yield read_passage(words, speaker, earlier, utterance.encoder, start)
        earlier = [(speaker, words), *earlier][:LEAD_IN_TURNS]


def _agent_may_claim(text: str) -> bool:
    """The agent only ever claims promises and facts about itself, so most replies need not be read."""
    sentences = (text[start:end] for start, end in sentence_spans(text))
    return any(
        phrasings_of(sentence)[AGENTS_CLAIM] > _AGENT_MAY_CLAIM
        for sentence in sentences
        if FIRST_PERSON.search(sentence.lower())
    )


def read_passage(
    text: str, speaker: Speaker, earlier: list[tuple[Speaker, str]], encoder: Encoder, offset: int = 0
) -> Passage:
    # A turn is read for its claims and then for its signs, which must not cost a second pass.
    encoded = encoder.encode(text)
    passage: Passage | None = encoded.readings.get("passage")
    if not passage or (passage.speaker, passage.earlier, passage.offset) != (speaker, earlier, offset):
        context = [Earlier(encoder.encode(said), who is speaker) for who, said in earlier]
        tagging = tag(text, encoded, context, by_agent=speaker is Speaker.AGENT)
        passage = encoded.readings["passage"] = Passage(text, offset, speaker, earlier, tagging)
    return passage


def is_foreign(text: str, utterance: Utterance) -> bool:
    if len(IS_UNSPACED.findall(text[:400])) > len(text[:400]) / 2:
        return True
    words = re.findall(r"[^\W\d_]+", text[:400].lower())
    if len(words) < 3 or not _ONLY_ENGLISH.isdisjoint(words):
        return False
    known = sum(utterance.encoder.is_common(word) for word in words if len(word) > 3)
    return known < 0.4 * sum(len(word) > 3 for word in words) and not (utterance.question and len(words) < 6)
