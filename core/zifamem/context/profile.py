"""The profile: a view of the current memories, never stored."""

from collections.abc import Sequence
from datetime import datetime

from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord, UserProfile
from zifamem.storage.ledger import Ledger
from zifamem.storage.sharing import shared_with
from zifamem.text.terms import term_set

IDENTITY_FIELDS = {
    Kind.NAME: "name",
    Kind.PRONOUNS: "pronouns",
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
    *(Kind.LOSS, Kind.ENDED),
    *(kind for kinds in _RELATIONSHIP.values() for kind in kinds),
)


def read_profile(ledger: Ledger, at: datetime) -> UserProfile:
    current = ledger.memories.profiled(PROFILE_KINDS)
    if shared := shared_with(ledger):
        current = sorted([*current, *shared], key=lambda memory: memory.said_at)
    return build_profile(*ledger.pair.ids, [memory for memory in current if not memory.has_ended(at)])


def build_profile(user_id: str, agent_id: str, memories: Sequence[MemoryRecord]) -> UserProfile:
    """`memories` are the user's real, current ones, oldest first."""

    def texts(*kinds: Kind) -> list[str]:
        return [memory.text for memory in memories if memory.kind in kinds and not memory.resolved_by]

    tastes = _tastes(memories)
    return UserProfile(
        user_id,
        agent_id,
        identity=_identity(memories),
        preferences={"likes": tastes[Kind.LIKE], "dislikes": tastes[Kind.DISLIKE], "other": tastes[Kind.PREFERENCE]},
        relationship={name: texts(*kinds) for name, kinds in _RELATIONSHIP.items()},
        health=texts(Kind.HEALTH, Kind.DIET),
        people=texts(Kind.PERSON, Kind.PET, Kind.LOSS),
    )


def _identity(memories: Sequence[MemoryRecord]) -> dict[str, str]:
    """A doubtful value stands only while there is no other. Two jobs that both hold are both given."""
    identity = {}
    for kind, name in IDENTITY_FIELDS.items():
        held = [memory for memory in memories if memory.kind == kind and memory.value]
        if workplaces := [memory for memory in held if memory.slot == "workplace"]:
            identity["workplace"] = workplaces[-1].value
        # Where someone works stands in for their occupation only until that is known.
        held = [memory for memory in held if memory.slot != "workplace"] or workplaces[-1:]
        values = [memory.value for memory in held if memory.is_sure] or [memory.value for memory in held[:1]]
        if values:
            identity[name] = ", ".join(dict.fromkeys(values)) if kind == Kind.JOB else values[-1]
    return identity


def _tastes(memories: Sequence[MemoryRecord]) -> dict[Kind, list[str]]:
    """One sentence can list several things, so the latest word on each thing decides where it stands."""
    kinds = (Kind.LIKE, Kind.DISLIKE, Kind.PREFERENCE)
    latest: dict[object, tuple[Kind, str]] = {}
    for memory in sorted(memories, key=lambda memory: memory.said_at):
        if memory.kind in kinds or (memory.kind == Kind.ENDED and memory.value):
            for thing in memory.value.split(", ") if memory.value else [memory.text]:
                latest[term_set(thing) or thing] = memory.kind, thing
    return {kind: [thing for its_kind, thing in latest.values() if its_kind == kind] for kind in kinds}
