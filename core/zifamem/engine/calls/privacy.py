"""Calls that withdraw and erase."""

from zifamem.consolidation.erasure import restore, withdraw
from zifamem.engine.calls.base import in_thread
from zifamem.engine.calls.memories import MemoryCalls
from zifamem.engine.forgetting import erase_pair, erase_records, erase_session, erase_withdrawal, erasing
from zifamem.records.inputs import MISSING, Id, check_id, check_pair
from zifamem.records.memories import Withdrawal
from zifamem.storage.ledger import delete_user, list_pairs


class PrivacyCalls(MemoryCalls):
    def forget(self, memory_id: Id, *, user_id: Id | None = None) -> bool:
        """Erase a memory for good, with its repeats and its words wherever they stand. Other facts stay.

        For a withdrawn memory, this confirms its whole withdrawal. Returns False for an unknown id.
        """
        if ids := self._owner(memory_id, user_id):
            with erasing(self._runtime, [ids]) as ledgers:
                for memory in ledgers[ids].memories.with_ids([str(memory_id)]):
                    if memory.withdrawal_id:
                        return erase_withdrawal(self._runtime, ledgers[ids], memory.withdrawal_id)
                    erase_records(self._runtime, ledgers[ids], [memory])
                    return True
        return False

    def withdraw(self, memory_id: Id, *, user_id: Id | None = None) -> str | None:
        """Take a memory and its sources out of all recall, reversibly. Returns the withdrawal's id."""
        if ids := self._owner(memory_id, user_id):
            with self._runtime.write(ids, create=False) as ledger:
                for memory in ledger.memories.with_ids([str(memory_id)]):
                    return memory.withdrawal_id or withdraw(ledger, [memory])
        return None

    def list_withdrawals(self, *, user_id: Id = MISSING, agent_id: Id = "default") -> list[Withdrawal]:
        """What is out of recall, waiting to be erased or restored."""
        with self._runtime.read(check_pair(user_id, agent_id)) as ledger:
            memories, turns = ledger.memories.with_evidence(ledger.memories.withdrawn()), ledger.turns.withdrawn()
        keys = dict.fromkeys([*(turn.withdrawal_id for turn in turns), *(memory.withdrawal_id for memory in memories)])
        return [
            Withdrawal(
                key,
                [memory for memory in memories if memory.withdrawal_id == key],
                [turn for turn in turns if turn.withdrawal_id == key],
            )
            for key in filter(None, keys)
        ]

    def confirm_withdrawal(self, withdrawal_id: str, *, user_id: Id = MISSING, agent_id: Id = "default") -> bool:
        """Erase what a withdrawal holds, for good."""
        ids = check_pair(user_id, agent_id)
        with erasing(self._runtime, [ids]) as ledgers:
            return erase_withdrawal(self._runtime, ledgers[ids], check_id(withdrawal_id, "withdrawal_id"))

    def restore_withdrawal(self, withdrawal_id: str, *, user_id: Id = MISSING, agent_id: Id = "default") -> bool:
        """Undo a withdrawal."""
        with self._runtime.write(check_pair(user_id, agent_id), create=False) as ledger:
            return restore(ledger, check_id(withdrawal_id, "withdrawal_id"))

    def erase_session(self, *, user_id: Id = MISSING, agent_id: Id = "default", session_id: Id) -> bool:
        """Erase a session's transcript and turns, and the memories that rest on it alone."""
        ids = check_pair(user_id, agent_id)
        with erasing(self._runtime, [ids]) as ledgers:
            return erase_session(self._runtime, ledgers[ids], check_id(session_id, "session_id"))

    def erase_user(self, user_id: Id = MISSING) -> bool:
        """Erase all that is held about a user, with every agent. Returns False if there was nothing."""
        runtime, user = self._runtime, check_id(user_id, "user_id")
        with runtime.database.transaction(write=True) as connection:
            pairs = list_pairs(connection, user_id=user)
            delete_user(connection, user)
        with erasing(runtime, pairs) as ledgers:
            for ledger in ledgers.values():
                erase_pair(runtime, ledger)
        return bool(pairs)

    aerase_session = in_thread(erase_session)
    aerase_user = in_thread(erase_user)
    aforget = in_thread(forget)
    awithdraw = in_thread(withdraw)
    alist_withdrawals = in_thread(list_withdrawals)
    aconfirm_withdrawal = in_thread(confirm_withdrawal)
    arestore_withdrawal = in_thread(restore_withdrawal)
