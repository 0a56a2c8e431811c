"""Understanding on untidy talk. Each kind of mistake has a case that once went wrong, and a near miss beside it."""

from datetime import UTC, date, datetime

import pytest

from helpers import ROOT, known, memory_about, prompt, recalled, say
from zifamem import MemoryStatus
from zifamem.apps.evaluation import evaluate


def play(memory, clock, script):
    """ "→" parts messages, and "‖" parts conversations, which are a day apart."""
    for session, conversation in enumerate(script.split(" ‖ ")):
        say(memory, *conversation.split(" → "), session=session)
        memory.end_session(user_id="u", session_id=session)
        clock.advance(days=1)
    memory.flush()


def identity(memory):
    return memory.get_profile(user_id="u").identity


def boundaries(memory):
    return " ".join(memory.get_profile(user_id="u").relationship["boundaries"])


@pytest.mark.parametrize(
    ("script", "field", "value"),
    [
        ("My name is Lucía. → ok I go to work, chau", "name", "Lucía"),
        ("My name is Lucía. → actually just call me Lu", "name", "Lu"),
        ("My grandma raised me. I call her Popo.", "name", None),
        ("I live in Dayton. → A: How are you? → Middling. The holidays are going to be hard.", "city", "Dayton"),
        ("I live in Dayton. ‖ A: Where do you live now? → Akron. We moved in May.", "city", "Akron"),
        ("I am 58. → It was thirty-four years we were married, not thirty-three.", "age", "58"),
        ("I am 58. → Sorry, I am 59, not 58.", "age", "59"),
        ("I'm a nurse. ‖ I left work early today.", "occupation", "nurse"),
        ("I'm a machinist at Hobart. ‖ My last day at Hobart was Friday.", "occupation", None),
        ("My pronouns are they/them.", "pronouns", "they/them"),
        ("My friend's pronouns are they/them.", "pronouns", None),
        ("im Dee → im vegan → im not vegan lol thats priya", "name", "Dee"),
        ("You are the examiner and I invent the answers. → A: What is your name? → My name is Anna.", "name", None),
        ("Is this a scam?\n\nDear Sir, my name is Victor Adams and I am a banker. Kindly reply.", "name", None),
    ],
)
def test_identity_changes_only_when_it_should(memory, clock, script, field, value):
    play(memory, clock, script)
    assert identity(memory).get(field) == value


@pytest.mark.parametrize(
    ("script", "word"),
    [
        ("My sister Ana is a pilot. ‖ My sister's phone died.", "pilot"),
        ("My sister Ana is a pilot. ‖ My sister went to a funeral.", "pilot"),
        ("My sister Ana is a pilot. ‖ My sister put the baby to sleep.", "pilot"),
        ("I ran the 2023 Valencia marathon. ‖ I ran the 2024 Valencia marathon.", "2023"),
        ("I take lexapro ‖ im off lexapro now, doc switched me to zoloft", "zoloft"),
        ("im allergic to peanuts, in case u ever give me recipes", "allergic to peanuts"),
        ("There are two children. Claire is the older one, a veterinarian in Columbus.", "veterinarian in Columbus"),
        ("I'm also a nurse.", "nurse"),
        ("I sing in a choir", "I sing in a choir"),
        ("A: How did the IELTS exam go? → I GOT 7.5!!!", "I GOT 7.5!!!"),
        ("Let's roleplay. → *draws a sword* → (ooc: I have a job interview tomorrow at 6)", "interview"),
    ],
)
def test_what_is_true_is_kept(memory, clock, script, word):
    play(memory, clock, script)
    assert word in " ".join(known(memory))


def test_a_subject_of_study_is_not_worded_as_an_occupation(memory):
    say(memory, "I am a history major")
    assert known(memory) == ["I am a history major"]


def test_pinned_notes_that_differ_by_a_number_both_stay(memory):
    for text in ("The key to flat 12 is under the mat", "The key to flat 14 is under the mat"):
        memory.remember(user_id="u", text=text, pinned=True)
    assert len(known(memory)) == 2


@pytest.mark.parametrize(
    ("script", "likes", "dislikes"),
    [
        ("I dont mind commuting → prawns? → i just LOVE failing exams", [], []),
        ("I cant stand commuting → i just love prawns", ["prawns"], ["commuting"]),
        ("i love boba ‖ im kinda over boba", [], []),
        ("I love figs and plums. ‖ I hate plums.", ["figs"], ["plums"]),
    ],
)
def test_tastes_are_not_invented(memory, clock, script, likes, dislikes):
    play(memory, clock, script)
    tastes = memory.get_profile(user_id="u").preferences
    assert (tastes["likes"], tastes["dislikes"]) == (likes, dislikes)


def test_a_wish_of_the_moment_is_no_lasting_way_to_support_them(memory, clock):
    play(memory, clock, "tell me something boring so I can sleep ‖ morning")
    assert "distract" not in prompt(memory, "hello", session_id="next").lower()
    assert "boring" not in prompt(memory, "hello", session_id="next").partition("[Relationship")[0]


def test_saying_less_of_the_same_does_not_end_it(memory, clock):
    play(memory, clock, "I run every day at lunch. ‖ I run every day.")
    assert "I run every day at lunch." in known(memory)


def test_the_same_thing_in_other_words_is_one_memory(memory, clock):
    play(memory, clock, "I really enjoy birdwatching. Birdwatching is my favourite thing. I just love watching birds!")
    assert known(memory) == ["I really enjoy birdwatching."]
    play(memory, clock, "I really enjoy whale watching.")
    assert len(known(memory)) == 2


@pytest.mark.parametrize(
    ("script", "mistake"),
    [
        ("im vegan → im not vegan lol thats priya", "vegan"),
        ("I am pregnant. ‖ I am not pregnant, that was in the story!", "pregnant"),
        ("i got a kitten, her name is miso → *mochi not miso lol", "her name is miso"),
    ],
)
def test_a_denial_retracts(memory, clock, script, mistake):
    play(memory, clock, script)
    first = next(item for item in memory.list_memories(user_id="u", history=True) if mistake in item.text)
    assert first.retracted
    assert first.status is MemoryStatus.SUPERSEDED


def test_a_typo_is_put_right(memory, clock):
    play(memory, clock, "i got a kitten, her name is miso → *mochi not miso lol")
    assert "mochi" in " ".join(known(memory))


def test_a_retraction_brings_back_what_the_mistake_displaced(memory):
    say(memory, "I live in Leeds.")
    say(memory, "I live in Monaco.")
    denial = say(memory, "I don't live in Monaco, I was joking.")
    assert identity(memory) == {"city": "Leeds"}
    assert "(taken back as untrue) User lives in Monaco" in recalled(memory, "Monaco")
    memory.delete_turn(user_id="u", turn_id=denial.turn_id)
    assert identity(memory) == {"city": "Monaco"}


def test_a_denial_of_something_else_retracts_nothing(memory, clock):
    play(memory, clock, "im vegan → A: So you're a teacher? → no im not a teacher lol thats priya")
    assert "im vegan" in known(memory)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("priya? shes the best → shes vegan tho", ("priya", "vegan")),
        ("My granddaughter is here! → Born last night at 11:42", ("granddaughter", "11:42")),
        ("A: Are you allergic to penicillin? → Yes, badly.", ("penicillin", "badly")),
    ],
)
def test_words_that_lean_on_earlier_ones_are_kept_with_them(memory, clock, script, words):
    play(memory, clock, script)
    assert any(all(word in text for word in words) for text in known(memory))
    assert all(word in prompt(memory, words[0]) for word in words)


def test_someone_elses_diet_is_not_the_users(memory, clock):
    play(memory, clock, "priya? shes the best → shes vegan tho")
    assert not memory.get_profile(user_id="u").health


@pytest.mark.parametrize(
    ("script", "held", "not_held"),
    [
        ("Please do not tell me she is in a better place.", "better place", None),
        ("im allergic to peanuts, in case u ever give me recipes", "", "recipes"),
        (
            "Don't mention my wife's illness. → Never bring up my ex wife. ‖ We can talk about my ex wife again",
            "illness",
            "ex wife",
        ),
        ("Never bring up my divorce or my weight. ‖ We can talk about my divorce again.", "weight", "divorce"),
    ],
)
def test_boundaries(memory, clock, script, held, not_held):
    play(memory, clock, script)
    assert held in boundaries(memory)
    assert not_held is None or not_held not in boundaries(memory)


@pytest.mark.parametrize(
    ("request_", "banned"),
    [
        ("Whenever I seem low, mention my garden.", False),
        ("Don't ever stop asking about my garden.", False),
        ("Don't ever ask about my garden.", True),
    ],
)
def test_asking_for_a_topic_does_not_ban_it(memory, clock, request_, banned):
    play(memory, clock, f"I grow dahlias in my garden. → {request_}")
    assert ("dahlias" in prompt(memory, "which flowers should I buy?")) is not banned


def test_a_request_for_now_ends_with_its_conversation(memory, clock):
    say(memory, "pls dont give me advice rn i just wanna complain")
    assert "For this conversation only" in prompt(memory, "so anyway", session_id="s")
    assert "[Boundaries]" not in prompt(memory, "hello", session_id="elsewhere")
    clock.advance(hours=2)
    assert "[Boundaries]" not in prompt(memory, "hello", session_id="s")
    memory.flush()
    assert not known(memory, category="boundary")
    say(memory, "pls dont ever give me advice")
    clock.advance(days=30)
    assert "advice" in boundaries(memory)


def test_a_story_resumed_on_a_later_day_is_still_a_story(memory, clock):
    play(memory, clock, "My name is Mira. ‖ *wakes in the cave* → I am pregnant, Ember. ‖ *sighs* I have asthma.")
    assert identity(memory) == {"name": "Mira"}
    assert "pregnant" not in " ".join(known(memory))
    assert "asthma" in " ".join(known(memory))


def test_each_story_sees_only_its_own_characters(memory):
    for session, text in (("cave", "My name is Thorin."), ("ship", "My name is Zorblat.")):
        memory.mark_story(user_id="u", session_id=session)
        say(memory, text, *["A: Go on."] * 9, session=session)
    seen = prompt(memory, "What is my name?", session_id="cave")
    assert "Thorin" in seen
    assert "Zorblat" not in seen


def test_what_holds_until_a_day_then_becomes_history(memory, clock):
    clock.now = datetime(2026, 3, 2, 9, tzinfo=UTC)  # a Monday
    say(memory, "I'm on antibiotics until Friday.", "I had no asthma until last year, but I have asthma now.")
    assert memory_about(memory, "antibiotics").event_date == date(2026, 3, 6)
    clock.advance(days=4)
    assert "antibiotics" in prompt(memory, "hello")
    memory.end_session(user_id="u", session_id="s")
    clock.advance(days=1)
    assert "antibiotics" not in prompt(memory, "hello") + " ".join(memory.get_profile(user_id="u").health)
    assert "asthma" in " ".join(known(memory))
    assert memory_about(memory, "antibiotics", history=True).status is MemoryStatus.SUPERSEDED
    assert recalled(memory, "antibiotics")[0].startswith("(no longer true)")


def test_a_death_is_in_every_context(memory, clock):
    play(memory, clock, "My wife, Ellen, passed away on March 1st. ‖ My phone died. ‖ hello ‖ hello again")
    profile = memory.get_context(user_id="u", query="what should I cook?").stable_prompt()
    assert "passed away" in profile
    assert "phone" not in profile


def test_labelled_chat_that_was_never_trained_on_holds_its_floor():
    matched, found, costly, length = (score.value for score in evaluate("chat", ROOT / "tests/labelled-chat.jsonl"))
    assert matched >= 0.76
    assert found >= 0.45
    assert costly <= 8
    assert length < 170


def test_a_message_sent_in_the_middle_of_a_sentence_ends_at_its_last_whole_clause(memory):
    say(memory, "I love rock climbing because")
    assert known(memory) == ["I love rock climbing"]
