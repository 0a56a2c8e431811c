"""`ZifaMemory`, the public interface. Each call checks its arguments and hands on to the folder for its subject."""

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NoReturn, Self

from zifamem.affect.current import current_affect
from zifamem.affect.field import AffectState
from zifamem.affect.relationship import Timeline
from zifamem.async_twins import in_thread
from zifamem.background.backfill import start_reembedding
from zifamem.background.vector_index import VectorIndex
from zifamem.config import Settings, load_settings, read_config
from zifamem.consolidation.consolidator import Consolidation
from zifamem.consolidation.threads import read_timeline
from zifamem.context.assembly import ContextRequest, build_context
from zifamem.context.profile import read_profile
from zifamem.context.prompt import MemoryContext
from zifamem.extraction.protocol import MemoryExtractor
from zifamem.facts.feedback import REACTIONS, SUPPORT_STYLES, adjust_memory, react, reaction_targets
from zifamem.ingest.incoming import new_turn, new_turns
from zifamem.ingest.listening import Listener
from zifamem.ingest.reading import Progress, unwatched
from zifamem.ingest.relearning import Relearned
from zifamem.ingest.transcript import Transcript
from zifamem.privacy.review import Review
from zifamem.privacy.withdrawal import open_withdrawals
from zifamem.recall.lookup import filter_memories, find_history, find_memory
from zifamem.records.emotion import EmotionSignal
from zifamem.records.errors import InvalidInputError, NotPicklableError
from zifamem.records.inputs import (
    DEFAULT_TOKENS,
    MAX_MEMORY_CHARS,
    MISSING,
    Id,
    Ids,
    check_categories,
    check_category,
    check_count,
    check_id,
    check_json,
    check_pair,
    check_query,
    check_share,
    check_speaker,
    check_strings,
    check_text,
    check_time,
    check_where,
    check_zone,
)
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord, Recollection, UserProfile
from zifamem.records.turns import ConversationTurn, SessionSummary
from zifamem.records.withdrawals import Consent, Withdrawal
from zifamem.runtime import Runtime
from zifamem.storage.json_file import JsonDatabase
from zifamem.storage.stores import Store
from zifamem.storage.work import PendingWork
from zifamem.transfer.export import export_user
from zifamem.transfer.importing import Imported

Categories = MemoryCategory | str | Iterable[MemoryCategory | str]


class ZifaMemory:
    """Long-term memory for any number of users. One instance can be shared by threads and by async code."""

    def __init__(
        self,
        *,
        store: Store | None = None,
        vectors: str | VectorIndex | None = None,
        embedder: object = None,
        extractor: str | MemoryExtractor | None = None,
        **settings: Any,
    ) -> None:
        """Open a store, by default ./.zifamem/memory.db. docs/configuration.md lists the settings."""
        given = {"store": store, "vectors": vectors, "embedder": embedder, "extractor": extractor, **settings}
        self._runtime = runtime = Runtime(load_settings(given))
        # The worker thread holds the runtime but not this object, so one that is dropped unclosed still shuts down.
        self._shut_down = weakref.finalize(self, runtime.close)
        try:
            if isinstance(runtime.database, JsonDatabase) and runtime.database.foreign:
                self.import_file(runtime.database.file)
                runtime.database.adopt()
            runtime.backlog.resume()
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Open with the settings in a TOML file. Arguments override it, and it overrides ZIFAMEM_* variables."""
        return cls(**read_config(path) | {key: value for key, value in settings.items() if value is not None})

    @property
    def settings(self) -> Settings:
        """The settings in force, from whichever source."""
        return self._runtime.settings

    # Turns: ingest/

    def record_turn(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        session_id: Id,
        speaker: str,
        text: str,
        name: str | None = None,
        at: datetime | None = None,
        turn_id: Id | None = None,
        used: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        emotion: EmotionSignal | None = None,
        timezone: str | None = None,
        overwrite: bool = False,
    ) -> ConversationTurn:
        """Store one message and learn from it. Once this returns, any process can recall it.

        `speaker` is "user", "agent" or "other". The same `turn_id` and text twice make one turn; other text under
        that id is an error, or with `overwrite` an edit. `used` takes the `memory_ids` of the context that a reply was
        written with. `emotion` replaces our own reading of the turn.
        """
        turn = new_turn(
            self._runtime.clock,
            user_id=user_id,
            agent_id=agent_id,
            session_id=session_id,
            speaker=speaker,
            text=text,
            name=name,
            at=at,
            turn_id=turn_id,
            used=used,
            metadata=metadata,
            emotion=emotion,
            timezone=timezone,
            overwrite=overwrite,
        )
        return self._runtime.recorder.record([turn])[0]

    def record_turns(self, turns: Iterable[Mapping[str, Any]]) -> list[ConversationTurn]:
        """Store many turns, each a dict of `record_turn`'s arguments: all of them, or none."""
        return self._runtime.recorder.record(new_turns(self._runtime.clock, turns))

    def list_turns(
        self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id | None = None, limit: int | None = None
    ) -> list[ConversationTurn]:
        """Turns as they were said, in arrival order; with `limit`, the last so many."""
        session = {} if session_id is None else {"session_id": check_id(session_id, "session_id")}
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            return ledger.turns.find(limit=None if limit is None else check_count(limit, "limit"), **session)

    def replace_turn(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        turn_id: Id,
        text: str,
        metadata: dict[str, Any] | None = None,
    ) -> ConversationTurn:
        """Edit a turn, or swap in a regenerated reply. What was learned from the old words goes."""
        ids, turn = check_pair(user_id, agent_id), check_id(turn_id, "turn_id")
        return self._runtime.recorder.edit(
            ids, turn, check_text(text), None if metadata is None else check_json(metadata)
        )

    def mark_story(self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id) -> None:
        """Treat a whole session as role-play, including what it already holds."""
        self._runtime.recorder.mark_story(check_pair(user_id, agent_id), check_id(session_id, "session_id"))

    def relearn(self, *, user_id: Id | None = None, agent_id: Id | None = None) -> dict[tuple[str, str], Relearned]:
        """Read stored turns again with today's extractor: everyone's, or one user's. Returns counts by (user, agent).

        Pins, corrections, withdrawals and what the app or an LLM supplied all stay. A paused user is left alone.
        """
        given = {"user_id": user_id, "agent_id": agent_id}
        wanted = {name: check_id(value, name) for name, value in given.items() if value is not None}
        return {ids: self._runtime.relearner.relearn(ids) for ids in self._runtime.ledgers.pairs(**wanted)}

    def set_timezone(self, *, user_id: Id = MISSING, timezone: str) -> None:
        """The zone in which this user's "tomorrow" is read, such as "Europe/Lisbon"."""
        self._runtime.ledgers.change_user(check_id(user_id, "user_id"), timezone=check_zone(timezone))

    def transcript(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        session_id: Id,
        timezone: str | None = None,
        user_name: str | None = None,
        story: bool = False,
        read_only: bool = False,
    ) -> Transcript:
        """A session's framework messages, for writing a wrapper. If `read_only`, nothing is learned from them."""
        runtime, zone = self._runtime, None if timezone is None else check_zone(timezone)
        ids, session = check_pair(user_id, agent_id), check_id(session_id, "session_id")
        parts = runtime.ledgers, runtime.recorder, runtime.clock, runtime.idle_gap
        return Transcript(Listener(*parts, ids, session, zone, user_name, bool(story), not read_only))

    def leave(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        session_id: Id,
        note: str | None = None,
        at: datetime | None = None,
    ) -> SessionSummary:
        """End the session's conversation and summarise it. `note` is the agent's to itself, for next time."""
        ids, session, at = (
            check_pair(user_id, agent_id),
            check_id(session_id, "session_id"),
            self._runtime.clock.time(at),
        )
        note = None if note is None else check_text(note, "note", limit=MAX_MEMORY_CHARS)
        return self._runtime.conversations.leave(ids, session, note, at)

    def end_session(self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id) -> SessionSummary:
        """End the session's conversation and summarise it, as `leave` does. Twice is the same as once."""
        return self.leave(user_id=user_id, agent_id=agent_id, session_id=session_id)

    arecord_turn = in_thread(record_turn)
    arecord_turns = in_thread(record_turns)
    alist_turns = in_thread(list_turns)
    areplace_turn = in_thread(replace_turn)
    amark_story = in_thread(mark_story)
    arelearn = in_thread(relearn)
    aset_timezone = in_thread(set_timezone)
    aleave = in_thread(leave)
    aend_session = in_thread(end_session)

    # Reading: recall/, context/ and affect/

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
        where: Mapping[str, Any] | None = None,
        boundaries: bool = True,
    ) -> list[Recollection]:
        """Memories and turns that bear on the query, best first. `query` is a message, or the last few.

        With `category`, only memories are returned. `since` and `until` go by when things were said.
        `where` matches metadata: each key to a value, or to any of a list.
        `boundaries=False` is for showing to the user, never to a model: it finds what is off limits or paused too.
        """
        messages, top_k = check_query(query), check_count(top_k, "top_k")
        return self._runtime.recaller.recall(
            check_pair(user_id, agent_id),
            messages,
            top_k,
            self._runtime.clock.time(at),
            boundaries=bool(boundaries),
            categories=None if category is None else check_categories(category),
            since=since and check_time(since, "since"),
            until=until and check_time(until, "until"),
            where=check_where(where),
        )

    def get_context(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        query: str | Sequence[Any] = "",
        session_id: Id | None = None,
        max_tokens: int = DEFAULT_TOKENS,
        top_k: int | None = None,
        at: datetime | None = None,
        skip_l1: bool = False,
        visible: Sequence[str] = (),
        procedural_rules: Sequence[str] = (),
        director_refs: Sequence[str] = (),
    ) -> MemoryContext:
        """What the model should know for its next reply, within `max_tokens`.

        With `session_id` it ends with the latest turns, unless `skip_l1` says that the app sends those itself.
        `visible` is the text of each message that the app sends, so that none is recalled again. `top_k` is how many
        results of recall it starts from, by default eight.

        `procedural_rules` are your own standing instructions, such as "Never give medical advice", shown under
        [Behavior rules]. `director_refs` are instructions for this reply alone, such as "Wind the chat down", shown
        under [Active directives]. Neither is stored, and only boundaries outlast them in a tight budget.
        """
        request = ContextRequest(
            check_query(query),
            None if session_id is None else check_id(session_id, "session_id"),
            None if top_k is None else check_count(top_k, "top_k"),
            self._runtime.clock.time(at),
            check_count(max_tokens, "max_tokens"),
            show_turns=not skip_l1,
            visible=check_strings(visible, "visible"),
            rules=check_strings(procedural_rules, "procedural_rules"),
            directives=check_strings(director_refs, "director_refs"),
        )
        return self._context(check_pair(user_id, agent_id), request)

    def arrive(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        at: datetime | None = None,
        max_tokens: int = DEFAULT_TOKENS,
    ) -> MemoryContext:
        """The context for opening a conversation. `get_context` gives the same on a conversation's first turn."""
        request = ContextRequest([""], None, 0, self._runtime.clock.time(at), check_count(max_tokens, "max_tokens"))
        return self._context(check_pair(user_id, agent_id), request)

    def list_memories(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        category: Categories | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        entity: str | None = None,
        where: Mapping[str, Any] | None = None,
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
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            return filter_memories(
                ledger,
                categories=set(MemoryCategory) if category is None else check_categories(category),
                since=since and check_time(since, "since"),
                until=until and check_time(until, "until"),
                entity=None if entity is None else check_text(entity, "entity", blank=False),
                where=check_where(where),
                history=history,
                owner=check_speaker(owner),
                story=bool(story),
                limit=None if limit is None else check_count(limit, "limit"),
                skip=check_count(skip, "skip"),
                at=self._runtime.clock.time(at),
            )

    def get_memory(self, memory_id: Id, *, user_id: Id | None = None) -> MemoryRecord | None:
        """One memory, whatever its status, or None for an unknown id."""
        if not (ids := self._owner(memory_id, user_id)):
            return None
        with self._runtime.read(ids) as ledger:
            return find_memory(ledger, str(memory_id), self._runtime.clock.now())

    def get_history(self, memory_id: Id, *, user_id: Id | None = None) -> list[MemoryRecord]:
        """A memory with those that it replaced and those that replaced it, oldest first."""
        if not (ids := self._owner(memory_id, user_id)):
            return []
        with self._runtime.read(ids) as ledger:
            return find_history(ledger, str(memory_id))

    def get_profile(self, *, user_id: Id = MISSING, agent_id: Id = "default") -> UserProfile:
        """Who the user is now: their identity, tastes, health, people and boundaries."""
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            return read_profile(ledger, self._runtime.clock.now())

    def get_affect(self, *, user_id: Id = MISSING, agent_id: Id = "default", at: datetime | None = None) -> AffectState:
        """How the user feels now, which way that is moving, their slow mood, and an appraisal of their last turn."""
        with self._runtime.ledgers.view(check_pair(user_id, agent_id)) as (ledger, working_set):
            return current_affect(ledger, working_set, self._runtime.clock.time(at), self._runtime.vectors.calibration)

    arecall = in_thread(recall)
    aget_context = in_thread(get_context)
    aarrive = in_thread(arrive)
    alist_memories = in_thread(list_memories)
    aget_memory = in_thread(get_memory)
    aget_history = in_thread(get_history)
    aget_profile = in_thread(get_profile)
    aget_affect = in_thread(get_affect)

    # Single memories: ingest/remembering.py and facts/

    def remember(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        text: str,
        category: MemoryCategory | str | None = None,
        importance: float = 0.5,
        emotion: EmotionSignal | None = None,
        source_session_id: Id | None = None,
        pinned: bool = False,
        metadata: dict[str, Any] | None = None,
        at: datetime | None = None,
        expires_at: datetime | None = None,
        quote: str | None = None,
    ) -> MemoryRecord:
        """Store a memory on the app's authority, in the app's words. Category "persona" is the agent's own.

        Pass `quote` when a model wrote `text`: it must then be something that the user said, and support `text`.
        From `expires_at` on, the memory is history, and is in no recall, context or profile.
        """
        ids, importance = check_pair(user_id, agent_id), check_share(importance, "importance")
        session = None if source_session_id is None else check_id(source_session_id, "source_session_id")
        category = None if category is None else check_category(category)
        draft, search = self._runtime.notes.draft(ids, text, category, at, emotion)
        if expires_at is not None and check_time(expires_at, "expires_at") <= draft.said_at:
            raise InvalidInputError("expires_at must be after the memory's own time, which by default is now.")
        draft = replace(
            draft,
            valid_until=expires_at.astimezone(UTC) if expires_at else draft.valid_until,
            importance=importance,
            strength=importance,
            source_session_id=session,
            pinned=bool(pinned),
            metadata=check_json(metadata),
        )
        return self._runtime.notes.remember(draft, search, quote)

    def correct(
        self, memory_id: Id, *, text: str, user_id: Id | None = None, quote: str | None = None
    ) -> MemoryRecord | None:
        """Put a wrong memory right. Returns the new memory; the old one, and its turns, show only as past.

        For a profile field, `text` may be just the value. Words that could mean several things are refused.
        """
        old = self.get_memory(memory_id, user_id=user_id)
        return old and self._runtime.notes.correct(old, text, quote)

    def reinforce(self, memory_id: Id, *, amount: float = 0.1, user_id: Id | None = None) -> bool:
        """Raise a memory's strength. Returns False for an id that is unknown, or not this user's."""
        return self._adjust(memory_id, user_id, strength_by=check_share(amount, "amount"))

    def weaken(self, memory_id: Id, *, amount: float = 0.1, user_id: Id | None = None) -> bool:
        """Lower a memory's strength, and so its rank. It is never deleted by this."""
        return self._adjust(memory_id, user_id, strength_by=-check_share(amount, "amount"))

    def pin(self, memory_id: Id, *, pinned: bool = True, user_id: Id | None = None) -> bool:
        """Keep a memory from fading, and put it in every context. Returns False for an unknown id."""
        return self._adjust(memory_id, user_id, pinned=bool(pinned))

    def feedback(
        self,
        *,
        user_id: Id = MISSING,
        agent_id: Id = "default",
        reaction: str | None = None,
        turn_id: Id | None = None,
        memory_ids: Sequence[str] = (),
        correction: str | None = None,
        support: str | None = None,
    ) -> int:
        """Pass on a reaction ("helpful", "unhelpful" or "wrong") to a reply's memories, or to `memory_ids`.

        `correction` puts a single memory right. `support` is what this user wants when low: "listening", "advice" or
        "distraction". Returns how many memories the reaction reached.
        """
        runtime, ids, targets = self._runtime, check_pair(user_id, agent_id), check_strings(memory_ids, "memory_ids")
        if (
            reaction not in (None, *REACTIONS)
            or support not in (None, *SUPPORT_STYLES)
            or not (reaction or support or correction)
        ):
            raise InvalidInputError(
                f"Give a reaction ({', '.join(REACTIONS)}), a correction, or support ({', '.join(SUPPORT_STYLES)})."
            )
        with runtime.read(ids) as ledger:
            found = reaction_targets(ledger, targets, None if turn_id is None else check_id(turn_id, "turn_id"))
        if correction is not None:
            if len(found) != 1:
                raise InvalidInputError("A correction needs exactly one memory. Name it in memory_ids.")
            self.correct(found[0], text=correction)
        if reaction:
            with runtime.write(ids, create=False) as ledger:
                react(ledger, ledger.memories.with_ids(found), reaction, runtime.clock.now())
        if support:
            runtime.notes.remember_support(ids, support)
        return len(found)

    aremember = in_thread(remember)
    acorrect = in_thread(correct)
    areinforce = in_thread(reinforce)
    aweaken = in_thread(weaken)
    apin = in_thread(pin)
    afeedback = in_thread(feedback)

    # The long run: consolidation/

    def consolidate(
        self, *, user_id: Id = MISSING, agent_id: Id = "default", at: datetime | None = None
    ) -> Consolidation:
        """Merge, settle, roll up and reflect on what is new. This also happens by itself after each conversation."""
        ids, at = check_pair(user_id, agent_id), self._runtime.clock.time(at)
        with self._runtime.write(ids, create=False) as ledger:
            self._runtime.conversations.close_idle(ledger, at)
        return self._runtime.consolidator.run(ids, at)

    def consolidate_due(self, *, at: datetime | None = None) -> dict[tuple[str, str], Consolidation]:
        """`consolidate` for each (user, agent) with something new, or for all if there is a retention policy."""
        return {
            ids: self.consolidate(user_id=ids[0], agent_id=ids[1], at=at) for ids in self._runtime.consolidator.due()
        }

    def timeline(self, *, user_id: Id = MISSING, agent_id: Id = "default") -> Timeline:
        """Mood, trust, comfort and attachment after each conversation, with milestones, conflicts and repairs."""
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            return read_timeline(ledger)

    aconsolidate = in_thread(consolidate)
    aconsolidate_due = in_thread(consolidate_due)
    atimeline = in_thread(timeline)

    # Withdrawal, erasure and consent: privacy/

    def forget(self, memory_id: Id, *, user_id: Id | None = None) -> bool:
        """Erase a memory for good, with its repeats and its words wherever they stand. Other facts stay.

        If a withdrawal holds this memory alone, that is confirmed too. Returns False for an unknown id. Like each
        erasure, it raises `CopyRemainsError` if the store's files could not be cleared at once.
        """
        ids = self._owner(memory_id, user_id)
        return ids is not None and self._runtime.forgetter.forget(ids, str(memory_id))

    def withdraw(self, memory_id: Id, *, user_id: Id | None = None) -> str | None:
        """Take a memory and its sources out of all recall, reversibly. Returns the withdrawal's id."""
        ids = self._owner(memory_id, user_id)
        return self._runtime.forgetter.withdraw(ids, str(memory_id)) if ids else None

    def list_withdrawals(self, *, user_id: Id = MISSING, agent_id: Id = "default") -> list[Withdrawal]:
        """What is out of recall, waiting to be erased or restored."""
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            return open_withdrawals(ledger)

    def confirm_withdrawal(self, withdrawal_id: str, *, user_id: Id = MISSING, agent_id: Id = "default") -> bool:
        """Erase what a withdrawal holds, for good. Returns False for an unknown id."""
        return self._runtime.forgetter.confirm(check_pair(user_id, agent_id), check_id(withdrawal_id, "withdrawal_id"))

    def restore_withdrawal(self, withdrawal_id: str, *, user_id: Id = MISSING, agent_id: Id = "default") -> bool:
        """Undo a withdrawal. A block's is refused: lift the block instead."""
        return self._runtime.forgetter.restore(check_pair(user_id, agent_id), check_id(withdrawal_id, "withdrawal_id"))

    def delete_turn(self, *, user_id: Id = MISSING, agent_id: Id = "default", turn_id: Id) -> bool:
        """Remove a turn as if it had never been said. Returns False if there is none with this id."""
        return self._runtime.forgetter.delete_turn(check_pair(user_id, agent_id), check_id(turn_id, "turn_id"))

    def erase_session(self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id) -> bool:
        """Erase a session's transcript and turns, and the memories that rest on it alone."""
        return self._runtime.forgetter.erase_session(check_pair(user_id, agent_id), check_id(session_id, "session_id"))

    def erase_user(self, user_id: Id = MISSING) -> bool:
        """Erase all that is held about a user, with every agent. Returns False if there was nothing."""
        return self._runtime.forgetter.erase_user(check_id(user_id, "user_id"))

    def pause(self, user_id: Id = MISSING) -> None:
        """Stop remembering and recalling for a user. Boundaries and requests to forget are still honoured."""
        self._runtime.ledgers.change_user(check_id(user_id, "user_id"), paused=True)

    def resume(self, user_id: Id = MISSING) -> None:
        """End a pause. What was said during it stays unknown."""
        self._runtime.ledgers.change_user(check_id(user_id, "user_id"), paused=False)

    def get_consent(self, user_id: Id = MISSING) -> Consent:
        """Whether the user has paused memory, and which categories they have blocked."""
        return self._runtime.blocker.consent(check_id(user_id, "user_id"))

    def set_consent(self, user_id: Id = MISSING, *, blocked_categories: Iterable[MemoryCategory | str]) -> None:
        """Set the categories that this user does not allow. What is already in them is withdrawn until they do."""
        self._runtime.blocker.set_blocks(check_id(user_id, "user_id"), check_categories(blocked_categories))

    def review(self, *, user_id: Id = MISSING, agent_id: Id = "default") -> Review:
        """What a person needs in order to look through their conversations, and hide or forget parts of them."""
        runtime = self._runtime
        return Review(runtime.ledgers, runtime.forgetter, runtime.clock, check_pair(user_id, agent_id))

    aforget = in_thread(forget)
    awithdraw = in_thread(withdraw)
    alist_withdrawals = in_thread(list_withdrawals)
    aconfirm_withdrawal = in_thread(confirm_withdrawal)
    arestore_withdrawal = in_thread(restore_withdrawal)
    adelete_turn = in_thread(delete_turn)
    aerase_session = in_thread(erase_session)
    aerase_user = in_thread(erase_user)
    apause = in_thread(pause)
    aresume = in_thread(resume)
    aget_consent = in_thread(get_consent)
    aset_consent = in_thread(set_consent)

    # In and out as files: transfer/

    def list_users(self, *, user_id: Id | None = None) -> dict[str, list[str]]:
        """Each user in the store, or just this one, with their agents."""
        wanted = {} if user_id is None else {"user_id": check_id(user_id, "user_id")}
        users: dict[str, list[str]] = {}
        for user, agent_id in self._runtime.ledgers.pairs(**wanted):
            users.setdefault(user, []).append(agent_id)
        return users

    def export_user(self, user_id: Id = MISSING) -> dict[str, Any]:
        """All that is held about a user, as versioned, JSON-ready data that `import_file` reads back."""
        return export_user(self._runtime.ledgers, check_id(user_id, "user_id"))

    def import_file(
        self,
        path: str | os.PathLike[str],
        user_id: Id | None = None,
        *,
        agent_id: Id = "default",
        progress: Progress = unwatched,
    ) -> Imported:
        """Import our export, a chat log, or what ChatGPT, SillyTavern, LangChain or Mem0 wrote: all of it, or nothing.

        `user_id` overrides the file's own, and is needed if it has none. Chats go to `agent_id`. `progress` is called
        with how many messages are done, and of how many.
        """
        user = None if user_id is None else check_id(user_id, "user_id")
        return self._runtime.importer.import_file(path, user, check_id(agent_id, "agent_id"), progress)

    alist_users = in_thread(list_users)
    aexport_user = in_thread(export_user)
    aimport_file = in_thread(import_file)

    # Pending work, and closing: background/

    def flush(self, *, timeout: float | None = None) -> list[PendingWork]:
        """Finish the background work now, retrying what had failed. Returns the jobs that are still not done."""
        return self._runtime.backlog.flush(timeout)

    def reindex(self) -> list[PendingWork]:
        """Embed everything again, and refill the index. If it is cut short, the next open or `flush` carries on."""
        start_reembedding(self._runtime.database, self._runtime.vectors)
        return self.flush()

    def pending_work(self) -> list[PendingWork]:
        """All the background work that is waiting, with the last error of any that failed."""
        return self._runtime.backlog.pending()

    def run_worker(self) -> None:
        """Do background work in this thread until the memory is closed. For processes with `background=False`."""
        self._runtime.worker.serve()

    def report(self, what: str, error: Exception) -> None:
        """Log a failure that does not stop the chat, and pass it to `on_error`."""
        self._runtime.report(what, error)

    def close(self) -> None:
        """Stop the background thread and release the store. Pending work is kept for the next open."""
        self._shut_down()

    aflush = in_thread(flush)
    areindex = in_thread(reindex)
    apending_work = in_thread(pending_work)
    aclose = in_thread(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Frameworks copy their components' fields, and a copy must still be the same open store.
        return self

    def __copy__(self) -> Self:
        return self

    def __getstate__(self) -> NoReturn:
        raise NotPicklableError

    def _owner(self, memory_id: Id, user_id: Id | None) -> Ids | None:
        """The pair that holds the memory, unless it is not this user's."""
        user = None if user_id is None else check_id(user_id, "user_id")
        ids = self._runtime.ledgers.owner_of(check_id(memory_id, "memory_id"))
        return ids if ids and user in (None, ids[0]) else None

    def _adjust(self, memory_id: Id, user_id: Id | None, *, strength_by: float = 0, pinned: bool | None = None) -> bool:
        if not (ids := self._owner(memory_id, user_id)):
            return False
        with self._runtime.write(ids, create=False) as ledger:
            return adjust_memory(
                ledger, str(memory_id), self._runtime.clock.now(), strength_by=strength_by, pinned=pinned
            )

    def _context(self, ids: Ids, request: ContextRequest) -> MemoryContext:
        runtime = self._runtime
        context = build_context(runtime.ledgers, runtime.recaller, runtime.idle_gap, ids, request)
        return context.within(request.max_tokens, runtime.count_tokens)
