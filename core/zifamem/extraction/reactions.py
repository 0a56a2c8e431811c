"""How the user took the last reply, and what kind of support they want."""

import re
from collections.abc import Sequence

from zifamem.extraction.protocol import Utterance
from zifamem.extraction.wording import word_claim
from zifamem.records.kinds import Kind, Request
from zifamem.records.memories import Claim

SUPPORT_STYLES = {
    "listening": "When low, the user wants to be listened to, not advised",
    "advice": "When low, the user wants practical advice",
    "distraction": "When low, the user wants to be distracted or cheered up",
}
_LONGEST = 240
_ASKS_FOR = {
    "listening": re.compile(
        r"(?:n['’]?t|not|never) (?:\w+ )?(?:want|need|looking for|after|asking for) (?:\w+ )?(?:advice"
        r"|solutions?|fixing)"
        r"|just (?:want|wanna|need)(?: to)? (?:vent|be heard|(?:you to )?listen)|(?:please|you) just listen"
        r"|stop trying to fix"
    ),
    "advice": re.compile(
        r"just tell me what to do|i (?:want|need|prefer) (?:\w+ )?(?:practical|concrete|actual|real) (?:advice"
        r"|steps|help)"
    ),
    "distraction": re.compile(r"(?:just|please) (?:distract me|cheer me up)|i (?:just )?need a distraction"),
}
_HELPED = re.compile(
    r"\b(?:that|this|it) (?:really |actually |honestly )?(?:help(?:ed|s)\b|was (?:really |so |very )?helpful)"
    r"|\byou remember(?:ed)?\W*$|exactly what i needed"
)
_WRONG = re.compile(
    r"\bthat(?:['’]?s| is| was) (?:just |so |totally )?(?:not (?:quite |even )?(?:right|true|correct"
    r"|what i said)|wrong|incorrect)"
    r"|\bthat isn['’]?t (?:right|true)|\bi never (?:said|told you) that|\byou(?:['’]?ve| have)? got (?:that"
    r"|it) wrong|\byou(?:['’]?re| are) (?:wrong|mistaken)"
)
# A conflict stays open until it is repaired, so the plainest apologies must not depend on the tagger.
_APOLOGY = re.compile(r"\bsorry (?:that |for )?(?:i )?(?:snapp|yell|shout|lash)\w+(?: out)? at you|\bi forgive you")
_STYLE_OF_REPLY = {
    "advice": re.compile(r"\b(?:you could|you might|you should|try \w+ing|i(?:['’]d)? suggest|how about)\b"),
    "listening": re.compile(
        r"\b(?:i['’]m here|i['’]m listening|that sounds|i hear you|take your time|i['’]m so sorry)\b"
    ),
}


def reactions(utterance: Utterance, found: Sequence[Claim]) -> list[Claim]:
    """`found` are the turn's other claims. A standing rule about advice already says what a style would."""
    if len(utterance.text) > _LONGEST or len(lowered := utterance.text.lower()) != len(utterance.text):
        return []
    claims = [_style(style, match) for style, pattern in _ASKS_FOR.items() if (match := pattern.search(lowered))][:1]
    if any(claim.kind == Kind.RULE for claim in found):
        claims = []
    if not any(claim.kind == Kind.REPAIR for claim in found) and (apology := _APOLOGY.search(lowered)):
        claims.append(
            Claim(
                Kind.REPAIR,
                word_claim(
                    Kind.REPAIR, utterance.text[slice(*apology.span())], "", alone=True, question="", by_agent=False
                ),
                *apology.span(),
                confidence=0.8,
            )
        )
    if utterance.question and (wrong := _WRONG.search(lowered)):
        claims.append(Claim(Request.DISPUTE, wrong[0], *wrong.span()))
    elif utterance.question and (helped := _HELPED.search(lowered)) and not lowered.rstrip().endswith("?"):
        styles = [style for style, pattern in _STYLE_OF_REPLY.items() if pattern.search(utterance.question.lower())]
        felt = re.search(r"\b(?:feel|better|calmer|needed)\b", lowered) or styles == ["listening"]
        claims += [
            Claim(Request.PRAISE, helped[0], *helped.span()),
            *(_style(style, helped) for style in styles[:1] if felt and not claims),
        ]
    return claims


def _style(style: str, match: re.Match[str]) -> Claim:
    return Claim(Kind.SUPPORT, SUPPORT_STYLES[style], *match.span(), value=style, confidence=0.8)
