"""A simulated year of daily chat for each of a few personas: does memory stay clean, current and quick?"""

import re
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import fmean, median
from typing import Any

from zifamem.apps.evaluation.harness import Harness, Score
from zifamem.apps.evaluation.simulated_life import CHANGES_JOB_ON, MOVES_ON, PERSONAS, Persona, day_of_chat
from zifamem.memory import ZifaMemory
from zifamem.records.kinds import Kind
from zifamem.text.prompt_safety import estimate_tokens
from zifamem.text.terms import term_set

_START, _DAYS = datetime(2025, 1, 1, 18, tzinfo=UTC), 365


def run(path: Path, harness: Harness) -> list[Score]:
    """`path` is unused: the chat is generated."""
    results: dict[str, list[float]] = {}
    for persona in harness.track(PERSONAS):
        with harness.open() as memory:
            for measure, value in _live(memory, persona).items():
                results.setdefault(measure, []).append(value)
    return [Score(measure, fmean(values), len(values)) for measure, values in results.items()]


def _live(memory: ZifaMemory, persona: Persona) -> dict[str, float]:
    ids: dict[str, Any] = {"user_id": persona.name, "session_id": "one for ever"}
    sizes: list[list[int]] = [[] for _ in range(13)]
    seconds: list[list[float]] = [[] for _ in range(13)]
    stale = contexts = 0
    for day in range(_DAYS):
        at, chat = _START + timedelta(day), day_of_chat(persona, day)
        outdated = [*persona.cities[: day > MOVES_ON], *persona.jobs[: day > CHANGES_JOB_ON]]
        for (_, text), (_, reply) in zip(chat[::2], chat[1::2], strict=True):
            started = time.perf_counter()
            memory.record_turn(**ids, speaker="user", text=text, at=at)
            context = memory.get_context(**ids, query=text, at=at)
            memory.record_turn(**ids, speaker="agent", text=reply, at=at, used=context.memory_ids)
            seconds[day // 30].append(time.perf_counter() - started)
            sizes[day // 30].append(estimate_tokens(context.to_prompt()))
            stale, contexts = stale + _shows_stale(context.to_prompt(), outdated), contexts + 1
        memory.flush()
    end = _START + timedelta(_DAYS)
    for query in ("Where do I live?", "What is my job?"):
        stale += _shows_stale(
            memory.get_context(user_id=persona.name, query=query, at=end).to_prompt(),
            [persona.cities[0], persona.jobs[0]],
        )
    prompt = memory.get_context(user_id=persona.name, query="what should I order tonight?", at=end).to_prompt()
    memories = memory.list_memories(user_id=persona.name, at=end)
    # Told apart by the simulation's own knowledge of which likes there are, and otherwise by words and date.
    facts = Counter(
        next((like for like in persona.likes if like in item.text), (term_set(item.text), item.event_date))
        for item in memories
        if item.kind != Kind.THEME
    )
    patterns = [item.text for item in memories if item.kind == Kind.PATTERN]
    planted = [
        text
        for text in patterns
        if persona.pattern and persona.pattern[0] in text and ("low" not in text.split()) == persona.pattern[2]
    ]
    return {
        "duplicate memories, share": 1 - len(facts) / facts.total(),
        "contexts with a stale fact shown as current, share": stale / contexts,
        "first-week allergy and boundary still shown": persona.allergy in prompt and persona.off_limits in prompt,
        **({"planted pattern found": bool(planted)} if persona.pattern else {}),
        "other patterns found": len(patterns) - len(planted),
        "context size, month 12 over month 1": fmean(sizes[11]) / fmean(sizes[0]),
        "turn time, month 12 over month 1": median(seconds[11]) / median(seconds[0]),
    }


def _shows_stale(prompt: str, outdated: list[str]) -> bool:
    return any(
        re.search(rf"\b{word}\b", line) and "(no longer" not in line and "(since" not in line
        for line in prompt.splitlines()
        for word in outdated
    )
