from datetime import timedelta

import pytest

from helpers import known, memory_about, prompt, recalled, said, say
from scripted_langchain import ScriptedChatModel
from zifamem import EmotionSignal, MemoryStatus
from zifamem_langchain import ZifaMemoryMiddleware

FATHER = [
    "had a call with my father and I feel awful",
    "my father rang, I'm miserable",
    "spoke to my father and cried",
    "my father called and I feel so sad",
]


def arrival(memory):
    return memory.arrive(user_id="u").to_prompt()


def daily(memory, clock, *texts):
    for text in texts:
        say(memory, text)
        clock.advance(days=1)


def test_arriving_gives_the_persona_the_time_the_feeling_threads_and_the_note(memory, clock):
    memory.remember(user_id="u", text="Juniper is dry-witted and loves tide pools", category="persona", pinned=True)
    say(memory, "My interview is tomorrow.", "A: I promise I'll ask how the audition went.", "I'm terrified.")
    left = memory.leave(user_id="u", session_id="s", note="Go gently.")
    assert (len(left.unresolved), left.note) == (2, "Go gently.")
    assert "check-in" in left.needs
    clock.advance(days=2)
    text = arrival(memory)
    for part in (
        "[About the agent]\n- Juniper",
        "2 days ago",
        "left feeling afraid",
        "This was yesterday",
        "audition",
        "Go gently.",
    ):
        assert part in text
    assert text.count("interview") == 1
    assert not any("Juniper" in item for item in known(memory))


def test_a_wrapper_arrives_on_a_conversations_first_turn_even_in_one_endless_session(memory, clock):
    from langchain.agents import create_agent

    model = ScriptedChatModel()
    agent = create_agent(model, middleware=[ZifaMemoryMiddleware(memory=memory, user_id="u")])
    seen = []
    for days, text in ((0, "My interview is tomorrow."), (2, "hello"), (0, "nice weather")):
        clock.advance(days=days)
        agent.invoke({"messages": [text]})
        seen.append("This was yesterday" in model.last_prompt)
    assert seen == [False, True, True]


@pytest.mark.parametrize(
    ("turns", "closed"),
    [
        (["The interview went really well!"], True),
        (["A: How did the interview go?", "not bad"], True),
        (["I baked bread."], False),
    ],
)
def test_a_thread_closes_when_its_outcome_is_told(memory, clock, turns, closed):
    say(memory, "My interview is tomorrow.")
    clock.advance(days=2)
    say(memory, *turns)
    clock.advance(days=1)
    assert ("This was 2 days ago" not in arrival(memory)) == closed
    memory.flush()
    assert bool(memory_about(memory, "is tomorrow").resolved_by) == closed


def test_a_stale_thread_lapses_and_its_event_stays_listed(memory, clock):
    say(memory, "My interview is tomorrow.")
    clock.advance(days=30)
    assert "no word" not in arrival(memory)
    assert memory_about(memory, "interview")


def test_consolidation_merges_with_the_evidence_and_is_safe_to_repeat(memory, clock):
    daily(
        memory,
        clock,
        "I swim every morning.",
        "I swim every morning before work.",
        "I like red wine.",
        "I like white wine.",
    )
    assert memory.consolidate(user_id="u").merged == 1
    assert len(memory_about(memory, "swim").evidence) == 2
    before = memory.export_user("u")
    assert len(known(memory)) == 3
    assert memory.consolidate(user_id="u").merged == 0
    assert memory.export_user("u") == before
    assert memory.consolidate_due() == {}


def test_consolidation_settles_a_missed_contradiction(memory, clock):
    memory.remember(user_id="u", text="User has a bicycle", category="fact")
    clock.advance(days=1)
    memory.remember(user_id="u", text="User got rid of their bike", category="fact")
    assert len(known(memory)) == 2
    assert memory.consolidate_due()["u", "default"].replaced == 1
    assert known(memory) == ["User got rid of their bike"]


def test_old_minor_episodes_roll_up_and_come_back_if_one_is_erased(memory, clock):
    daily(
        memory,
        clock,
        "I lost my wallet today.",
        "I crashed my bike today.",
        "I missed my flight today.",
        "We got engaged today!",
    )
    clock.advance(days=150)
    assert memory.consolidate(user_id="u").rolled_up == 1
    assert [text[:14] for text in known(memory)] == ["In March 2026:", "We got engaged"]
    assert "wallet" in recalled(memory, "when did I lose my wallet?")[0]
    (wallet,) = [
        item
        for item in memory.list_memories(user_id="u", history=True)
        if item.status is MemoryStatus.ARCHIVED and "wallet" in item.text
    ]
    memory.forget(wallet.memory_id)
    assert len(known(memory)) == 3
    assert "wallet" not in str(memory.export_user("u"))


def test_a_pattern_is_found_with_no_call_and_goes_with_its_evidence(memory, clock):
    daily(memory, clock, *FATHER[:2], "stopped by the market")
    memory.flush()
    assert not known(memory, category="emotional_pattern")
    daily(memory, clock, *FATHER[2:])
    memory.flush()
    pattern = memory_about(memory, "tends to")
    assert pattern.text == "Talk of their father tends to leave the user low"
    assert len({item.conversation for item in pattern.evidence}) == 4
    assert pattern.text in prompt(memory, "hello")
    for item in pattern.evidence[:2]:
        memory.delete_turn(user_id="u", turn_id=item.turn_id)
    memory.consolidate(user_id="u")
    assert not known(memory, category="emotional_pattern")


def test_a_forgotten_pattern_is_not_drawn_again(memory, clock):
    daily(memory, clock, *FATHER)
    memory.flush()
    memory.forget(memory_about(memory, "tends to").memory_id)
    daily(memory, clock, FATHER[0])
    memory.flush()
    assert not known(memory, category="emotional_pattern")
    assert said(memory)[:4] == FATHER


def test_a_theme_is_reported_on_arrival(memory, clock):
    daily(
        memory,
        clock,
        *(f"{doing} the allotment" for doing in ("went to", "back from", "weeding at", "heading to", "watering")),
    )
    memory.flush()
    assert "Noticed meanwhile: User often talks about the allotment" in arrival(memory)


def test_strength_fades_slower_with_arousal_and_spaced_use_and_not_at_all_for_some(memory, clock):
    def add(text, category="life_event", arousal=0.3, **options):
        return memory.remember(
            user_id="u", text=text, category=category, emotion=EmotionSignal(arousal=arousal), **options
        ).memory_id

    ids = [
        add("Saw a heron"),
        add("Crashed the car", arousal=1),
        add("Visited Bath"),
        add("Has asthma", "health"),
        add("Met Bo", pinned=True),
    ]
    for _ in range(4):
        clock.advance(days=20)
        say(memory, "A: Mm.", used=[ids[2]])
    plain, aroused, used, health, pinned = (memory.get_memory(memory_id).strength for memory_id in ids)
    assert plain == pytest.approx(0.5 / 5**0.5)
    assert plain < min(aroused, used) <= max(aroused, used) < health == pinned == 0.5


def test_retention_is_opt_in_and_removes_the_weakest_first(open_memory, clock):
    memory = open_memory()
    daily(memory, clock, "I have asthma.", "I lost my wallet today.", "I keep bees.")
    clock.advance(days=60)
    assert memory.consolidate(user_id="u").removed == 0
    memory = open_memory(keep_turns_days=30, max_memories=2)
    say(memory, "hello")
    memory.consolidate(user_id="u")
    assert (said(memory), known(memory)) == (["hello"], ["I have asthma.", "I keep bees."])
    clock.advance(days=1)
    memory.flush()
    clock.advance(days=31)
    memory.flush()
    assert said(memory) == []


def test_affect_has_momentum_and_a_mood_that_relaxes_and_lasts_across_restarts(open_memory, clock):
    memory = open_memory()
    say(memory, "I'm training for a marathon.", *["I feel awful and hopeless."] * 5)
    low = memory.get_affect(user_id="u")
    assert max(low.valence, low.mood) < -0.3
    assert low.dominance < 0
    assert "mood has been low" in prompt(memory, "hi")
    assert low.appraisal.novelty < 0.1
    say(memory, "my marathon training run went well", emotion=EmotionSignal("happy", valence=0.9))
    lifted = open_memory().get_affect(user_id="u")
    assert lifted.momentum > 0.2
    assert lifted.appraisal.goal_relevance > 0.6 > low.appraisal.goal_relevance
    clock.advance(days=20)
    assert abs(memory.get_affect(user_id="u").mood) < 0.05


def test_affect_and_momentum_are_signals_only_in_the_congruent_setting(open_memory):
    say(open_memory(), "the concert was wonderful, such a joy!", "I feel miserable.")
    for mood in ("supportive", "congruent"):
        signals = open_memory(mood=mood).recall(user_id="u", query="the concert")[0].signals
        assert (signals["affect"] < 0, signals["momentum"] < 0) == (mood == "congruent",) * 2


def test_links_bring_along_memories_that_share_a_person_or_were_used_together(open_memory):
    memory = open_memory()
    say(memory, "My sister Ana is a pilot.", "I keep bees.", "My sister Ana loves opera.", "I play the violin.")
    assert any("opera" in text for text in recalled(memory, "aviation jobs"))
    assert not any("opera" in text for text in recalled(open_memory(disabled_signals=["links"]), "aviation jobs"))
    assert "I play the violin." not in recalled(memory, "beekeeping")
    for _ in range(3):
        say(
            memory,
            "A: Mm.",
            used=[memory_about(memory, word).memory_id for word in ("bees", "violin")],
            session="other",
        )
    assert "I play the violin." in recalled(memory, "beekeeping")


def test_revisiting_a_memory_in_another_mood_shifts_its_emotion_and_keeps_the_first(memory, clock):
    daily(memory, clock, "I got fired from the bank today and I'm devastated.")
    first = memory_about(memory, "fired").emotion
    daily(memory, clock, "Getting fired from the bank was the best thing ever, I'm so happy!")
    memory.flush()
    shifted = memory.list_memories(user_id="u")[0]
    assert shifted.first_emotion == first
    assert shifted.emotion.valence > first.valence + 0.3


def test_the_timeline_traces_trust_and_a_conflict_stays_open_until_repaired(memory, clock):
    daily(memory, clock, "I've never told anyone how lonely I feel.", "I passed my driving test today!")
    hurt = say(memory, "You really hurt me when you joked about that.")
    clock.advance(days=40)
    timeline = memory.timeline(user_id="u")
    assert timeline.points[0].trust > 0.3 > timeline.trust
    assert timeline.points[-1].moved_by["trust"] == [hurt.turn_id]
    assert (len(timeline.milestones), len(timeline.open_conflicts)) == (1, 1)
    assert "Not yet repaired" in arrival(memory)
    say(memory, "Sorry I snapped at you, we're good.", "I missed you, you mean so much to me.")
    mended = memory.timeline(user_id="u")
    assert not mended.open_conflicts
    assert mended.trust > timeline.trust
    assert mended.attachment > timeline.attachment


def test_reactions_in_chat_reinforce_weaken_and_correct(memory):
    say(memory, "I love jazz.", "I have a ferret.")
    jazz, ferret = memory_about(memory, "jazz"), memory_about(memory, "ferret")
    say(memory, "A: Put on some jazz.", "that helped", used=[jazz.memory_id, ferret.memory_id])
    assert memory_about(memory, "jazz").strength > jazz.strength
    assert memory_about(memory, "ferret").strength == ferret.strength
    say(memory, "A: How is your ferret?", used=[jazz.memory_id, ferret.memory_id])
    say(memory, "That's not right. I have a rabbit.")
    assert known(memory) == ["I love jazz.", "I have a rabbit."]


def test_feedback_from_the_app(memory):
    say(memory, "I love jazz.")
    jazz = memory_about(memory, "jazz")
    reply = say(memory, "A: Jazz, then.", used=[jazz.memory_id])
    assert memory.feedback(user_id="other", memory_ids=[jazz.memory_id], reaction="wrong") == 0
    assert memory.feedback(user_id="u", turn_id=reply.turn_id, reaction="unhelpful") == 1
    assert memory_about(memory, "jazz").strength < jazz.strength
    memory.feedback(user_id="u", turn_id=reply.turn_id, correction="User loves soul")
    assert memory.get_profile(user_id="u").preferences["likes"] == ["soul"]
    with pytest.raises(ValueError, match="helpful"):
        memory.feedback(user_id="u", reaction="meh")


def test_the_kind_of_support_that_the_user_wants_shows_in_the_context(memory, clock):
    say(memory, "I feel awful. Just tell me what to do.")
    assert "practical advice" in prompt(memory, "hi")
    clock.advance(minutes=1)
    memory.feedback(user_id="u", support="distraction")
    assert "cheered up" in prompt(memory, "hi")
    assert "practical advice" not in prompt(memory, "hi")
    say(memory, "I don't want advice", at=clock.now + timedelta(minutes=1))
    assert any(part in prompt(memory, "hi") for part in ("listened to", "don't want advice"))


def test_mood_survives_a_restart_when_memories_outnumber_the_turns_that_it_reads(open_memory, monkeypatch):
    monkeypatch.setattr("zifamem.affect.current._MOOD_ROWS", 3)
    memory = open_memory()
    say(memory, "I love jazz.", "I live in Leeds.", "I'm allergic to shellfish.", *["I feel awful and hopeless."] * 3)
    assert open_memory().get_affect(user_id="u").mood < -0.1
