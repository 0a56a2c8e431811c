"""The background job that has an LLM read conversations, a chunk a call."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from zifamem.consolidation.summary import as_shown
from zifamem.extraction.llm import LLMMemoryExtractor
from zifamem.extraction.llm_answer import Answer
from zifamem.extraction.llm_request import Chunk, fitting_memories, fitting_turns
from zifamem.ingest.conversations import wrap_up
from zifamem.ingest.learning import LONGEST_UNREFINED, TURNS_A_CALL
from zifamem.ingest.overruling import Overruler, provisional
from zifamem.ingest.reading import Finding
from zifamem.ingest.relearning import readable_turns
from zifamem.records.clock import Clock
from zifamem.records.errors import LLMUnavailableError, Report, UnusableAnswerError, describe
from zifamem.records.inputs import Ids
from zifamem.records.kinds import BOUNDARIES, DERIVED
from zifamem.records.memories import MemoryRecord, MemoryStatus
from zifamem.records.turns import LEAD_IN_TURNS, Conversation, ConversationTurn, Speaker
from zifamem.storage.ledger import Ledger
from zifamem.storage.ledgers import Ledgers
from zifamem.storage.work import Job
from zifamem.storage.working_set import WorkingSet
from zifamem.text.terms import term_set
from zifamem.tracing import span

_CHUNK_TURNS, _NEAREST = 40, 60
_TRIES = 4  # the whole chunk twice, then its first half, then its first quarter


class Refiner:
    def __init__(
        self,
        ledgers: Ledgers,
        extractor: LLMMemoryExtractor,
        overruler: Overruler,
        clock: Clock,
        report: Report,
        instructions: str,
    ) -> None:
        self._ledgers, self._extractor, self._overruler = ledgers, extractor, overruler
        self._clock, self._report, self._instructions = clock, report, instructions
        self._resting_until = clock.now()

    def refine(self, pair: int) -> datetime | None:
        if not (ids := self._ledgers.ids_of(pair)):
            return None
        with self._ledgers.view(ids) as (ledger, working_set):
            if ledger.pair.paused or not (conversation := _next(ledger)[0]):
                return None
            turns, epoch = _next_turns(ledger, conversation), ledger.pair.epoch
            chunk = _chunk(ledger, working_set, conversation, turns)
        try:
            answer = self._ask(chunk) if chunk else Answer()
        except LLMUnavailableError:
            raise
        except Exception as error:  # the app's provider can raise anything
            gave_up = self._note_failure(ids, conversation, turns, error)
            if not (gave_up or isinstance(error, UnusableAnswerError)):
                raise  # the server may need time
            self._report("Reading by the LLM", error)
            return self._clock.now()
        findings = self._overruler.findings(answer, ledger.pair)

        with self._ledgers.write(ids, create=False) as ledger:
            texts = [turn.text for turn in ledger.turns.get([turn.number for turn in turns])]
            # If anything was erased or edited during the call, its answer may hold the old words. So ask again.
            undisturbed = (ledger.pair.id, ledger.pair.epoch, texts) == (pair, epoch, [turn.text for turn in turns])
            for latest in ledger.conversations.get(
                [conversation.number] if undisturbed and not ledger.pair.paused else []
            ):
                if latest.refined_to == conversation.refined_to:
                    self._store(ledger, latest, turns, chunk, answer, findings)
            waiting, ready = _next(ledger)
        delay = timedelta() if ready or not undisturbed else LONGEST_UNREFINED
        return self._clock.now() + delay if waiting else None

    def _ask(self, chunk: Chunk) -> Answer:
        if (wait := (self._resting_until - self._clock.now()).total_seconds()) > 0:
            raise LLMUnavailableError("The LLM's server asked for a pause.", wait)
        try:
            with span("refine") as counts:
                counts["turns"] = len(chunk.turns)
                return self._extractor.read(chunk, self._instructions)
        except LLMUnavailableError as error:
            self._resting_until = self._clock.now() + timedelta(seconds=error.wait)
            raise

    def _store(
        self,
        ledger: Ledger,
        conversation: Conversation,
        turns: Sequence[ConversationTurn],
        chunk: Chunk | None,
        answer: Answer,
        findings: Sequence[Finding],
    ) -> None:
        last = turns[-1].number if turns else conversation.last_turn
        conversation = replace(conversation, refined_to=last, failures=0)
        if chunk:
            spoken = [turn.number for turn in chunk.turns if turn.speaker is Speaker.USER]
            conversation = replace(
                conversation,
                read_from=conversation.read_from or turns[0].number,
                recap=self._overruler.allowed_recap(answer, ledger.pair) or conversation.recap,
                in_story=spoken[-1] in answer.fiction if last == conversation.last_turn else conversation.in_story,
            )
        ledger.conversations.save(conversation)
        if chunk:
            self._overruler.apply(ledger, chunk, answer, findings)
            for closed in (found for found in ledger.conversations.get([conversation.number]) if found.closed):
                ledger.conversations.save(wrap_up(ledger, closed))
                ledger.request(Job.CONSOLIDATE)

    def _note_failure(self, ids: Ids, seen: Conversation, turns: Sequence[ConversationTurn], error: Exception) -> bool:
        """Returns whether the turns were set aside. They keep their local reading."""
        with self._ledgers.write(ids, create=False) as ledger:
            for latest in ledger.conversations.get([seen.number]):
                if latest.refined_to != seen.refined_to:
                    return False
                if latest.failures + 1 < (_TRIES if len(turns) > 1 else 2):
                    ledger.conversations.save(replace(latest, failures=latest.failures + 1))
                    return False
                set_aside = [*latest.set_aside, (turns[0].number, turns[-1].number, describe(error))]
                ledger.conversations.save(replace(latest, refined_to=turns[-1].number, failures=0, set_aside=set_aside))
        return True


def _next(ledger: Ledger) -> tuple[Conversation | None, bool]:
    """The conversation to read, and whether it is worth a call yet."""
    unread = ledger.conversations.unrefined()
    for found in unread:
        if found.closed or found.failures or ledger.turns.count_after(found.refined_to, found.number) >= TURNS_A_CALL:
            return found, True
    return next(iter(unread), None), False


def _next_turns(ledger: Ledger, conversation: Conversation) -> list[ConversationTurn]:
    turns = ledger.turns.after(conversation.refined_to, limit=_CHUNK_TURNS, conversation=conversation.number)
    return turns[: max(1, fitting_turns(turns) >> max(0, conversation.failures - 1))]


def _chunk(
    ledger: Ledger, working_set: WorkingSet, conversation: Conversation, turns: Sequence[ConversationTurn]
) -> Chunk | None:
    """None if there is nothing of the user's real life in it to send."""
    if not turns or ledger.conversations.is_story(conversation.session_id):
        return None
    before = [
        turn for turn in ledger.turns.before(turns[0], limit=LEAD_IN_TURNS) if turn.conversation == conversation.number
    ]
    readable = readable_turns([*before[::-1], *turns])
    # A request that the local model could match with nothing is the LLM's to understand.
    for key in {turn.withdrawal_id for turn in turns if turn.withdrawal_id}:
        if all(hold.asks for hold in ledger.holds.find(withdrawal_id=key)):
            readable |= {
                turn.number for turn in turns if turn.withdrawal_id == key and len(ledger.holds.on([turn.number])) == 1
            }
    before, turns = (
        [turn for turn in some if turn.number in readable and turn.eligible and turn.metadata.get("story") is not True]
        for some in (before[::-1], turns)
    )
    if not any(turn.speaker is Speaker.USER for turn in turns):
        return None
    # What was set aside would get this request refused too, and so might the summary.
    aside = [
        range(low, high + 1) for found in ledger.conversations.with_set_aside() for low, high, _ in found.set_aside
    ]
    before = [turn for turn in before if not any(turn.number in stretch for stretch in aside)]
    known = [
        memory for memory in _known(ledger, working_set, turns) if not any(memory.turn in stretch for stretch in aside)
    ]
    return Chunk(turns, before, known, "" if conversation.failures > 1 else as_shown(ledger, conversation).recap)


def _known(ledger: Ledger, working_set: WorkingSet, turns: Sequence[ConversationTurn]) -> list[MemoryRecord]:
    """What held before these turns, and is likeliest to be changed by them."""
    table, rows = working_set.rows, working_set.memory_rows
    rows = rows[table["present"][rows] & ~table["past"][rows] & ~table["story"][rows]]
    said = [working_set.row_of(turn.number) for turn in turns if turn.speaker is Speaker.USER]
    nearness = (working_set.vectors[rows] @ working_set.vectors[said].T).max(axis=1, initial=0)
    nearness += np.isin(rows, rows[-10:]) * 0.1
    near: dict[int, float] = dict(zip(table["number"][rows].tolist(), nearness.tolist(), strict=True))
    local = provisional(ledger, turns)
    displaced = ledger.memories.referring_to(
        [*(memory.memory_id for memory in local), *(turn.turn_id for turn in turns)]
    )
    essential = ledger.memories.related(["name", "pronouns", "age", "job", "workplace", "city", "status"], (), 30)
    essential = [*essential, *ledger.memories.of_kinds(BOUNDARIES, status=MemoryStatus.CURRENT)]
    candidates = [*displaced, *essential, *ledger.memories.get(sorted(near, key=near.__getitem__)[-_NEAREST:])]
    first, words = (
        {memory.number for memory in (*displaced, *essential)},
        term_set(" ".join(turn.text[:2000] for turn in turns)),
    )
    skipped, later = {memory.number for memory in local}, {memory.number for memory in displaced}
    known = {
        memory.number: memory
        for memory in candidates
        if memory.number not in skipped
        and (
            memory.status is MemoryStatus.CURRENT
            or memory.number in later
            or (memory.valid_until or memory.said_at) > turns[-1].created_at
        )
        and memory.created_at <= turns[-1].created_at
        and not (memory.withdrawal_id or memory.story or memory.kind in DERIVED or memory.owner is not Speaker.USER)
    }

    def likelihood(memory: MemoryRecord) -> float:
        return (memory.number in first) + near.get(memory.number, 0) + 0.1 * min(3, len(term_set(memory.text) & words))

    return fitting_memories(sorted(known.values(), key=likelihood, reverse=True))
