"""Whether a message really asks us to forget. Words that only sound so far outnumber those that do."""

from collections.abc import Sequence

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.choosing import Choice
from zifamem.extraction.passage import Passage
from zifamem.extraction.phrasing import log_odds, phrasing_odds
from zifamem.extraction.worth import verdict_on
from zifamem.records.kinds import Request
from zifamem.text.segments import sentences_around

_PHRASING, _ENOUGH = 0.4, 4.6  # what the phrasing's log-odds count for, and what all three readers' must add up to


def without_idle_requests(choices: Sequence[Choice], passage: Passage, encoder: Encoder) -> list[Choice]:
    """The tagger, the phrasing and the judge of whole texts decide together."""
    requests = [choice for choice in choices if choice.kind == Request.FORGET]
    if not requests:
        return list(choices)

    def odds_of(request: Choice) -> float:
        sentence = passage.text[slice(*sentences_around(passage.text, *request.tagged.span))]
        return log_odds(request.confidence) + _PHRASING * phrasing_odds(Request.FORGET, sentence, passage.others_words)

    judged = log_odds(verdict_on(passage.text, Request.FORGET, encoder).good)
    meant = [request for request in requests if odds_of(request) + judged >= _ENOUGH]
    # In "I regret telling you about Vegas. Delete it", the second only repeats the first.
    naming = [request for request in meant if request.tagged.values]
    return [choice for choice in choices if choice.kind != Request.FORGET or choice in (naming or meant)]
