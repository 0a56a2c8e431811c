"""One person's view of their conversations: find any words, and hide or forget them. A pause stops none of this."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial

from zifamem.privacy.blocking import blocked_category, is_block
from zifamem.privacy.forgetting import Forgetter
from zifamem.privacy.redaction import is_blank
from zifamem.privacy.traces import Tracer, Traces
from zifamem.privacy.withdrawal import open_withdrawals
from zifamem.records.clock import Clock
from zifamem.records.inputs import Ids
from zifamem.records.kinds import MemoryCategory
from zifamem.records.memories import MemoryRecord
from zifamem.records.turns import Conversation, ConversationTurn
from zifamem.records.withdrawals import Hold
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.sharing import shared_with
from zifamem.text.secrets import mask
from zifamem.text.segments import without
from zifamem.text.terms import holds_words


@dataclass(frozen=True, slots=True, repr=False)
class Hidden:
    """One withdrawal, with the very words that it holds."""

    withdrawal_id: str
    memories: list[MemoryRecord]
    said: list[tuple[ConversationTurn, str]]
    notes: list[Conversation]
    request: ConversationTurn | None  # if it was asked for in chat
    blocked: MemoryCategory | None
    found: bool


class Review:
    def __init__(self, ledgers: Ledgers, forgetter: Forgetter, clock: Clock, ids: Ids) -> None:
        self._ledgers, self._forgetter, self._clock, self._ids = ledgers, forgetter, clock, ids

    def zone(self) -> tzinfo:
        with self._ledgers.read(self._ids) as ledger:
            return self._clock.zone(ledger.pair.timezone, self._clock.now())

    def generation(self) -> int:
        """It changes when the user is erased."""
        with self._ledgers.read(self._ids) as ledger:
            return ledger.pair.id

    def conversations(self) -> list[Conversation]:
        """Latest first."""
        with self._ledgers.read(self._ids) as ledger:
            return sorted(ledger.conversations.find(), key=lambda found: (found.started_at, found.number), reverse=True)

    def conversation(self, number: int) -> tuple[Conversation, list[ConversationTurn], bool] | None:
        """With its turns, and whether its note and recap are hidden."""
        with self._ledgers.read(self._ids) as ledger:
            for found in ledger.conversations.get([number]):
                return found, ledger.turns.find(conversation=number), bool(ledger.holds.on([number]))
        return None

    def openings(self, conversations: Sequence[Conversation]) -> dict[int, tuple[ConversationTurn | None, int]]:
        """For each, the turn that tells most and is not hidden, and how many it has."""
        with self._ledgers.read(self._ids) as ledger:
            turns = {found.number: ledger.turns.find(conversation=found.number) for found in conversations}
        shown = {number: [turn for turn in own if not turn.withdrawal_id] for number, own in turns.items()}
        return {
            number: (max(shown[number], key=lambda turn: turn.telling, default=None), len(own))
            for number, own in turns.items()
        }

    def turns(self, *, numbers: Collection[int] = (), turn_ids: Collection[str] = ()) -> list[ConversationTurn]:
        with self._ledgers.read(self._ids) as ledger:
            return [*ledger.turns.get(numbers), *(turn for key in turn_ids for turn in ledger.turns.find(turn_id=key))]

    def containing(self, query: str) -> tuple[list[MemoryRecord], list[ConversationTurn], list[Conversation]]:
        """All that holds each of the query's words, in any script, whatever their case or accents. Latest first."""
        holds = partial(holds_words, query=query)
        with self._ledgers.read(self._ids) as ledger:
            return (
                ledger.memories.with_evidence(
                    [memory for memory in (*ledger.memories.find()[::-1], *shared_with(ledger)) if holds(memory.text)]
                ),
                [turn for turn in ledger.turns.find()[::-1] if holds(turn.text) and holds(mask(turn.text))],
                [found for found in ledger.conversations.find()[::-1] if holds(f"{found.note} {found.recap}")],
            )

    def hidden(self) -> list[Hidden]:
        """Latest first."""
        with self._ledgers.read(self._ids) as ledger:
            holds: dict[str, list[Hold]] = defaultdict(list)
            for hold in ledger.holds.find():
                holds[hold.withdrawal_id].append(hold)
            found = []
            for withdrawal in reversed(open_withdrawals(ledger)):
                own = holds[withdrawal.withdrawal_id]
                asked = {hold.record for hold in own if hold.asks}
                found.append(
                    Hidden(
                        withdrawal.withdrawal_id,
                        withdrawal.memories,
                        [(turn, _held_words(turn, own)) for turn in withdrawal.turns],
                        ledger.conversations.get([hold.record for hold in own]),
                        next((turn for turn in withdrawal.turns if turn.number in asked), None),
                        blocked_category(withdrawal.withdrawal_id),
                        withdrawal.found,
                    )
                )
        return found

    def take_out_turn(self, turn_id: str, *, for_good: bool) -> bool:
        """Hide or erase a message, with the reply to it and what was learned from it. False if nothing was to do."""

        def plan(ledger: Ledger, tracer: Tracer) -> Traces | None:
            turn = ledger.turns.last(turn_id=turn_id)
            if turn is None or not turn.text or (turn.redacted and is_blank(turn.text)):
                return None
            held = [
                (hold.start, hold.end) for hold in ledger.holds.on([turn.number]) if not is_block(hold.withdrawal_id)
            ]
            if not (for_good or without((0, len(turn.text)), held)):
                return None
            return tracer.trace(ledger, ledger.memories.citing([turn.number]), {turn.number: [(0, len(turn.text))]})

        return self._forgetter.take_out(self._ids, plan, for_good=for_good)

    def take_out_notes(self, number: int, *, for_good: bool) -> bool:
        """Hide or erase a conversation's note and recap."""

        def plan(ledger: Ledger, tracer: Tracer) -> Traces | None:
            for found in ledger.conversations.get([number]):
                if (found.note or found.recap) and (for_good or not ledger.holds.on([number])):
                    return Traces(conversations=[replace(found, note="", recap="")])
            return None

        return self._forgetter.take_out(self._ids, plan, for_good=for_good)


def _held_words(turn: ConversationTurn, holds: Sequence[Hold]) -> str:
    whole, text = (0, len(turn.text)), mask(turn.text)
    free = without(whole, [(hold.start, hold.end) for hold in holds if hold.record == turn.number])
    return " … ".join(text[start:end].strip() for start, end in without(whole, free))
