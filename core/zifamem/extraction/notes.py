"""Work out the kind and value of a memory that the app supplies, so that it joins the profile and can be replaced."""

import re
from dataclasses import replace
from datetime import datetime

from zifamem.embedding.encoder import Encoder
from zifamem.extraction.local import HeuristicMemoryExtractor
from zifamem.extraction.protocol import Utterance
from zifamem.extraction.values import clean_value
from zifamem.records.kinds import DEFAULT_KIND, ENDINGS, KINDS, Kind, MemoryCategory
from zifamem.records.memories import Claim, MemoryRecord
from zifamem.records.turns import Speaker
from zifamem.text.grammar import first_person


def read_note(
    text: str, category: MemoryCategory | None, at: datetime, encoder: Encoder, like: MemoryRecord | None = None
) -> Claim:
    """One claim that keeps the app's own wording. `like` is the memory that it corrects, if any."""
    if like and like.value and (value := _swapped_value(like, text)):
        whole = text if text != value else like.text.replace(like.value, value)
        return Claim(like.kind, whole, 0, 0, clean_value(like.kind, value), event_date=like.event_date)
    found = HeuristicMemoryExtractor().extract(Utterance(first_person(text), Speaker.USER, at, encoder))
    fitting = [
        claim for claim in found if isinstance(claim.kind, Kind) and category in (None, KINDS[claim.kind].category)
    ]
    if len({claim.kind for claim in fitting}) != 1 or (category and fitting[0].kind in ENDINGS):
        return Claim(like.kind if like else DEFAULT_KIND[category or MemoryCategory.FACT], text, 0, 0)
    value = ", ".join(claim.value for claim in fitting if claim.value)
    return replace(fitting[0], text=text, start=0, end=0, value=value, confidence=1.0)


def _swapped_value(old: MemoryRecord, text: str) -> str:
    """The new value, if the correction changes only that, or is nothing but that."""
    before, found, after = old.text.partition(old.value)
    if found and (match := re.fullmatch(f"{re.escape(before)}(.{{1,60}}?){re.escape(after)}\\.?", text)):
        return match[1]
    return text if found and len(text.split()) == 1 else ""
