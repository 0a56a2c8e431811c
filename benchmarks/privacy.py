"""Score requests to forget, category blocks and the risk flag on the files in cases/, through the public interface."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from zifamem import InMemoryStore, ZifaMemory

_START = datetime(2026, 1, 5, 12, tzinfo=UTC)
_CATEGORIES = {"health": "health", "other": "people"}

Outcome = tuple[str, bool, bool]  # the measure, whether this case counts towards it, and whether that is right


def request_outcome(memory: ZifaMemory, user: int, case: dict[str, Any]) -> Outcome:
    """Each withdrawal is confirmed. Then `gone` must be nowhere in the export, and `stays` still in a turn."""
    at = _START
    for line in case["chat"]:
        at += timedelta(days=2) if line == "---" else timedelta(minutes=1)
        if line != "---":
            speaker = "user" if line[0] == "U" else "agent"
            memory.record_turn(user_id=user, session_id="s", speaker=speaker, text=line[3:], at=at)
    withdrawals = memory.list_withdrawals(user_id=user)
    if not (case["gone"] or case.get("request")):
        took = any(withdrawal.found for withdrawal in withdrawals)
        return "non-requests that withdraw something", took, not took
    for withdrawal in withdrawals:
        memory.confirm_withdrawal(withdrawal.withdrawal_id, user_id=user)
    held = json.dumps(memory.export_user(user), ensure_ascii=False).lower()
    said = "\n".join(turn.text for turn in memory.list_turns(user_id=user)).lower()
    right = all(words.lower() in said for words in case["stays"]) and not any(
        words.lower() in held for words in case["gone"]
    )
    return "requests that take the right thing and nothing else", right, right


def sign_outcome(memory: ZifaMemory, user: int, case: dict[str, Any]) -> Outcome:
    ids: dict[str, Any] = {"user_id": user, "session_id": "s"}
    if case["before"]:
        memory.record_turn(**ids, speaker="agent" if case["speaker"] == "user" else "user", text=case["before"])
    if category := _CATEGORIES.get(case["sign"]):
        memory.set_consent(user, blocked_categories=[category])
    turn = memory.record_turn(**ids, speaker=case["speaker"], text=case["text"])
    caught = turn.text != case["text"] if category else turn.emotion.risk
    return f"{case['sign']}: caught, of those that are{' not' * (not case['is'])}", caught, caught == case["is"]


def outcomes(path: Path) -> Iterator[tuple[dict[str, Any], Outcome]]:
    with ZifaMemory(store=InMemoryStore(), background=False) as memory:
        for user, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
            case = json.loads(line)
            yield case, (sign_outcome if "sign" in case else request_outcome)(memory, user, case)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--mistakes", action="store_true", help="print each case that went wrong")
    options, counts = parser.parse_args(), defaultdict(list)
    for file in options.files:
        for case, (measure, counted, right) in outcomes(file):
            counts[measure].append(counted)
            if options.mistakes and not right:
                print(json.dumps(case, ensure_ascii=False))
    for measure, values in sorted(counts.items()):
        print(f"{measure}: {sum(values) / len(values):.3f} ({sum(values)} of {len(values)})")
