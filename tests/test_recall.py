from datetime import timedelta

import pytest

from helpers import START, FaultyEmbedder, memory_about, recalled, say
from zifamem.recall.query import Intent, Leaning, read_query

FILLER = [
    "the bus was late again", "watched a documentary about volcanoes", "need to buy new socks", "rain all afternoon",
    "the printer at work jammed twice", "tried a new route to the station", "my phone keeps freezing",
]  # fmt: skip


@pytest.fixture
def chatty(memory):
    for day, text in enumerate(FILLER):
        say(memory, text, session=day, at=START - timedelta(10 + day))
    return memory


@pytest.mark.parametrize(
    ("query", "intent"),
    [
        ("whats my sisters dog called", Intent.FACT),
        ("Where could we go for a cheap weekend away?", Intent.ADVICE),
        ("I remember when the bus was never late", Intent.CHAT),
    ],
)
def test_what_a_query_asks_for_is_read_from_its_whole_phrasing(query, intent):
    assert read_query([(query, 1.0)], START, [], Leaning()).intent is intent


def test_an_old_allergy_surfaces_for_advice_with_no_shared_word(chatty):
    say(chatty, "I'm allergic to peanuts.", at=START - timedelta(60))
    say(chatty, "I love jazz.", "I love hiking.", "I love chess.", "I like films.", "I like trains.", session="new")
    assert recalled(chatty, "can you suggest a snack?")[0] == "User is allergic to peanuts"


def test_an_exact_rare_word_is_found(chatty):
    say(chatty, "the booking reference was QX7731", "the other booking was ZK1188", session="new")
    assert "ZK1188" in recalled(chatty, "ZK1188?")[0]


def test_an_unrelated_query_gets_nothing(chatty):
    for query in ("Who wrote the Iliad?", "quantum chromodynamics", "", "   "):
        assert recalled(chatty, query) == []


def test_an_answer_is_found_by_its_question(chatty):
    say(chatty, "A: What did the vet say about the limp?", "just a thorn, thankfully", session="new")
    assert any("thorn" in text for text in recalled(chatty, "What did the vet say?")[:2])


def test_who_is_asked_about(memory):
    say(memory, "went sailing round the bay", name="Priya Nair")
    say(memory, "went sailing round the lake", speaker="other", name="Tom", session="other")
    say(memory, "A: You could try sailing lessons at the club.", name="Juniper", session="third")
    assert "lake" in recalled(memory, "Where did Tom go sailing?")[0]
    assert "bay" in recalled(memory, "Where did Priya go sailing?")[0]
    assert "bay" in recalled(memory, "Juniper, where did I go sailing?")[0]
    assert "lessons" in recalled(memory, "What did you say about sailing?")[0]


def test_dates_in_the_query_match_when_it_was_said_or_happened(memory):
    for days, dish in ((7, "ramen"), (45, "paella"), (100, "goulash")):
        say(memory, f"cooked {dish} for dinner", session=days, at=START - timedelta(days))
    say(memory, "I ran a marathon three weeks ago.", at=START)
    assert "ramen" in recalled(memory, "what did I cook last week?")[0].lower()
    assert "paella" in recalled(memory, "what did I cook in January?")[0].lower()
    assert "marathon" in recalled(memory, "what did I do on 11 February?")[0]


def test_a_long_turn_is_searchable_all_through_and_shown_as_an_excerpt(memory):
    padding = "The committee met and discussed the budget at length. " * 60
    turn = say(memory, f"{padding}The heron nests behind the old mill. {padding}")
    (found,) = memory.recall(user_id="u", query="where does the bird nest?")
    assert found.turn_ids == [turn.turn_id]
    assert "heron" in found.text
    assert found.text.startswith("…")
    assert len(found.text) < 700


def test_a_follow_up_is_read_with_the_turns_before_it(chatty):
    say(chatty, "the orchid on the windowsill needs repotting", session="old", at=START - timedelta(5))
    assert not recalled(chatty, "and that?")
    assert "orchid" in recalled(chatty, ["thinking about my potted flowers", "and that?"])[0]
    say(chatty, "thinking about my potted flowers", session="new")
    assert "orchid" in chatty.get_context(user_id="u", session_id="new", query="and that?").recollections[0].text


def test_scripts_without_spaces_match_by_n_grams(memory):
    say(memory, "昨日は図書館で勉強しました", "週末に温泉へ行きました")
    assert recalled(memory, "温泉")[0] == "週末に温泉へ行きました"


def test_strength_reorders_what_is_relevant_and_never_buries_it(chatty):
    figs, plums = (chatty.remember(user_id="u", text=f"Grows {fruit} in the garden") for fruit in ("figs", "plums"))
    for strong, weak in ((figs, plums), (plums, figs)):
        chatty.reinforce(strong.memory_id, amount=1)
        chatty.weaken(weak.memory_id, amount=1)
        assert recalled(chatty, "what do I grow in the garden?")[:2] == [strong.text, weak.text]
    assert recalled(chatty, "do I grow figs?")[0] == figs.text


def test_the_newer_of_two_equal_matches_comes_first(memory):
    say(memory, "The ferry was packed.", session="old", at=START - timedelta(300))
    say(memory, "the ferry was packed.", session="new", at=START)
    first, second = memory.recall(user_id="u", query="the ferry")
    assert first.said_at > second.said_at


@pytest.mark.parametrize(("mood", "sign"), [("supportive", 1), ("congruent", -1), ("off", 0)])
def test_mood_is_a_setting(open_memory, mood, sign):
    memory = open_memory(mood=mood)
    say(memory, "the concert was wonderful, such a joy!", session="good")
    say(memory, "the concert was awful and miserable", session="bad")
    lean = {
        "wonderful" in found.text: found.signals["mood"]
        for found in memory.recall(user_id="u", query="I feel so sad about the concert")
    }
    assert (lean[True] > lean[False]) - (lean[True] < lean[False]) == sign


def test_near_copies_do_not_fill_the_list(open_memory):
    memory = open_memory()
    for at, ending in enumerate(["", ".", " again", " again.", " today"]):
        say(memory, f"the train to the coast was delayed by snow{ending}", session=at)
    say(memory, "a train stood still for an hour", session="other")
    query = "was the train to the coast delayed?"
    assert "an hour" in recalled(memory, query, top_k=2)[1]
    assert "an hour" not in recalled(open_memory(disabled_signals=["diversity"]), query, top_k=2)[1]


def test_signals_explain_the_score(chatty):
    (found, *_) = chatty.recall(user_id="u", query="what happened to the printer?")
    assert {
        "dense",
        "keyword",
        "neighbours",
        "session",
        "speaker",
        "date",
        "strength",
        "importance",
    } <= found.signals.keys()
    assert found.score == pytest.approx(1 / (1 + 2.71828 ** -sum(found.signals.values())), abs=0.005)


def test_an_app_can_plug_in_a_reranker(open_memory):
    memory = open_memory(reranker=lambda query, results: [float("cello" in found.text) for found in results])
    say(memory, "violin practice went well", "the cello sounded lovely")
    (found,) = memory.recall(user_id="u", query="violin and cello practice", top_k=1)
    assert (found.text, found.signals["reranker"]) == ("the cello sounded lovely", 1)


def test_a_replaced_fact_is_marked_even_through_its_turn(memory):
    say(memory, "I live in Oslo, and the fjord ferries are wonderful in summer.", at=START - timedelta(90))
    say(memory, "I moved to Porto.", session="new")
    results = [
        found
        for query in ("Oslo", "fjord ferries", "where do I live?")
        for found in memory.recall(user_id="u", query=query)
    ]
    assert any("ferries" in found.text for found in results)
    assert all(found.past and found.text.startswith("(") for found in results if "Oslo" in found.text)
    assert recalled(memory, "where do I live?")[0] == memory_about(memory, "Porto").text


def test_an_embedder_whose_cosines_all_run_high_ranks_and_cuts_off_alike(open_memory):
    class Crowded(FaultyEmbedder):
        def embed_documents(self, texts):
            return [[*vector, 1.8] for vector in super().embed_documents(texts)]

    memory = open_memory(embedder=Crowded())
    say(memory, *FILLER, "I'm allergic to shellfish.")
    assert recalled(memory, "Should I order the prawns?")[0] == "User is allergic to shellfish"
    assert recalled(memory, "Who wrote the Iliad?") == []
