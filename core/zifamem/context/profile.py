"""The profile: a view of the current memories, never stored."""

from collections.abc import Sequence

from zifamem.records.memories import MemoryRecord, UserProfile

IDENTITY_FIELDS = {"name": "name", "age": "age", "job": "occupation", "city": "city", "status": "relationship_status"}
_RELATIONSHIP = {
    "boundaries": ("avoid", "rule"),
    "conflicts": ("conflict",),
    "vulnerable_topics": ("vulnerable",),
    "memorable_moments": ("ritual", "milestone", "repair"),
}
PROFILE_KINDS = (
    *IDENTITY_FIELDS,
    *("identity", "like", "dislike", "preference", "health", "diet", "person", "pet"),
    *(kind for kinds in _RELATIONSHIP.values() for kind in kinds),
)


def build_profile(user_id: str, agent_id: str, memories: Sequence[MemoryRecord]) -> UserProfile:
    """`memories` are the user's real, current ones, oldest first."""

    def texts(*kinds: str) -> list[str]:
        return [memory.text for memory in memories if memory.kind in kinds and not memory.resolved_by]

    def values(*kinds: str) -> list[str]:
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
        preferences={"likes": values("like"), "dislikes": values("dislike"), "other": values("preference")},
        relationship={name: texts(*kinds) for name, kinds in _RELATIONSHIP.items()},
        health=texts("health", "diet"),
        people=texts("person", "pet"),
    )
