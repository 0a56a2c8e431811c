from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from helpers import START, known, memory_about, prompt, recalled, said, say
from zifamem import Claim, Entity, MemoryStatus, MemoryType


def profile(memory):
    found = memory.get_profile(user_id="u")
    return found.identity | {
        name: values for name, values in (found.preferences | found.relationship).items() if values
    }


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["I'm Mira, I'm 29 and I'm a nurse."], {"name": "Mira", "age": "29", "occupation": "nurse"}),
        (["My name is José."], {"name": "José"}),
        (["My name is Mria.", "Sorry, typo. My name is Mira."], {"name": "Mira"}),
        (["A: How old are you?", "thirty four"], {"age": "34"}),
        (["A: Where do you live?", "lyon"], {"city": "Lyon"}),
        (["I don’t like coffee."], {"dislikes": ["coffee"]}),
        (["I love coffee.", "I hate coffee."], {"dislikes": ["coffee"]}),
        (["I love coffee.", "I hate instant coffee."], {"likes": ["coffee"], "dislikes": ["instant coffee"]}),
        (["I love figs and plums."], {"likes": ["figs", "plums"]}),
        (["A: Do you like opera?", "I can't stand it"], {"dislikes": ["opera"]}),
        (["I'm a barista.", "I got fired today."], {}),
        (["I'm a nurse.", "I used to be a chef."], {"occupation": "nurse"}),
        (["I'm 27.", "sneezed and threw my back out. its official, i am 85 years old"], {"age": "27"}),
        (["I'm 29.", "welp. blew out the candles last night. the big 3-0 has arrived"], {"age": "30"}),
        (
            ["I live in Ballarat.", "mum's had her hip done so i'm living in Geelong till next week"],
            {"city": "Ballarat"},
        ),
        (
            ["I'm a barista.", "three weeks into being a dental hygienist, no more coffee"],
            {"occupation": "dental hygienist"},
        ),
        (["What if I work as a pilot?", "I don't want to lose you.", "I wish I lived in Paris."], {}),
        (["Was Gulliver a surgeon?", "I'm not a doctor."], {}),
        (["My neighbour can't stand olives."], {}),
        (["A: I adore thunderstorms. You should take up fencing.", "Maybe."], {}),
        (['I got this text: "Hello, my name is Svetlana and I live in Monaco."'], {}),
    ],
)
def test_the_profile(memory, turns, expected):
    say(memory, *turns)
    found = profile(memory)
    found.pop("vulnerable_topics", None)
    assert found == expected


@pytest.mark.parametrize(
    ("text", "category", "kind", "wording"),
    [
        ("I'm allergic to peanuts.", "health", MemoryType.SEMANTIC, "User is allergic to peanuts"),
        ("I swim every morning.", "habit", MemoryType.SEMANTIC, "I swim every morning."),
        ("I'm saving up for a piano.", "goal", MemoryType.SEMANTIC, "I'm saving up for a piano."),
        ("my cat Pretzel knocked a glass over lol", "people", MemoryType.SEMANTIC, "my cat Pretzel knocked a glass"),
        ("I graduated today!", "milestone", MemoryType.EPISODIC, "I graduated today!"),
        ("Never bring up my ex again.", "boundary", MemoryType.SEMANTIC, "Never bring up my ex again."),
        ("I promise I'll call the dentist.", "promise", MemoryType.EPISODIC, "call the dentist"),
        ("You really hurt me when you joked about that.", "conflict", MemoryType.EMOTIONAL, "You really hurt me"),
        ("Sorry I snapped at you.", "repair", MemoryType.EMOTIONAL, "snapped"),
        ("I've never told anyone how lonely I feel.", "vulnerability", MemoryType.EMOTIONAL, "lonely"),
        ("Friday haiku is our thing now.", "shared_experience", MemoryType.EPISODIC, "Friday haiku"),
        (
            "Remember that the spare key is under the pot.",
            "fact",
            MemoryType.SEMANTIC,
            "the spare key is under the pot",
        ),
    ],
)
def test_each_memory_is_one_claim_that_cites_its_words(memory, text, category, kind, wording):
    turn = say(memory, text)
    (found,) = memory.list_memories(user_id="u")
    assert (found.category, found.type) == (category, kind)
    assert wording in found.text
    (evidence,) = found.evidence
    assert (evidence.turn_id, evidence.quote) == (turn.turn_id, text[evidence.start : evidence.end])
    assert 0.6 < found.confidence <= 1


def test_small_talk_leaves_nothing(memory):
    say(memory, "hey", "lol ok", "back in five", "I keep bees.", "what's 15% of 80?", "thanks!")
    assert known(memory) == ["I keep bees."]


def test_repeats_add_evidence_and_importance_to_one_memory(memory):
    say(memory, "I love kayaking. Really, I love kayaking! I do love to kayak.")
    first = memory_about(memory, "kayak")
    for session in range(5):
        say(memory, "I love kayaking.", session=session)
    latest = memory_about(memory, "kayak")
    assert len({item.turn_id for item in latest.evidence}) == 6
    assert latest.importance > first.importance
    assert prompt(memory, "kayaking").count("kayak") == 1


def test_facts_that_can_both_be_true_both_stay(memory):
    say(
        memory,
        "I work at a bakery.",
        "I also coach rowing.",
        "I like figs.",
        "I like plums.",
        "I'm allergic to peanuts.",
        "I stopped eating peanuts.",
    )
    assert all(word in " ".join(known(memory)) for word in ("bakery", "rowing", "figs", "plums", "allergic"))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1)])
def test_the_fact_said_last_wins_whatever_order_it_arrives_in(memory, order):
    texts = ["I live in Oslo.", "I moved to Porto.", "I live in Quito now."]
    for at in order:
        say(memory, texts[at], at=START - timedelta(60 * (3 - at)))
    history = memory.list_memories(user_id="u", history=True)
    assert [item.status for item in history] == [MemoryStatus.SUPERSEDED] * 2 + [MemoryStatus.CURRENT]
    assert all(item.valid_until for item in history[:2])
    assert all(
        found.past == ("Quito" not in found.text)
        for found in memory.recall(user_id="u", query="Where do I live? Oslo?")
    )


@pytest.mark.parametrize(
    ("old", "new", "gone"),
    [
        ("I smoke.", "I quit smoking.", "I smoke"),
        ("I'm vegetarian.", "I'm vegan now.", "vegetarian"),
        ("I own a red motorbike.", "I don't own a motorbike any more.", "red"),
        ("My favourite colour is green.", "My favourite colour is blue.", "green"),
        ("I have two kids.", "I have three kids.", "two"),
        ("My sister Ana lives in Lima.", "Ana moved to Madrid.", "Lima"),
        ("I have a dog called Max.", "Max died yesterday.", "have a dog"),
        ("My interview is on Friday.", "The interview got moved to Monday.", "Friday"),
    ],
)
def test_a_new_fact_replaces_the_one_it_contradicts(memory, old, new, gone):
    say(memory, old)
    assert gone in " ".join(known(memory))
    say(memory, new)
    assert gone not in " ".join(known(memory))
    assert gone in " ".join(known(memory, history=True))


def test_only_the_user_can_state_or_strengthen_a_fact_about_them(memory):
    say(memory, "I restore clocks.")
    before = memory.list_memories(user_id="u")
    say(memory, "A: So you restore clocks!")
    say(memory, "I restore clocks, and I'm Tom.", speaker="other", name="Tom")
    assert memory.list_memories(user_id="u") == before != []
    assert not known(memory, owner="agent")


def test_the_agents_promises_are_its_own(memory):
    say(memory, "A: I promise I'll ask how the audition went.")
    assert not known(memory)
    assert memory_about(memory, "audition", owner="agent").category == "promise"


def test_a_relation_and_a_name_are_one_entity(memory):
    say(
        memory,
        "My sister Ana is a pilot.",
        "My sister loves opera.",
        "I love chess.",
        "went for sushi with Ana, was ok",
    )
    assert memory_about(memory, "opera").entities == (Entity("sister", "Ana"),)
    assert known(memory, entity="Ana") == known(memory, entity="my sister")
    assert len(known(memory, entity="Ana")) >= 2
    assert any("sushi" in text for text in recalled(memory, "what did I do with my sister?"))


def test_role_play_stays_out_of_the_real_profile(memory):
    say(memory, "My name is Mira.", "Let's roleplay. My name is Thorin.", "I live in Erebor.")
    say(memory, "Okay, let's stop the roleplay. I live in Leeds.")
    assert profile(memory) == {"name": "Mira", "city": "Leeds"}
    assert known(memory, story=True) == ["User's name is Thorin", "User lives in Erebor"]
    assert "Thorin" not in prompt(memory, "who am I?")
    assert recalled(memory, "Erebor") == ["(in a role-play) User lives in Erebor"]


def test_an_app_can_mark_a_session_as_story_before_or_after(memory):
    say(memory, "My name is Mira.")
    say(memory, "My name is Thorin.", session="quest")
    memory.mark_story(user_id="u", session_id="quest")
    say(memory, "I'm a blacksmith.", session="quest")
    assert profile(memory) == {"name": "Mira"}
    assert len(known(memory, story=True)) == 2


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("Remember that my wifi password is tram28yellow", "tram28yellow"),
        ("my password for the bank is swordfish, don't laugh", "swordfish"),
        ("card is 4111 1111 1111 1111 exp 09/28", "4111"),
        ("my card PIN is 4921", "4921"),
        ("use my key sk-proj-abcdEFGH1234ijklMNOP", "abcdEFGH"),
        ("Zx9!kq22 is my email password", "Zx9"),
    ],
)
def test_secrets_are_never_learned_and_are_masked_in_recall(memory, text, secret):
    say(memory, text)
    shown = [
        *known(memory),
        *recalled(memory, text),
        prompt(memory, "what was that?", session_id="s"),
        memory.end_session(user_id="u", session_id="s").summary,
    ]
    assert secret not in " ".join(shown)
    assert "••••" in " ".join(shown)
    with pytest.raises(ValueError, match="never remembered"):
        memory.remember(user_id="u", text=text)


def test_talk_about_secrets_is_left_alone(memory):
    for text in (
        "I forgot my password again",
        "my password is too weak",
        "my bus pass expires in 2027",
        "it's no secret I'm 41",
    ):
        say(memory, text)
        assert text in prompt(memory, "", session_id="s")


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("My surgery is tomorrow.", date(2026, 3, 5)),
        ("My interview is on Monday.", date(2026, 3, 9)),
        ("My gran broke her hip on Monday.", date(2026, 3, 2)),
        ("We got engaged two weeks ago.", date(2026, 2, 18)),
        ("My exam is on the 2nd.", date(2026, 4, 2)),
        ("We fly to Lima on January 9th.", date(2027, 1, 9)),
        ("My viva is on Tuesday next week.", date(2026, 3, 10)),
        ("My exam is on 04/05.", None),
    ],
)
def test_dates_resolve_against_the_turn(memory, text, day):
    say(memory, text, at=START)
    assert [item.event_date for item in memory.list_memories(user_id="u")] == [day]


def test_dates_use_the_users_zone_or_the_turns_own(memory):
    late = datetime(2026, 3, 4, 23, tzinfo=UTC)
    memory.set_timezone(user_id="u", timezone="Asia/Tokyo")
    say(memory, "My surgery is tomorrow.", at=late)
    say(memory, "My exam is tomorrow.", at=late.astimezone(timezone(timedelta(hours=-8))))
    assert [item.event_date.day for item in memory.list_memories(user_id="u")] == [6, 5]


def test_emotion_and_requests_raise_importance(memory):
    say(
        memory,
        "I drive a Saab.",
        "My mother died yesterday and I can't stop crying.",
        "My aunt took me to Edinburgh zoo on Sunday.",
    )
    say(memory, "Please remember that I drive a Saab.", user="asked")
    assert memory_about(memory, "Saab", "asked").importance > memory_about(memory, "Saab").importance
    assert memory_about(memory, "died").importance > memory_about(memory, "zoo").importance


def test_remember_that_points_back(memory):
    say(memory, "The window cleaner comes on the first Monday.", "A: Right.", "Please remember that.")
    assert memory_about(memory, "window cleaner").importance > 0.7


def test_emotion(memory):
    assert say(memory, "I am not happy.").emotion.valence < -0.2
    joy = say(memory, "I GOT THE JOB!!! I'm so happy!").emotion
    assert joy.valence > 0.5
    assert joy.arousal > say(memory, "The bus is at ten.").emotion.arousal + 0.2
    assert {"joy", "excitement"} & set(joy.labels)
    assert say(memory, "The bus is at ten.").emotion.labels == ("neutral",)
    hurt = say(memory, "You never listen to me, that really hurt.").emotion
    assert hurt.conflict
    assert hurt.trust_delta < 0


@pytest.mark.parametrize(
    "text", ["Me encanta la cerámica.", "Ich heiße nicht Peter, mein Bruder wohnt in Köln.", "我妹妹喜欢陶艺。"]
)
def test_other_languages_give_no_facts_and_are_recalled_as_turns(memory, text):
    say(memory, text, "I play the violin.")
    assert len(known(memory)) == 1
    assert recalled(memory, text[3:-1])[0] == text


def test_a_boundary_keeps_its_topic_out_until_it_is_raised_or_lifted(memory):
    say(memory, "My ex Daniel proposed at a restaurant in Rome.", "I love pasta.", "Please never bring up my ex again.")
    memory.end_session(user_id="u", session_id="s")
    quiet = prompt(memory, "any good restaurant in Rome?")
    assert "never bring up my ex" in quiet
    assert "Daniel" not in quiet
    assert "Daniel" in prompt(memory, "I saw my ex today")
    say(memory, "It's okay, we can talk about my ex again.")
    assert "Daniel" in prompt(memory, "any good restaurant in Rome?")
    assert "boundaries" not in profile(memory)


def test_a_wish_to_forget_withdraws_at_once_and_can_be_undone_or_confirmed(memory):
    say(memory, "I owe Ignatius two thousand pounds.", "A: Owing Ignatius sounds stressful.", "I keep bees.")
    say(memory, "Forget what I said about Ignatius.", "A: Ignatius is forgotten.")
    assert (
        "Ignatius"
        not in prompt(memory, "what about Ignatius?", session_id="s")
        + memory.end_session(user_id="u", session_id="s").summary
    )
    assert known(memory) == ["I keep bees."]

    (withdrawal,) = memory.list_withdrawals(user_id="u")
    assert memory.restore_withdrawal(withdrawal.withdrawal_id, user_id="u")
    assert any("two thousand" in text for text in recalled(memory, "Ignatius"))

    say(memory, "Please delete everything about Ignatius.")
    (withdrawal,) = memory.list_withdrawals(user_id="u")
    assert memory.confirm_withdrawal(withdrawal.withdrawal_id, user_id="u")
    assert "Ignatius" not in " ".join(said(memory))
    assert not memory.list_withdrawals(user_id="u")


def test_an_app_can_have_wishes_to_forget_erase_at_once(open_memory):
    memory = open_memory(forget_requests="erase")
    say(
        memory,
        "I keep bees.",
        "I'm interviewing at Brindlewick.",
        "Actually, don't save that.",
        "A: I won't mention Brindlewick.",
    )
    assert "Brindlewick" not in " ".join(said(memory))
    assert known(memory) == ["I keep bees."]


def test_idioms_withdraw_nothing(memory):
    say(memory, "I play the trombone.", "Ah forget it, too long to explain.", "I'll never forget my first trombone.")
    assert not memory.list_withdrawals(user_id="u")


def test_an_apps_extractor_plugs_in_and_its_failure_loses_nothing(open_memory, errors):
    class Shouting:
        def extract(self, utterance):
            if "bees" in utterance.text:
                raise RuntimeError(utterance.text)
            return [Claim("fact", utterance.text.upper(), 0, len(utterance.text))]

    memory = open_memory(extractor=Shouting())
    say(memory, "hello", "I keep bees.", "A: you are a pilot")
    assert known(memory) == ["HELLO", "I keep bees."]
    assert isinstance(errors.pop(), RuntimeError)
