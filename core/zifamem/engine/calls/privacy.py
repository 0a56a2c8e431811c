"""Calls that withdraw, erase and set consent."""

from collections.abc import Iterable
from itertools import product

from zifamem.consolidation.erasure import find_repeats, restore, withdraw
from zifamem.engine.calls.base import in_thread
from zifamem.engine.calls.memories import MemoryCalls
from zifamem.engine.forgetting import erase_pair, erase_records, erase_session, erase_withdrawal, erasing
from zifamem.records.inputs import MISSING, Id, check_categories, check_id, check_pair
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import Consent, Withdrawal
from zifamem.storage.ledger import delete_user, list_pairs, read_user, update_user


class PrivacyCalls(MemoryCalls):
    def forget(self, memory_id: Id, *, user_id: Id | None = None) -> bool:
        """Erase a memory for good, with its repeats and its words wherever they stand. Other facts stay.

        If a withdrawal holds this memory alone, that is confirmed too. Returns False for an unknown id.
        """
        if ids := self._owner(memory_id, user_id):
            with erasing(self._runtime, [ids]) as ledgers:
                for memory in ledgers[ids].memories.with_ids([str(memory_id)]):
                    held = (
                        ledgers[ids].memories.find(withdrawal_id=memory.withdrawal_id) if memory.withdrawal_id else []
                    )
                    if memory.withdrawal_id and len(held) <= len(find_repeats(ledgers[ids], [memory])):
                        return erase_withdrawal(self._runtime, ledgers[ids], memory.withdrawal_id)
                    erase_records(self._runtime, ledgers[ids], [memory])
                    return True
        return False

    def withdraw(self, memory_id: Id, *, user_id: Id | None = None) -> str | None:
        """Take a memory and its sources out of all recall, reversibly. Returns the withdrawal's id."""
        if ids := self._owner(memory_id, user_id):
            with self._runtime.write(ids, create=False) as ledger:
                for memory in ledger.memories.with_ids([str(memory_id)]):
                    return memory.withdrawal_id or withdraw(ledger, [memory], is_common=self._runtime.encoder.is_common)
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

    def pause(self, user_id: Id = MISSING) -> None:
        """Stop remembering and recalling for a user. Boundaries still hold, and nothing is deleted."""
        self._update_user(user_id, paused=True)

    def resume(self, user_id: Id = MISSING) -> None:
        self._update_user(user_id, paused=False)

    def get_consent(self, user_id: Id = MISSING) -> Consent:
        with self._runtime.database.transaction() as connection:
            user = read_user(connection, check_id(user_id, "user_id"))
        return Consent(user["paused"], check_categories(user["blocked"]))

    def set_consent(self, user_id: Id = MISSING, *, blocked_categories: Iterable[MemoryCategory | str]) -> None:
        """Set the categories that this user does not allow. What is already in them is withdrawn until they do."""
        blocked = check_categories(blocked_categories)
        with self._runtime.write_many(self._update_user(user_id, blocked=sorted(blocked)), create=False) as ledgers:
            for ledger, category in product(ledgers.values(), MemoryCategory):
                if category not in blocked:
                    restore(ledger, f"blocked:{category}")
                elif memories := ledger.memories.find(category=category, withdrawal_id=None):
                    withdraw(
                        ledger, memories, is_common=self._runtime.encoder.is_common, withdrawal_id=f"blocked:{category}"
                    )

    def _update_user(self, user_id: Id, **changes: object) -> list[tuple[str, str]]:
        """Returns the user's pairs."""
        user = check_id(user_id, "user_id")
        with self._runtime.database.transaction(write=True) as connection:
            update_user(connection, user, **changes)
            return list_pairs(connection, user_id=user)

    apause = in_thread(pause)
    aresume = in_thread(resume)
    aget_consent = in_thread(get_consent)
    aset_consent = in_thread(set_consent)
    aerase_session = in_thread(erase_session)
    aerase_user = in_thread(erase_user)
    aforget = in_thread(forget)
    awithdraw = in_thread(withdraw)
    alist_withdrawals = in_thread(list_withdrawals)
    aconfirm_withdrawal = in_thread(confirm_withdrawal)
    arestore_withdrawal = in_thread(restore_withdrawal)
