"""Calls that mark the course of the relationship."""

from dataclasses import replace

from zifamem.consolidation.summary import summary_of
from zifamem.engine.calls.base import Calls, in_thread
from zifamem.engine.conversations import close
from zifamem.records.inputs import MISSING, Id, check_id, check_pair
from zifamem.records.turns import SessionSummary


class LifecycleCalls(Calls):
    def end_session(self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id) -> SessionSummary:
        """Close the session's conversation and summarise it. Twice is the same as once."""
        ids, session = check_pair(user_id, agent_id), check_id(session_id, "session_id")
        with self._runtime.write(ids, create=False) as ledger:
            for conversation in ledger.conversations.find(session_id=session, closed=False):
                close(self._runtime, ledger, replace(conversation, ended=True))
            latest = ledger.conversations.last(session_id=session)
            if latest is None:
                return SessionSummary(*ids, session, created_at=self._runtime.now())
            if not latest.ended:
                ledger.conversations.save(replace(latest, ended=True))
            return summary_of(latest, ids, ledger.memories.get(latest.digest["memories"]))

    aend_session = in_thread(end_session)
