"""Which feeling recall should favour, by the `mood` setting."""

from datetime import datetime
from typing import Literal

from zifamem.affect.current import current_affect
from zifamem.affect.emotion_head import read_emotion
from zifamem.embedding.encoder import Encoder
from zifamem.recall.cues import cues_of
from zifamem.recall.query import Leaning
from zifamem.storage.ledger import Ledger
from zifamem.storage.working_set import WorkingSet

MoodSetting = Literal["supportive", "congruent", "off"]

# Reading a query's emotion is a tenth of recall's time, so the default does it only when there is a hint of distress.
_MAY_BE_LOW = -2.5  # log-odds


def leaning_for(
    setting: MoodSetting, encoder: Encoder, ledger: Ledger, working_set: WorkingSet, text: str, at: datetime
) -> Leaning:
    """Supportive recall offers a low user better memories. Congruent recall matches how they feel."""
    if setting == "off" or not text.strip() or (setting == "supportive" and cues_of(text).low < _MAY_BE_LOW):
        return Leaning()
    emotion = read_emotion([text], encoder)
    if setting == "supportive":
        return Leaning(max(0.0, -emotion.valence - 0.2))
    state = current_affect(ledger, working_set, at)
    core = ((emotion.valence + state.valence) / 2, (emotion.arousal + (state.arousal or emotion.arousal)) / 2)
    return Leaning(emotion.valence + state.mood, core, state.momentum)
