"""Whether a message really asks us to forget. Words that only sound so far outnumber those that do."""

from collections.abc import Sequence

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.choosing import Choice
from zifamem.extraction.passage import Passage
from zifamem.extraction.phrasing import log_odds
from zifamem.extraction.tagger import Tagged
from zifamem.extraction.worth import verdict_on
from zifamem.records.kinds import BOUNDARIES, Request
from zifamem.records.turns import Speaker
from zifamem.text.segments import sentences_around, without
from zifamem.text.terms import terms

# What the tagger's and the phrasing's log-odds count for beside the judge's, and what all three must add up to.
_TAGGER, _PHRASING, _ENOUGH = 0.7, 0.5, 1.5
_BEST_VERDICT = 5.0  # the judge is not asked if even this would not be enough


def with_sincere_requests(choices: Sequence[Choice], passage: Passage, encoder: Encoder) -> list[Choice]:
    """The tagger, the phrasing and the judge of whole texts decide together."""
    others = [choice for choice in choices if choice.kind != Request.FORGET]
    requests = [choice for choice in choices if choice.kind == Request.FORGET] or _overlooked(passage, others)
    odds = [_first_impression(request, passage) for request in requests]
    if not requests or max(odds) + _BEST_VERDICT < _ENOUGH:
        return others
    judged = log_odds(verdict_on(passage.text, Request.FORGET, encoder).good)
    meant = [request for request, own in zip(requests, odds, strict=True) if own + judged >= _ENOUGH]
    # In "I regret telling you about Vegas. Delete it", the second only repeats the first.
    meant = [request for request in meant if request.tagged.values] or meant[-1:]
    apart = [choice for choice in others if not any(_overlap(choice, request) for request in meant)]
    return sorted([*apart, *meant], key=lambda choice: choice.tagged.span)


def _overlooked(passage: Passage, others: Sequence[Choice]) -> list[Choice]:
    """The sentence that is most like a request, where the tagger saw none. A boundary in it keeps its own words."""
    if passage.speaker is not Speaker.USER:
        return []
    boundaries, requests = [choice.tagged.span for choice in others if choice.kind in BOUNDARIES], []
    for sentence, words in passage.sentences():
        rest = [span for span in without(sentence, boundaries) if terms(passage.text[slice(*span)])] or [sentence]
        chance = float(passage.tagging.forgetting[words].max())
        requests.append(Choice(Tagged(words, rest[-1], {Request.FORGET: chance}, [], [], []), Request.FORGET, chance))
    return sorted(requests, key=lambda request: _first_impression(request, passage))[-1:]


def _first_impression(request: Choice, passage: Passage) -> float:
    phrasing = passage.phrasing(Request.FORGET, sentences_around(passage.text, *request.tagged.span))
    return _TAGGER * log_odds(request.confidence) + _PHRASING * phrasing


def _overlap(one: Choice, other: Choice) -> bool:
    return one.tagged.span[0] < other.tagged.span[1] and other.tagged.span[0] < one.tagged.span[1]
