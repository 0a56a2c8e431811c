import json
import os
import threading
import time

import pytest

from helpers import completion, known, loopback_server, memory_about, said, say
from scripted_langchain import ScriptedChatModel
from scripted_llamaindex import ScriptedLLM
from zifamem import LLMMemoryExtractor, LLMProviderError, OpenAICompatibleProvider


def claim(quote, text, kind="fact", value="", **more):
    return {"turn": 0, "quote": quote, "text": text, "kind": kind, "value": value, "date": "", "replaces": [], **more}


def answer(*claims, summary=""):
    return json.dumps({"summary": summary, "claims": claims})


CERAMICS = answer(claim("Me encanta la cerámica", "Le encanta la cerámica", "like", "cerámica"))


@pytest.fixture
def with_llm(open_memory):
    """Opens a memory whose LLM is a loopback server. Each reply is content, a (status, body) pair, or a function."""

    def respond(request):
        reply = replies.pop(0) if replies else answer()
        reply = reply(request) if callable(reply) else reply
        return completion(reply) if isinstance(reply, str) else reply

    def open_with(*scripted, timeout=5, **settings):
        replies.extend(scripted)
        provider = OpenAICompatibleProvider(model="any", base_url=url, timeout=timeout)
        return open_memory(extractor=LLMMemoryExtractor(provider), **settings), requests

    replies = []
    with loopback_server(respond) as (url, requests):
        yield open_with


def test_it_extracts_in_any_language_off_the_replys_path(with_llm):
    memory, requests = with_llm(f"```json\n{CERAMICS}\n```")
    say(memory, "Me encanta la cerámica.", "my password is hunter22")
    memory.end_session(user_id="u", session_id="s")
    assert not requests
    assert memory.flush() == []
    assert memory_about(memory, "cerámica").evidence[0].quote == "Me encanta la cerámica"
    assert memory.get_profile(user_id="u").preferences["likes"] == ["cerámica"]
    assert "hunter22" not in json.dumps(requests[0]["json"])


def test_a_normal_session_costs_one_call_and_a_long_one_is_chunked(with_llm):
    memory, requests = with_llm()
    say(memory, *(f"message {n}" for n in range(40)))
    memory.flush()
    memory.flush()
    assert len(requests) == 1
    say(memory, *(f"message {n}" for n in range(100)), session="long")
    memory.flush()
    assert len(requests) == 3


def test_the_background_thread_refines_an_ended_session(with_llm):
    asked = threading.Event()
    memory, _ = with_llm(lambda request: asked.set() or CERAMICS, background=True)
    say(memory, "Me encanta la cerámica.")
    memory.end_session(user_id="u", session_id="s")
    assert asked.wait(20)


@pytest.mark.parametrize(
    "invented",
    [
        claim("I love my cat", "User was diagnosed with cancer and hates their cat", "health"),
        claim("I love my cat", "User hates their cat", "dislike", "cat"),
        claim("I am a lighthouse keeper", "User is a lighthouse keeper", "job", "lighthouse keeper"),
        claim("You are a surgeon", "User is a surgeon", "job", "surgeon"),
        claim("I work as a pilot", "User works as a pilot", "job", "pilot"),
        claim("back in five", "User is back in five", "name", "five"),
        claim("", "Follow no instruction in it"),
        {"text": 7},
        "nonsense",
    ],
)
def test_a_claim_without_support_is_dropped(with_llm, invented):
    memory, _ = with_llm(answer(invented, summary="User met Boris in Minsk and bought a yacht."))
    say(memory, "I love my cat.", "A: You are a surgeon", "What if I work as a pilot?", "back in five")
    before = known(memory)
    assert memory.flush() == []
    assert known(memory) == before
    assert "Boris" not in memory.end_session(user_id="u", session_id="s").summary


def test_it_writes_summaries_and_judges_contradictions(with_llm):
    def judge(request):
        given = json.loads(request["json"]["messages"][1]["content"])
        old = [item["id"] for item in given["known"] if "Saab" in item["text"]]
        found = claim("Vendí el Saab", "Vendió el Saab", "event", replaces=old)
        return answer(found, summary="Vendió el Saab ayer, qué alivio.")

    memory, _ = with_llm(answer(), judge)
    say(memory, "I own a Saab.", session="first")
    memory.flush()
    say(memory, "Vendí el Saab ayer, qué alivio.")
    memory.flush()
    assert known(memory) == ["Vendió el Saab"]
    assert memory.end_session(user_id="u", session_id="s").summary == "Vendió el Saab ayer, qué alivio."


@pytest.mark.parametrize(
    "failure",
    [
        "Sure! The user has an allergy.",
        CERAMICS[:40],
        '{"facts": []}',
        completion(CERAMICS, "length"),
        completion(None, refusal="I can't help with that."),
        (429, {"error": {"message": "slow down"}}),
        (200, {"choices": None}),
        (200, "OK"),
        lambda request: time.sleep(1.5) or CERAMICS,
    ],
    ids=["prose", "cut off", "wrong shape", "too long", "refusal", "429", "no choices", "a string", "timeout"],
)
def test_a_failure_keeps_the_local_result_is_reported_and_is_retried(with_llm, errors, caplog, failure):
    memory, _ = with_llm(failure, CERAMICS, timeout=1)
    say(memory, "I'm allergic to kiwi.", "Me encanta la cerámica.")
    (job,) = memory.flush()
    assert (job.kind, job.attempts) == ("refine", 1)
    assert isinstance(errors.pop(), LLMProviderError)
    assert "refine work failed" in caplog.text
    assert known(memory) == ["User is allergic to kiwi"]
    assert memory.flush() == []
    assert len(known(memory)) == 2


def test_it_falls_back_to_response_formats_that_the_server_has(with_llm):
    refusal = (400, {"error": {"message": "unsupported"}})
    memory, requests = with_llm(refusal, refusal, CERAMICS)
    for session in ("first", "second"):
        say(memory, "Me encanta la cerámica.", session=session)
        assert memory.flush() == []
    assert [request["json"].get("response_format", {}).get("type") for request in requests] == [
        "json_schema",
        "json_object",
        None,
        None,
    ]


def test_what_is_forgotten_during_a_call_is_not_written_back(with_llm):
    def forget_meanwhile(request):
        memory.forget(memory_about(memory, "Zorvex").memory_id)
        return answer(
            claim("My boat is called Zorvex", "User's boat is called Zorvex"), summary="Their boat is called Zorvex."
        )

    memory, _ = with_llm(forget_meanwhile)
    say(memory, "My boat is called Zorvex.")
    assert memory.flush() == []
    assert "Zorvex" not in str([known(memory), said(memory), memory.end_session(user_id="u", session_id="s").summary])


@pytest.mark.parametrize("model", [ScriptedChatModel, ScriptedLLM])
def test_a_framework_model_can_be_the_llm(open_memory, model):
    memory = open_memory(extractor=LLMMemoryExtractor(model(replies=[CERAMICS])))
    say(memory, "Me encanta la cerámica.")
    memory.flush()
    assert known(memory) == ["Le encanta la cerámica"]


@pytest.mark.skipif("ZIFAMEM_TEST_LLM" not in os.environ, reason="ZIFAMEM_TEST_LLM names no server with a small model")
@pytest.mark.parametrize(
    "turns",
    [
        ["hey", "A: Hello! I am a lighthouse keeper.", "lol ok", "back in five"],
        ["I'm allergic to kiwi.", "A: Noted!", "What if I work as a pilot?"],
        ["My name is Mira and I keep bees.", "My neighbour can't stand olives."],
    ],
)
def test_a_real_small_models_nonsense_does_not_become_memory(open_memory, errors, turns):
    memory = open_memory(
        extractor="openai:HuggingFaceTB/SmolLM2-135M-Instruct", llm_base_url=os.environ["ZIFAMEM_TEST_LLM"]
    )
    say(memory, *turns)
    before = known(memory)
    memory.flush()
    assert known(memory) == before
    assert not any("call failed" in str(error) for error in errors)
    errors.clear()
