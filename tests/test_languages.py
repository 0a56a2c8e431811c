"""Search in other languages, and embedding servers with limits."""

import pytest

from helpers import known, loopback_server, prompt, recalled, say
from zifamem.embedding.encoder import shared_encoder

SAID = {
    "antibiotics": "Soy alérgica a la penicilina.",
    "what instrument do I play?": "我从小就学拉小提琴。",
    "¿Dónde trabaja mi hermano?": "My brother works at a bakery by the harbour.",
    "我的狗怎么了？": "Our puppy hurt his paw on the beach.",
}


def test_the_multilingual_embedder_searches_across_languages_and_finds_nothing_for_the_unrelated(open_memory):
    memory = open_memory(embedder="multilingual")
    for day, text in enumerate(SAID.values()):
        say(memory, text, session=day)
    assert [recalled(memory, query)[:1] for query in SAID] == [[text] for text in SAID.values()]
    for query in ("How do I reverse a linked list?", "¿Cuál es la capital de Australia?", "火星离太阳有多远？"):
        assert recalled(memory, query) == []


def test_by_default_an_unreadable_turn_is_still_shown_next_time_and_the_log_says_once_what_to_set(
    memory, clock, caplog
):
    told = ["Mi hermana se muda a Sevilla y estoy muy triste.", "我下个月要去成都看望生病的奶奶。"]
    say(memory, *told, "A: Vaya.", "ok", "A: Anything else?", "no", "A: Bye!")
    memory.end_session(user_id="u", session_id="s")
    clock.advance(days=1)
    assert all(text in prompt(memory, "hi", session_id="next") for text in told)
    assert caplog.text.count("embedder='multilingual'") == 1


@pytest.mark.parametrize("inputs", [1, 10, 32])
def test_a_server_with_small_limits_and_no_first_index_can_be_refilled(open_memory, inputs):
    def respond(request):
        texts = request["json"]["input"]
        if len(texts) > inputs or max(map(len, texts)) > 300:
            return 400, {"error": {"message": "too much"}}
        vectors = (shared_encoder(None).encode(text).vector.tolist() for text in texts)
        return 200, {
            "data": [{"embedding": vector} | ({"index": at} if at else {}) for at, vector in enumerate(vectors)]
        }

    with loopback_server(respond) as (url, _):
        memory = open_memory(embedder="openai:any", embedder_base_url=url)
        say(memory, *(f"message {number}" for number in range(40)), "I keep bees.", "what a long day " * 25)
        assert memory.reindex() == []
        assert recalled(memory, "honey and hives")[0] == known(memory)[0]
