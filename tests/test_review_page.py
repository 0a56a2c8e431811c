import json
import re

import pytest
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient

from helpers import ROOT, known, memory_about, prompt, say
from zifamem import InvalidInputError
from zifamem.apps.ui import review_app
from zifamem.apps.ui.app import operator_app

PAGES = [
    "/",
    "/memories?q=bees",
    "/memories?show=all&page=1",
    "/profile",
    "/conversations",
    "/timeline",
    "/why?q=bees",
    "/hidden",
    "/privacy",
]


@pytest.fixture
def client(memory, clock):
    say(memory, "I live in Oslo.", "I keep bees.", "I have asthma.", "I passed my driving test today!")
    clock.advance(days=1)
    say(memory, "I moved to Porto.")
    say(memory, "My boat is called Zorvex.", user="other")
    product = FastAPI()
    product.mount("/account/memory", review_app(memory, current_user=lambda request: request.headers.get("signed-in")))
    return TestClient(product, "http://testserver/account/memory", headers={"signed-in": "u"})


def post(client, path, **fields):
    token = re.search(r'name="form_token" value="(.+?)"', client.get("/privacy").text)[1]
    return client.post(path, data={"form_token": token, **fields})


def test_every_page_shows_only_this_user_and_links_stay_under_the_mount(client):
    for path in PAGES:
        page = client.get(path)
        assert page.status_code == 200
        assert "Zorvex" not in page.text
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert all(
            link.startswith(("/account/memory/", "#", "data:"))
            for link in re.findall(r'(?:href|action|src)="(.*?)"', page.text)
        )
    assert "I keep bees." in client.get("/why?q=bees").text
    assert "Zorvex" not in client.get("/export").text


def test_mounted_it_needs_a_user_and_hides_everyone_elses_ids(client, memory):
    with pytest.raises(TypeError):
        review_app(memory)
    theirs = memory_about(memory, "Zorvex", "other").memory_id
    assert client.get(f"/memories/{theirs}").status_code == client.get("/memories?user=other").status_code == 404
    assert {
        post(client, f"/memories/{theirs}/{action}", text="x").status_code
        for action in ("forget", "hide", "pin", "correct")
    } == {404}
    assert post(client, f"/hidden/{memory.withdraw(theirs)}/forget").status_code == 404
    del client.headers["signed-in"]
    assert {client.get(path).status_code for path in [*PAGES, "/export"]} == {401}


def test_on_its_own_it_needs_the_token(memory):
    say(memory, "I keep bees.", user="a/b?c")
    client = TestClient(operator_app(memory, "sesame"))
    assert {client.get(path).status_code for path in ("/", "/?token=wrong", "/export?user=u")} == {401}
    link = re.search(r'href="(/memories.*?)"', client.get("/?token=sesame").text)[1]
    assert "I keep bees." in client.get(link).text


def test_a_post_from_another_site_is_refused(client, memory):
    client.get("/privacy")
    assert client.post("/privacy/erase", data={"confirmation": "erase"}).status_code == 403
    client.headers["sec-fetch-site"] = "cross-site"
    assert post(client, "/privacy/erase", confirmation="erase").status_code == 403
    assert known(memory)


def test_remembered_text_is_shown_as_text(client, memory):
    record = memory.remember(
        user_id="u", text='"><script>alert(1)</script>{{ 7 * 7 }}', category="milestone", pinned=True
    )
    for path in [*PAGES, f"/memories/{record.memory_id}", "/why?q=<script>"]:
        assert "<script>" not in client.get(path).text
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}" in client.get("/").text


def test_changing_memories(client, memory):
    porto, bees = (memory_about(memory, word).memory_id for word in ("Porto", "bees"))
    assert all(part in client.get(f"/memories/{porto}").text for part in ("I moved to Porto", "<bdi>Oslo</bdi>"))
    post(client, f"/memories/{porto}/correct", text="User moved to Braga")
    post(client, f"/memories/{bees}/pin")
    assert (memory.get_profile(user_id="u").identity["city"], memory.get_memory(bees).pinned) == ("Braga", True)
    for action, expected in (("restore", True), ("forget", False)):
        post(client, f"/memories/{bees}/hide")
        assert "bees" not in client.get("/").text
        post(client, re.search(rf'action="/account/memory(/hidden/\w+/{action})', client.get("/hidden").text)[1])
        assert ("bees" in client.get("/export").text) == expected


def test_consent_pause_and_erasing_everything(client, memory):
    post(client, "/privacy/consent", allowed=["user_identity", "people"])
    assert "asthma" not in str(known(memory))
    assert (
        "Memory is paused" in post(client, "/privacy/consent", allowed=["user_identity", "people"], then="pause").text
    )
    assert post(client, "/privacy/erase", confirmation="no").status_code == 400
    assert "Everything is erased" in post(client, "/privacy/erase", confirmation="Erase").text
    assert list(memory.list_users()) == ["other"]


@pytest.mark.parametrize(
    "text",
    ["It's Bristol", "Bristol not Leeds", "bristol", "no, not Leeds, Bristol", "I live in Bristol", "Bristol now"],
)
def test_correcting_a_city_changes_only_the_city(memory, text):
    say(memory, "My name is Mira.", "I live in Leeds.")
    memory.correct(memory_about(memory, "Leeds").memory_id, text=text)
    assert memory.get_profile(user_id="u").identity == {"name": "Mira", "city": "Bristol"}


@pytest.mark.parametrize(
    ("said", "text", "expected"),
    [
        ("I live in Leeds.", "New York", "User lives in New York"),
        ("My sister Ana lives in Glasgow.", "Edinburgh", "My sister Ana lives in Edinburgh."),
        ("My sister Ana lives in Glasgow.", "Anna", "My sister Anna lives in Glasgow."),
        ("I go swimming every Tuesday.", "Thursday not Tuesday", "I go swimming every Thursday."),
        ("I'm 34.", "actually 35", "User is 35 years old"),
        ("My sister Ana is a pilot.", "Edinburgh", None),
        ("I live in Leeds.", "that's wrong", None),
        ("I live in Leeds.", "My name is Bristol", None),
        ("I'm 34.", "older", None),
    ],
)
def test_a_short_correction_is_put_in_its_place_or_refused(memory, said, text, expected):
    say(memory, said)
    (old,) = memory.list_memories(user_id="u")
    if expected:
        memory.correct(old.memory_id, text=text)
    else:
        with pytest.raises(InvalidInputError, match="isn't clear"):
            memory.correct(old.memory_id, text=text)
    assert known(memory) == [expected or old.text]


def test_a_pin_promises_only_what_holds(client, memory):
    oslo, bees = memory_about(memory, "Oslo", history=True).memory_id, memory_about(memory, "bees").memory_id
    assert "pinned, since" in post(client, f"/memories/{oslo}/pin").text
    assert "always kept in mind" in post(client, f"/memories/{bees}/pin").text
    say(memory, "Please never bring up my bees again.")
    assert "keep off this subject" in client.get(f"/memories/{bees}").text


def test_search_finds_messages_in_any_script_obeys_its_filter_and_works_while_paused(client, memory):
    say(memory, "来週、祖母のお見舞いに行きます", *(f"A: the weather, take {number}" for number in range(45)))
    memory.pause("u")
    assert "お見舞い" in client.get("/memories?q=祖母").text
    assert "of 45 matches" in client.get("/memories?q=weather&show=agent").text
    assert "take 1" not in client.get("/memories?q=weather&show=story").text
    assert "I keep bees." in client.get("/memories?q=honey").text
    assert ["<bdi>Oslo" in client.get(f"/memories?q=oslo&show={show}").text for show in ("now", "all")] == [False, True]


def test_a_note_can_be_found_hidden_and_forgotten(client, memory, clock):
    memory.leave(user_id="u", session_id="s", note="Ask about the zeppelin")
    path = re.search(r"/conversations/\d+", client.get("/memories?q=zeppelin").text)[0]
    for action in ("hide", "forget"):
        version = re.search(r'name="version" value="(\w+)"', client.get(path).text)[1]
        post(client, f"{path}/notes/{action}", version=version)
        assert "zeppelin" not in prompt(memory, "hi")
    assert "zeppelin" not in client.get("/export").text


def test_dates_are_the_users(client, memory):
    memory.set_timezone(user_id="u", timezone="Pacific/Auckland")
    assert "Said on 6 Mar 2026" in client.get("/memories?q=Porto").text


def test_hidden_says_why_and_shows_only_the_held_words(client, memory):
    say(memory, "I love figs. My boat is called Quillon.", "Forget what I said about my medication.")
    memory.withdraw(memory_about(memory, "Quillon").memory_id)
    page = client.get("/hidden").text
    assert all(part in page for part in ("You asked in chat, on 5 Mar 2026", "Nothing was found", "Quillon"))
    assert "figs" not in page


def test_why_gives_a_sentence_for_each_line(client, memory):
    say(memory, "My sister Ana is a pilot.")
    memory.pin(memory_about(memory, "bees").memory_id)
    page = client.get("/why?q=my sister called").text
    assert all(
        part in page for part in ("You mentioned “sister”.", "You pinned this.", "allergies and diet are always")
    )
    assert not re.search(r"[+-]\d\.\d\d", page)


def test_trust_moves_only_between_the_two_and_a_move_is_a_milestone(client, memory):
    say(memory, "ugh, I'm so frustrated", "I bought a houseplant today!")
    timeline = memory.timeline(user_id="u")
    assert timeline.trust == 0.3
    assert [item.text for item in timeline.milestones] == ["I passed my driving test today!", "User lives in Porto"]
    say(memory, "You really hurt me when you joked about that.")
    assert "You were hurt or angry with your companion" in client.get("/timeline").text


def test_the_download_can_be_read(client, memory):
    say(memory, "来週")
    text = client.get("/export").text
    assert "来週" in text
    assert text.count("\n") > 100
    assert json.loads(text) == memory.export_user("u")


def test_no_link_makes_the_page_claim_anything_and_errors_have_a_way_back(client):
    assert "erased" not in client.get("/memories?done=erased").text
    assert 'href="/account/memory/"' in client.get("/memories/unknown").text


def test_the_mounting_sample_runs_as_written():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/tools.md").read_text(), re.DOTALL)[1], names)
    with names["memory"] as memory:
        say(memory, "I keep bees.", user="mira")
        client = TestClient(names["app"])
        assert client.get("/account/memory/").status_code == 401

        @names["app"].get("/login")
        def login(request: Request):
            request.session["user_id"] = "mira"

        client.get("/login")
        assert "I keep bees." in client.get("/account/memory/").text
