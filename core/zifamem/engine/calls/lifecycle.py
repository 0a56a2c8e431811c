"""Calls for the course of the relationship: arriving, leaving, feedback, consolidation and the timeline."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from zifamem.affect.field import AffectState
from zifamem.affect.relationship import Timeline, build_timeline
from zifamem.consolidation.feedback import REACTIONS, react
from zifamem.consolidation.reconcile import admit
from zifamem.consolidation.summary import summary_of
from zifamem.consolidation.threads import outcome_of
from zifamem.context.prompt import MemoryContext
from zifamem.engine.calls.base import in_thread
from zifamem.engine.calls.memories import MemoryCalls
from zifamem.engine.consolidating import Consolidation, consolidate
from zifamem.engine.contexts import ContextRequest, build_context
from zifamem.engine.conversations import close
from zifamem.engine.feelings import current_affect
from zifamem.engine.learning import checked
from zifamem.engine.reading import draft_memory
from zifamem.extraction.reactions import SUPPORT_STYLES
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import (
    MAX_MEMORY_CHARS,
    MISSING,
    Id,
    check_count,
    check_id,
    check_pair,
    check_strings,
    check_text,
)
from zifamem.records.kinds import Kind
from zifamem.records.memories import Claim, MemoryStatus, Origin
from zifamem.records.turns import ConversationTurn, SessionSummary, Speaker
from zifamem.storage.ledger import list_pairs, unconsolidated_pairs
from zifamem.storage.search_data import searchable_memory
from zifamem.text.secrets import conceal


class LifecycleCalls(MemoryCalls):
    def arrive(
        self, *, user_id: Id = MISSING, agent_id: Id = "default", at: datetime | None = None, max_tokens: int = 800
    ) -> MemoryContext:
        """The context for opening a conversation. `get_context` gives the same on a conversation's first turn."""
        request = ContextRequest([""], None, 0, self._runtime.time(at), arriving=True)
        context = build_context(self._runtime, check_pair(user_id, agent_id), request)
        return context.within(check_count(max_tokens, "max_tokens"), self._runtime.settings.count_tokens)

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
        ids, session, at = check_pair(user_id, agent_id), check_id(session_id, "session_id"), self._runtime.time(at)
        note = None if note is None else conceal(check_text(note, "note", limit=MAX_MEMORY_CHARS))
        with self._runtime.write(ids, create=False) as ledger:
            for conversation in ledger.conversations.find(session_id=session, closed=False):
                close(self._runtime, ledger, replace(conversation, ended=True))
            latest = ledger.conversations.last(session_id=session)
            if latest is None and note and not ledger.pair.paused:
                raise InvalidInputError("That session has no turns, so there is no conversation to leave a note on.")
            if latest is None:
                return SessionSummary(*ids, session, created_at=at)
            left = replace(latest, ended=True, note=latest.note if note is None or ledger.pair.paused else note)
            if left != latest:
                ledger.conversations.save(left)
            return summary_of(left, ids, ledger.memories.get(left.digest["memories"]))

    def end_session(self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id) -> SessionSummary:
        """`leave` with no note. Twice is the same as once."""
        return self.leave(user_id=user_id, agent_id=agent_id, session_id=session_id)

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
            reply = None if turn_id is None else ledger.turns.last(turn_id=check_id(turn_id, "turn_id"))
            found = [
                memory.memory_id for memory in ledger.memories.with_ids([*targets, *(reply.used if reply else ())])
            ]
        if correction is not None:
            if len(found) != 1:
                raise InvalidInputError("A correction needs exactly one memory. Name it in memory_ids.")
            self.correct(found[0], text=correction)
        if support:
            claim = Claim(Kind.SUPPORT, SUPPORT_STYLES[support], 0, 0, support)
            style = draft_memory(claim, ConversationTurn(*ids, "", Speaker.USER, "", runtime.now()), Origin.APP)
            search = runtime.vectors.try_embed([searchable_memory(style)])[0]
        with runtime.write(ids, create=bool(support)) as ledger:
            if reaction:
                react(ledger, ledger.memories.with_ids(found), reaction, runtime.now())
            if support and not ledger.pair.paused:
                admit(ledger, style, checked(runtime, ledger, search), ())
        return len(found)

    def consolidate(
        self, *, user_id: Id = MISSING, agent_id: Id = "default", at: datetime | None = None
    ) -> Consolidation:
        """Merge, settle, roll up and reflect on what is new. This also happens by itself after each conversation."""
        return consolidate(self._runtime, check_pair(user_id, agent_id), self._runtime.time(at))

    def consolidate_due(self, *, at: datetime | None = None) -> dict[tuple[str, str], Consolidation]:
        """`consolidate` for each (user, agent) with something new, or for all if there is a retention policy."""
        runtime = self._runtime
        with runtime.database.transaction() as connection:
            due = (
                list_pairs(connection)
                if runtime.settings.keep_turns_days is not None
                else unconsolidated_pairs(connection)
            )
        return {ids: consolidate(runtime, ids, runtime.time(at)) for ids in due}

    def get_affect(self, *, user_id: Id = MISSING, agent_id: Id = "default", at: datetime | None = None) -> AffectState:
        """How the user feels now, which way that is moving, their slow mood, and an appraisal of their last turn."""
        with self._runtime.view(check_pair(user_id, agent_id)) as (ledger, working_set):
            return current_affect(ledger, working_set, self._runtime.time(at), self._runtime.vectors.calibration)

    def timeline(self, *, user_id: Id = MISSING, agent_id: Id = "default") -> Timeline:
        """Mood, trust, comfort and attachment after each conversation, with milestones, conflicts and repairs."""
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            kinds = (Kind.MILESTONE, Kind.CONFLICT, Kind.REPAIR)
            memories = ledger.memories.with_evidence(
                ledger.memories.of_kinds(kinds, status=MemoryStatus.CURRENT, story=False)
            )
            repairs = [memory for memory in memories if memory.kind == Kind.REPAIR]
            mended = ledger.turns.get([repair.turn for repair in repairs if repair.turn])
            # A repair in a conversation that is still open has not been written to its conflict yet.
            memories = [
                replace(memory, resolved_by=outcome.turn_id)
                if memory.kind == Kind.CONFLICT and (outcome := outcome_of(memory, mended, repairs))
                else memory
                for memory in memories
            ]
            return build_timeline(ledger.turns.feelings(), memories)

    aarrive = in_thread(arrive)
    aleave = in_thread(leave)
    aend_session = in_thread(end_session)
    afeedback = in_thread(feedback)
    aconsolidate = in_thread(consolidate)
    aconsolidate_due = in_thread(consolidate_due)
    aget_affect = in_thread(get_affect)
    atimeline = in_thread(timeline)
