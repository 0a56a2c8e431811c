"""Random operations, checked against a model that is simple enough to be plainly right."""

import json
from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from helpers import START, prompt, say

PAIRS = st.sampled_from([("a", "x"), ("a", "y"), ("b", "x")])
CITIES = ["Oslo", "Porto", "Quito", "Lagos"]


def test_isolation_supersession_and_erasure(open_memory):
    writer, reader = open_memory(), open_memory()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.said = {}  # pair to a list of (day, turn id, city), in arrival order
            self.forgotten_until = {}  # pair to the day when a forgotten city was last said
            for user in "ab":
                writer.erase_user(user)

        def current(self, pair):
            latest = max(reversed(self.said.get(pair, [])), key=lambda entry: entry[0], default=None)
            return latest and latest[2]

        @rule(pair=PAIRS, city=st.sampled_from(CITIES), day=st.integers(0, 20))
        def tell(self, pair, city, day):
            day += self.forgotten_until.get(pair, 0)
            turn = say(
                writer, f"I live in {city}.", user=pair[0], agent_id=pair[1], session=day % 3, at=START + timedelta(day)
            )
            self.said.setdefault(pair, []).append((day, turn.turn_id, city))

        @rule(pair=PAIRS, which=st.integers(0, 50))
        def delete(self, pair, which):
            if (entries := self.said.get(pair)) and pair not in self.forgotten_until:
                writer.delete_turn(user_id=pair[0], agent_id=pair[1], turn_id=entries.pop(which % len(entries))[1])

        @rule(pair=PAIRS)
        def forget(self, pair):
            for memory in writer.list_memories(user_id=pair[0], agent_id=pair[1], category="user_identity"):
                writer.forget(memory.memory_id)
                self.forgotten_until[pair] = max(day for day, _, _ in self.said[pair]) + 1
                self.said[pair] = [
                    (day, turn, None if city == memory.value else city) for day, turn, city in self.said[pair]
                ]

        @rule(user=st.sampled_from("ab"))
        def erase(self, user):
            writer.erase_user(user)
            for known in (self.said, self.forgotten_until):
                for pair in [pair for pair in known if pair[0] == user]:
                    del known[pair]

        @rule(pair=PAIRS)
        def end_and_work(self, pair):
            writer.end_session(user_id=pair[0], agent_id=pair[1], session_id=0)
            writer.flush()

        @invariant()
        def agrees(self):
            for user, agent in [("a", "x"), ("a", "y"), ("b", "x")]:
                current, told = self.current((user, agent)), {city for _, _, city in self.said.get((user, agent), [])}
                assert reader.get_profile(user_id=user, agent_id=agent).identity.get("city") == current
                held = json.dumps([part for part in reader.export_user(user)["agents"] if part["agent_id"] == agent])
                assert {city for city in CITIES if city in held} == told - {None}
                for line in prompt(
                    reader, "Where do I live?", user, agent_id=agent, at=START + timedelta(999)
                ).splitlines():
                    assert all(
                        city == current or "(no longer" in line or "(since" in line for city in CITIES if city in line
                    )

    run_state_machine_as_test(
        Machine,
        settings=settings(derandomize=True, max_examples=15, stateful_step_count=20, deadline=None, database=None),
    )
