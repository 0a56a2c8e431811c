"""Calls that only read: recall, the context, memories and the profile."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from zifamem.affect.strength import faded
from zifamem.context.profile import PROFILE_KINDS, build_profile
from zifamem.context.prompt import MemoryContext
from zifamem.engine.answering import asking, check_query, reranked
from zifamem.engine.calls.base import Calls, in_thread
from zifamem.engine.contexts import ContextRequest, build_context
from zifamem.recall.entities import about_entity
from zifamem.records.inputs import (
    MISSING,
    Id,
    check_categories,
    check_count,
    check_id,
    check_pair,
    check_speaker,
    check_strings,
    check_text,
    check_time,
)
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord, MemoryStatus, Recollection, UserProfile
from zifamem.records.turns import Speaker

Categories = MemoryCategory | str | Iterable[MemoryCategory | str]


class ReadingCalls(Calls):
    def recall(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        query: str | Sequence[Any],
        top_k: int = 10,
        at: datetime | None = None,
        category: Categories | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        boundaries: bool = True,
    ) -> list[Recollection]:
        """Memories and turns that bear on the query, best first. `query` is a message, or the last few.

        With `category`, only memories are returned. `since` and `until` go by when things were said.
        `boundaries=False` also finds topics that are off limits, for showing to the user and never to a model.
        """
        messages, top_k = check_query(query), check_count(top_k, "top_k")
        filters = {
            "categories": None if category is None else check_categories(category),
            "since": since and check_time(since, "since"),
            "until": until and check_time(until, "until"),
        }
        with asking(self._runtime, check_pair(user_id, agent_id), messages, self._runtime.time(at)) as ask:
            results = (ask if boundaries else replace(ask, muted=ask.muted & False)).recall(top_k, **filters)
        return reranked(self._runtime, messages[-1], results, top_k)

    def get_context(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        query: str | Sequence[Any] = "",
        session_id: Id | None = None,
        max_tokens: int = 800,
        top_k: int = 6,
        at: datetime | None = None,
        skip_l1: bool = False,
        visible: Sequence[str] = (),
        procedural_rules: Sequence[str] = (),
        director_refs: Sequence[str] = (),
    ) -> MemoryContext:
        """What the model should know for its next reply, within `max_tokens`.

        With `session_id` it ends with the latest turns, unless `skip_l1` says that the app sends those itself.
        `visible` is the text of each message that the app sends, so that none is recalled again.
        """
        request = ContextRequest(
            check_query(query),
            None if session_id is None else check_id(session_id, "session_id"),
            check_count(top_k, "top_k"),
            self._runtime.time(at),
            show_turns=not skip_l1,
            visible=check_strings(visible, "visible"),
            rules=check_strings(procedural_rules, "procedural_rules"),
            directives=check_strings(director_refs, "director_refs"),
        )
        context = build_context(self._runtime, check_pair(user_id, agent_id), request)
        return context.within(check_count(max_tokens, "max_tokens"), self._runtime.settings.count_tokens)

    def list_memories(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        category: Categories | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        entity: str | None = None,
        history: bool = False,
        owner: str = "user",
        story: bool = False,
        limit: int | None = None,
        skip: int = 0,
        at: datetime | None = None,
    ) -> list[MemoryRecord]:
        """Current memories from the user's real life, oldest first, with their strength at `at`.

        `history` adds those that were replaced or rolled up. `owner="agent"` gives the agent's own, and `story` a
        role-play's. With `limit`, only the latest so many, after skipping the latest `skip`.
        """
        limit, skip = None if limit is None else check_count(limit, "limit"), check_count(skip, "skip")
        categories = set(MemoryCategory) if category is None else check_categories(category)
        statuses = {MemoryStatus.CURRENT, *([MemoryStatus.SUPERSEDED, MemoryStatus.ARCHIVED] if history else [])}
        since, until = since and check_time(since, "since"), until and check_time(until, "until")
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            page: dict[str, Any] = {"limit": limit, "skip": skip} if entity is None else {}
            memories = ledger.memories.listed(
                categories, statuses, since, until, owner=check_speaker(owner), story=bool(story), **page
            )
            if entity is not None:
                everyone = ledger.memories.find(withdrawal_id=None, story=bool(story))
                about = {memory.number for memory in about_entity(everyone, check_text(entity, "entity", blank=False))}
                memories = [memory for memory in memories if memory.number in about][::-1][skip:][:limit][::-1]
            ledger.memories.with_evidence(memories)
        at = self._runtime.time(at)
        return [faded(memory, at) for memory in memories]

    def get_profile(self, *, user_id: Id = MISSING, agent_id: Id = "default") -> UserProfile:
        """Who the user is now."""
        ids = check_pair(user_id, agent_id)
        with self._runtime.read(ids) as ledger:
            return build_profile(
                *ids,
                ledger.memories.of_kinds(PROFILE_KINDS, status=MemoryStatus.CURRENT, owner=Speaker.USER, story=False),
            )

    arecall = in_thread(recall)
    aget_context = in_thread(get_context)
    alist_memories = in_thread(list_memories)
    aget_profile = in_thread(get_profile)
