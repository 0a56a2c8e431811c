"""What the context quotes of a life, and in what order."""

from datetime import UTC, datetime, timedelta

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.utils import get_tokenizer

from helpers import START, known, memory_about, prompt, said, say
from scripted_langchain import ScriptedChatModel
from zifamem.context import arrival
from zifamem_langchain import ZifaChainMemory, ZifaContext, ZifaMemoryMiddleware

PASTIMES = "pottery archery chess rowing baking juggling fencing knitting sailing origami curling welding".split()  # noqa: SIM905


def days_of(memory, clock, *conversations):
    for turns in conversations:
        say(memory, *turns)
        memory.end_session(user_id="u", session_id="s")
        clock.advance(days=1)


def busy_weeks(memory, clock):
    days_of(
        memory,
        clock,
        *(
            [
                f"I joined a {pastime} club in the old mill, and I go every week.",
                f"A: What do you like about {pastime}?",
            ]
            for pastime in PASTIMES
        ),
    )


def test_a_short_relationship_fits_nearly_whole_and_reads_in_order(memory, clock):
    days_of(memory, clock, ["I keep bees."], ["I got a job at the library!"], ["My brother Tom moved to Perth."])
    text = prompt(memory, "hello", session_id="s")
    places = [text.index(part) for part in ("Wed 4 Mar 2026", "I keep bees.", "Fri 6 Mar", "Tom moved to Perth")]
    assert places == sorted(places)
    assert "library" in text


def test_a_recalled_turn_shows_the_passage_that_answers(memory, clock):
    told = "Still working on my business. I took a short trip to Rome last week to clear my mind a little."
    days_of(memory, clock, [f"Hey! {told} How about you?"])
    busy_weeks(memory, clock)
    assert told in prompt(memory, "Where did I go to clear my mind?", max_tokens=200)


@pytest.mark.parametrize("query", ["Which train did I say I take?", "What did I say about the 7:42?"])
def test_an_answer_comes_with_its_question(memory, clock, query):
    days_of(memory, clock, ["A: Which train do you take to work?", "the 7:42"])
    busy_weeks(memory, clock)
    assert "- Agent: Which train do you take to work?\n  User: the 7:42" in prompt(memory, query, max_tokens=200)


def test_the_default_budget_is_spent_and_kept_to(memory, clock):
    for town in ("Alba", "Bree", "Cork", "Derry", "Ely", "Fife"):
        days_of(memory, clock, [f"Last year I won the {pastime} prize in {town}." for pastime in PASTIMES])
        busy_weeks(memory, clock)
    for number in range(120):
        memory.remember(user_id="u", text=f"Won prize number {number * 7} for {PASTIMES[number % 12]} in the finals")
    assert 800 < len(get_tokenizer()(prompt(memory, "Which prizes did I win?"))) <= 1500


def test_it_tells_how_the_last_conversation_ended(memory, clock):
    busy_weeks(memory, clock)
    days_of(memory, clock, ["A: Will you ring the landlord?", "tomorrow, if i can face it"])
    assert "Will you ring the landlord?\n  User: tomorrow, if i can face it" in prompt(memory, "hi", max_tokens=200)


@pytest.mark.parametrize("message", ["Daniel rang.", "my son rang", "should I text him?"])
def test_a_person_comes_with_who_they_are_and_the_latest_word(memory, clock, message):
    days_of(
        memory,
        clock,
        ["My son Daniel is a plumber."],
        ["Daniel and I had a terrible row about money and he stormed out."],
        ["Daniel came round with flowers and we made it up."],
    )
    busy_weeks(memory, clock)
    say(memory, "been thinking about Daniel", "A: Oh?")
    text = prompt(memory, message, session_id="s", max_tokens=220)
    assert "My son Daniel is a plumber" in text
    assert "we made it up" in text


@pytest.mark.parametrize("budget", [30, 45, 60, 100, 1500])
def test_whoever_has_died_is_never_shown_without_that(memory, clock, budget):
    days_of(memory, clock, ["My wife, Ellen, passed away on March 1st."], ["Ellen always makes the coffee too strong"])
    clock.advance(days=360)
    for query in ("hello", "How does Ellen make coffee?"):
        text = prompt(memory, query, max_tokens=budget)
        assert "passed away" in text or "Ellen" not in text
        assert "passed away" in text or budget < 45


def test_words_of_risk_are_flagged_and_carried_into_the_next_arrival(memory, clock):
    assert say(memory, "Some nights I think it would be simpler if I just did not wake up.").emotion.risk
    assert not say(memory, "A: I'm glad you told me.", "Thank you. Good night.").emotion.risk
    summary = memory.end_session(user_id="u", session_id="s")
    assert "did not wake up" in summary.summary
    assert "grateful" not in summary.summary + summary.emotion_trend
    clock.advance(days=30)
    text = memory.arrive(user_id="u", max_tokens=100).to_prompt()
    assert "did not wake up" in text
    assert "Be gentle" in text


@pytest.mark.parametrize("text", ["this commute is killing me", "I nearly died laughing", "I slept badly again."])
def test_a_figure_of_speech_is_no_risk(memory, text):
    assert not say(memory, text).emotion.risk


def test_days_are_the_users_own(memory):
    late = datetime(2026, 3, 2, 4, 40, tzinfo=UTC)
    say(memory, "I have an interview on Friday.", "I have asthma.", at=late, timezone="America/Chicago")
    text = memory.arrive(user_id="u").to_prompt()
    assert "Sun 1 Mar" in text
    assert "2 Mar" not in text
    assert memory.recall(user_id="u", query="interview")[0].said_at.day == 1


def test_the_agents_idle_remarks_are_no_persona_but_can_be_recalled(memory, clock):
    days_of(memory, clock, ["A: My favourite season is autumn."], ["hello"], ["hello again"])
    assert "autumn" not in prompt(memory, "I feel tired.")
    assert "autumn" in prompt(memory, "What's your favourite season?")


def test_a_common_word_that_keeps_coming_up_is_no_theme(memory, clock):
    things = ("the man in the shop", "the man on the bus", "the man at the door", "the man on TV", "the man outside")
    days_of(memory, clock, *([f"{thing} had a hat"] for thing in things))
    memory.flush()
    assert memory.list_memories(user_id="u", category="reflection") == []


def test_the_same_things_come_in_the_same_order_whatever_the_wording(memory, clock):
    days_of(memory, clock, ["I'm Mira.", "I keep bees."], ["I play the cello."], ["My brother Tom moved to Perth."])
    assert len({prompt(memory, query) for query in ("bees and cello", "my cello, and bees", "how is Tom?")}) == 1


def test_the_middleware_changes_nothing_before_the_latest_message(memory, clock):
    days_of(memory, clock, ["I'm Mira.", "I'm allergic to shellfish."])
    busy_weeks(memory, clock)
    model = ScriptedChatModel()
    middleware = ZifaMemoryMiddleware(memory=memory, user_id="u", max_tokens=200)
    agent = create_agent(model, system_prompt="Be kind.", middleware=[middleware], checkpointer=InMemorySaver())
    asked = ["Where do I go for archery?", "What did I say about chess?", "And about baking?"]
    for text in asked:
        state = agent.invoke({"messages": [text]}, {"configurable": {"thread_id": "t"}})
    assert len({messages[0].text for messages in model.prompts}) == 1
    system, *earlier, latest = model.prompts[-1]
    assert "shellfish" in system.text
    assert earlier == state["messages"][:4]
    assert latest.text.startswith("<memory>")
    assert "baking club" in latest.text
    assert latest.text.endswith("</memory>\n\nAnd about baking?")
    assert said(memory, session_id="t")[::2] == asked


def test_chains_get_the_stable_part_and_the_changing_part_apart(memory, clock):
    days_of(memory, clock, ["I'm Mira.", "I keep bees."])
    values = ZifaContext(memory=memory, user_id="u").invoke("my bees")
    assert values["memory_stable"] == "[User profile]\n- User's name is Mira"
    assert "I keep bees." in values["memory_changing"]
    chain = ZifaChainMemory(memory=memory, user_id="u", return_messages=True)
    chain.save_context({"input": "hi"}, {"output": "Hello."})
    stable, *window, changing = chain.load_memory_variables({"input": "my bees"})["history"]
    assert (stable.text, window) == (values["memory_stable"], [HumanMessage("hi"), AIMessage("Hello.")])
    assert "I keep bees." in changing.text


def test_only_the_end_of_a_long_unclosed_conversation_is_read(memory, clock, monkeypatch):
    turn = {"user_id": "u", "session_id": "s", "speaker": "agent", "at": START - timedelta(1)}
    memory.record_turns(turn | {"text": f"line {number}"} for number in range(200))
    read, digest_of = [], arrival.digest_of
    monkeypatch.setattr(arrival, "digest_of", lambda turns, *rest: read.append(len(turns)) or digest_of(turns, *rest))
    assert memory.arrive(user_id="u").l2_summaries[0].turn_count == 200
    assert max(read) <= 40


@pytest.mark.parametrize(
    ("before", "meant"),
    [("saw Daniel at the pub", True), ("saw Daniel and Marek at the pub", False)],
)
def test_a_boundary_says_who_him_is_unless_it_could_be_either(memory, clock, before, meant):
    days_of(memory, clock, [before, "A: Do you want to talk about him?", "no. never bring him up"])
    boundaries = prompt(memory, "Good morning!").partition("[Boundaries]")[2].partition("\n[")[0]
    assert "never bring him up" in boundaries
    assert "(about" not in boundaries or meant
    assert ("Daniel" in memory_about(memory, "never bring him up").value) == meant
    assert boundaries.rstrip().endswith(("(about Daniel)", '"saw Daniel at the pub … never bring him up"')) == meant


def test_a_match_brings_the_rest_of_its_scene(memory, clock):
    scene = ["Dad's record player crackles horribly.", "A: Oh no.", "Sunday lunch always began with Sina Makosa."]
    days_of(memory, clock, scene, ["Sunday lunch was late, and the potatoes were cold."])
    busy_weeks(memory, clock)
    text = prompt(memory, "We fixed the record player!", max_tokens=130)
    assert "Sina Makosa" in text
    assert "potatoes" not in text


def test_a_boundary_that_names_nothing_does_not_mute_its_own_words(memory, clock):
    days_of(memory, clock, ["I like to bring my ukulele on the bus."], ["ugh, he rang", "dont bring him up. like ever"])
    assert "ukulele" in prompt(memory, "Good morning!")


def test_advice_brings_what_a_guest_cannot_eat(memory, clock):
    days_of(memory, clock, ["Turns out he is coeliac, of all things."])
    clock.advance(days=90)
    busy_weeks(memory, clock)
    advice = "Any ideas for Sunday, when they all come over?"
    assert "coeliac" in prompt(memory, advice, max_tokens=250)

    def priority(query):
        lines = memory.get_context(user_id="u", query=query).lines
        return max(line.priority for line in lines if any("coeliac" in excerpt.words for excerpt in line.excerpts))

    assert priority(advice) > priority("What a long week.") + 5


def test_a_remark_about_a_day_comes_back_on_that_day_though_it_made_no_memory(memory, clock):
    days_of(memory, clock, ["so its the 24th of march then, ugh"])
    busy_weeks(memory, clock)
    assert "24th" not in str(known(memory))
    shown = ["24th" in prompt(memory, "hello", max_tokens=200, at=START + timedelta(days)) for days in (14, 20, 26)]
    assert shown == [False, True, False]


def test_a_plan_told_in_two_messages_is_one_open_thread(memory, clock):
    days_of(memory, clock, ["rotas changing from the 9th, theyre taking me off the 75", "east kilbride to clydebank"])
    assert prompt(memory, "hello").partition("[Since last time]")[2].count("rotas changing") == 1


def test_a_question_about_a_role_play_opens_that_scene_alone_and_marks_it(memory, clock):
    for session, turns in enumerate(
        [
            ["The wizard hid the amulet in a teapot.", "A: Why there?", "it was warm"],
            ["The pirate queen sank my galleon off Tortuga."],
        ]
    ):
        say(memory, *turns, session=session, metadata={"story": True})
        clock.advance(days=1)
    text = prompt(memory, "Do you remember where the wizard hid the amulet?")
    assert "(in a role-play) The wizard hid the amulet in a teapot." in text
    assert "galleon" not in text
    assert all("(in a role-play)" in line for line in text.splitlines() if "User:" in line or "Agent:" in line)


def test_no_part_of_a_long_reply_to_an_outdated_fact_is_offered(memory, clock):
    reply = "A: " + "That sounds lovely, and I am glad to hear it. " * 30 + "Oslo has such long and dark winters."
    days_of(memory, clock, ["I live in Oslo.", reply, *["ok", "A: Yes."] * 5], ["I moved to Porto."])
    assert "dark winters" not in prompt(memory, "Good morning!")
