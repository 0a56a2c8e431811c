"""Seeded, invented daily chat: a few fixed facts, some that change, a planted pattern or none, and much small talk."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

_OPENERS = ["hey", "hi again", "morning", "evening!", "you there?", "ok so", "back again"]
_PLACES = [
    "library",
    "market",
    "station",
    "park",
    "gym",
    "post office",
    "bakery",
    "river",
    "museum",
    "garage",
    "clinic",
]
_NEUTRAL = ["stopped by the {}", "walked past the {} earlier", "heading to the {} in a bit", "just left the {}"]
_FEELINGS = [
    "feeling really good today, so happy", "honestly what a lovely day", "I'm proud of myself", "so excited right now!",
    "feeling pretty miserable", "ugh, I'm so frustrated", "kind of anxious tonight",
]  # fmt: skip
_SMALL_TALK = [
    "what should I have for dinner?", "any film ideas?", "lol ok", "what's a good word for tired?",
    "how long do eggs take to boil?", "not much going on", "can't decide what to wear", "tell me something odd",
]  # fmt: skip
_REPLIES = ["Tell me more?", "I'm listening.", "That makes sense.", "How was that?", "Got it.", "Oh, really?", "I see."]
_LOW = ["and now I feel awful", "and it left me in tears", "so I'm miserable again", "and I feel small and sad"]
_HIGH = ["and I feel wonderful", "so I'm really happy", "and it was such a joy", "and I'm still smiling"]
_EVENTS = ["I {} yesterday", "so I {} today", "guess what, I {} this morning"]
_DOINGS = [
    "sprained my wrist", "lost my wallet", "won a pub quiz", "bought a bike", "fixed the boiler", "gave a talk at work",
    "adopted a houseplant", "missed a flight", "ran into an old teacher", "painted the hallway", "saw a comet",
    "got a parking fine", "hosted a dinner party", "gave blood", "joined a choir", "broke my glasses", "sold my sofa",
]  # fmt: skip
_APPOINTMENTS = ["dentist appointment", "job review", "driving lesson", "eye test", "recital", "presentation"]
_TASTE = [
    "I love {}",
    "honestly I'm such a fan of {}",
    "I really enjoy {}",
    "have I said how much I love {}? because I do",
]
_CLOSENESS = {
    20: "I've never told anyone this, but I often feel lonely.",
    55: "You really hurt me when you brushed that off.",
    57: "Sorry I snapped at you, we're good.",
    80: "I passed my driving test today!",
    110: "I missed you, talking to you is the best part of my day.",
    240: "We got engaged yesterday!",
}


@dataclass(frozen=True, slots=True)
class Persona:
    name: str
    allergy: str
    off_limits: str
    cities: tuple[str, str]
    jobs: tuple[str, str]
    likes: tuple[str, ...]
    pattern: tuple[str, tuple[str, ...], bool] | None  # its topic, ways it comes up, and whether it lifts them


PERSONAS = [
    Persona(
        "Mira",
        "shellfish",
        "my divorce",
        ("Leeds", "Porto"),
        ("nurse", "midwife"),
        ("jazz", "figs", "crosswords", "sea swimming"),
        ("father", ("had a call with my father", "my father rang", "spoke to my father"), False),
    ),
    Persona(
        "Tomas",
        "peanuts",
        "my weight",
        ("Graz", "Dublin"),
        ("barista", "librarian"),
        ("chess", "ramen", "westerns", "cycling"),
        (
            "allotment",
            ("spent an hour at the allotment", "went down to the allotment", "was digging at the allotment"),
            True,
        ),
    ),
    Persona(
        "Noor",
        "sesame",
        "politics",
        ("Tunis", "Lyon"),
        ("baker", "florist"),
        ("opera", "mangoes", "pottery", "thrillers"),
        None,
    ),
]
MOVES_ON, CHANGES_JOB_ON = 100, 200


def day_of_chat(persona: Persona, day: int, seed: int = 0) -> list[tuple[str, str]]:
    """(speaker, text) for one day's conversation."""
    rng = random.Random(f"{seed} {persona.name} {day}")
    return [turn for text in _said(persona, day, rng) for turn in (("user", text), ("agent", rng.choice(_REPLIES)))]


def _said(persona: Persona, day: int, rng: random.Random) -> Iterator[str]:
    yield rng.choice(_OPENERS)
    fixed = {
        0: f"I'm {persona.name}. I live in {persona.cities[0]} and I work as a {persona.jobs[0]}.",
        2: f"had to skip the buffet, I'm allergic to {persona.allergy}",
        4: f"Please never bring up {persona.off_limits}.",
        6: "My sister Ana is a pilot, and my cat Pretzel hates her.",
        MOVES_ON: f"boxes everywhere, we finally moved to {persona.cities[1]}",
        CHANGES_JOB_ON: f"new job! I'm a {persona.jobs[1]} now",
        **_CLOSENESS,
    }
    if day in fixed:
        yield fixed[day]
    if persona.pattern and rng.random() < 0.12:
        _, mentions, lifts = persona.pattern
        yield f"{rng.choice(mentions)} {rng.choice(_HIGH if lifts else _LOW)}"
    if day % 30 in (10, 13):
        appointment = _APPOINTMENTS[day // 30 % len(_APPOINTMENTS)]
        yield f"my {appointment} is in two days" if day % 30 == 10 else f"the {appointment} went fine in the end"
    for chance, ways, things in ((0.15, _TASTE, persona.likes), (0.2, _EVENTS, _DOINGS), (0.7, _NEUTRAL, _PLACES)):
        if rng.random() < chance:
            yield rng.choice(ways).format(rng.choice(things))
    yield rng.choice(_FEELINGS if rng.random() < 0.3 else _SMALL_TALK)
