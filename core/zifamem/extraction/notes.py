"""Work out the kind and value of a memory that the app supplies, so that it joins the profile and can be replaced."""

from dataclasses import replace
from datetime import datetime

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.local import HeuristicMemoryExtractor
from zifamem.extraction.protocol import Utterance
from zifamem.records.kinds import DEFAULT_KIND, ENDINGS, KINDS, Kind, MemoryCategory
from zifamem.records.memories import Claim
from zifamem.records.turns import Speaker
from zifamem.text.grammar import first_person


def read_note(text: str, category: MemoryCategory | None, at: datetime, encoder: Encoder) -> Claim:
    """One claim that keeps the app's own wording."""
    found = HeuristicMemoryExtractor().extract(Utterance(first_person(text), Speaker.USER, at, encoder))
    fitting = [
        claim for claim in found if isinstance(claim.kind, Kind) and category in (None, KINDS[claim.kind].category)
    ]
    if len({claim.kind for claim in fitting}) != 1 or (category and fitting[0].kind in ENDINGS):
        return Claim(DEFAULT_KIND[category or MemoryCategory.FACT], text, 0, 0)
    value = ", ".join(claim.value for claim in fitting if claim.value)
    return replace(fitting[0], text=text, start=0, end=0, value=value, confidence=1.0)
