"""The profile: a view of the current memories, never stored."""

from collections.abc import Sequence

from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord, MemoryStatus, UserProfile
from zifamem.records.turns import Speaker
from zifamem.storage.ledger import Ledger

IDENTITY_FIELDS = {
    Kind.NAME: "name",
    Kind.AGE: "age",
    Kind.JOB: "occupation",
    Kind.CITY: "city",
    Kind.STATUS: "relationship_status",
}
_RELATIONSHIP = {
    "boundaries": (Kind.AVOID, Kind.RULE),
    "conflicts": (Kind.CONFLICT,),
    "vulnerable_topics": (Kind.VULNERABLE,),
    "memorable_moments": (Kind.RITUAL, Kind.MILESTONE, Kind.REPAIR),
}
PROFILE_KINDS = (
    *IDENTITY_FIELDS,
    *(Kind.IDENTITY, Kind.LIKE, Kind.DISLIKE, Kind.PREFERENCE, Kind.HEALTH, Kind.DIET, Kind.PERSON, Kind.PET),
    *(kind for kinds in _RELATIONSHIP.values() for kind in kinds),
)


def read_profile(ledger: Ledger) -> UserProfile:
    current = ledger.memories.of_kinds(PROFILE_KINDS, status=MemoryStatus.CURRENT, owner=Speaker.USER, story=False)
    return build_profile(*ledger.pair.ids, current)


def build_profile(user_id: str, agent_id: str, memories: Sequence[MemoryRecord]) -> UserProfile:
    """`memories` are the user's real, current ones, oldest first."""

    def texts(*kinds: Kind) -> list[str]:
        return [memory.text for memory in memories if memory.kind in kinds and not memory.resolved_by]

    def values(*kinds: Kind) -> list[str]:
        return list(dict.fromkeys(memory.value or memory.text for memory in memories if memory.kind in kinds))

    identity = {}
    # Where someone works stands in for their occupation only until that is known.
    for memory in sorted(memories, key=lambda memory: memory.slot != "workplace"):
        if memory.kind in IDENTITY_FIELDS and memory.value:
            identity[IDENTITY_FIELDS[memory.kind]] = memory.value
            if memory.slot == "workplace":
                identity["workplace"] = memory.value
    return UserProfile(
        user_id,
        agent_id,
        identity=identity,
        preferences={"likes": values(Kind.LIKE), "dislikes": values(Kind.DISLIKE), "other": values(Kind.PREFERENCE)},
        relationship={name: texts(*kinds) for name, kinds in _RELATIONSHIP.items()},
        health=texts(Kind.HEALTH, Kind.DIET),
        people=texts(Kind.PERSON, Kind.PET),
    )
