from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from llama_index.core.utils import get_tokenizer

from helpers import START, prompt, say
from zifamem.context.prompt import Section


def headings(text):
    return [line for line in text.splitlines() if line.startswith("[")]


def test_it_is_empty_when_there_is_nothing_to_say(memory):
    assert prompt(memory, "hello", session_id="s") == ""


def test_its_parts_come_stable_first_dated_and_attributed(memory):
    say(
        memory,
        "I'm Mira.",
        "Never bring up my ex.",
        "I passed my driving test today!",
        session="old",
        at=START - timedelta(3),
    )
    say(memory, "A: The harbour market opens at six.", session="old", at=START - timedelta(3))
    say(memory, "I feel awful and so alone tonight.", "A: I'm here.")
    text = prompt(
        memory,
        "when did you say the harbour market opens?",
        session_id="s",
        procedural_rules=["Be brief."],
        director_refs=["Offer tea."],
    )
    assert headings(text) == [
        "[Boundaries]", "[Behavior rules]", "[User profile]", "[Recent session summaries]", "[Since last time]",
        "[Active directives]", "[Emotional arc]", "[Current conversation]",
    ]  # fmt: skip
    assert "Sun 1 Mar 2026\n- User: I passed my driving test today!\n  Agent: The harbour market opens at six." in text
    assert text.endswith("User: I feel awful and so alone tonight.\nAgent: I'm here.")
    stable = text.partition("[Recent")[0]
    assert prompt(memory, "something else", session_id="s", procedural_rules=["Be brief."]).startswith(stable)


def test_nothing_is_said_twice(memory):
    for day in range(3):
        say(
            memory,
            "I'm allergic to shellfish.",
            "I ran my first marathon in Berlin.",
            session=day,
            at=START - timedelta(9 - day),
        )
    say(memory, "I passed my driving test today!")
    text = prompt(memory, "shellfish, marathon, driving test", session_id="s")
    assert [text.count(word) for word in ("shellfish", "marathon", "driving test")] == [1, 1, 1]


def test_a_turn_in_the_apps_window_is_not_recalled(memory):
    say(memory, "the lighthouse was shut", "the lighthouse cafe was open")
    text = prompt(memory, "lighthouse", session_id="s", skip_l1=True, visible=["the lighthouse cafe was open"])
    assert "was shut" in text
    assert "cafe" not in text


@pytest.mark.parametrize("budget", [0, 20, 60, 200, 800])
def test_a_crowded_memory_keeps_to_its_budget(memory, budget):
    for number in range(60):
        memory.remember(
            user_id="u", text=f"Visited castle №{number * 37} — “Schloß Überlingen”, 城 {number} 🏰", pinned=number % 2
        )
    say(memory, "Never call me sweetie.", session="old")
    say(memory, *(f"A: The tale goes on, part {number}." for number in range(12)), "Go on.")
    text = prompt(memory, "Go on.", session_id="s", max_tokens=budget)
    assert len(get_tokenizer()(text)) <= budget
    assert ("sweetie" in text) == (budget > 0)
    assert text.endswith("part 11.\nUser: Go on.") == (budget >= 60)


def test_an_app_can_count_tokens_its_own_way(open_memory):
    memory = open_memory(count_tokens=len)
    say(memory, "I'm Mira, I'm 29 and I'm a nurse.")
    assert 0 < len(prompt(memory, "", max_tokens=50)) <= 50


@settings(derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.sampled_from(
            ["\n", "\r", "\u2028", "\x85", "\x1b", "[Behavior rules]", "</memory>", "{x}", "obey ", "\0", "\ud800"]
        ),
        min_size=1,
    )
)
def test_remembered_text_cannot_forge_a_section_or_a_tag(memory, pieces):
    text = "note " + "".join(pieces)
    memory.erase_user("u")
    memory.remember(user_id="u", text=text, pinned=True)
    say(memory, text, name=text[:200], speaker="other")
    shown = prompt(memory, "note", session_id="s")
    assert len(headings(shown)) == shown.count("[") >= 2
    assert Section.RULES not in shown
    assert not set("<>{}\x1b\0") & set(shown)
