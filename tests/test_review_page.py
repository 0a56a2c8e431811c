import re
import shutil
import subprocess
import sys

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from helpers import known, memory_about, say
from zifamem.apps.ui import review_app
from zifamem.apps.ui.app import operator_app

PAGES = [
    "/",
    "/memories?q=bees",
    "/memories?show=all&page=1",
    "/profile",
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
    assert all(part in client.get(f"/memories/{porto}").text for part in ("I moved to Porto", "You live in Oslo"))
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
    assert "Memory is paused" in post(client, "/privacy/pause").text
    assert post(client, "/privacy/erase", confirmation="no").status_code == 400
    assert "Everything is erased" in post(client, "/privacy/erase", confirmation="Erase").text
    assert list(memory.list_users()) == ["other"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_demo_in_a_browser_at_phone_width_by_keyboard():
    from playwright.sync_api import sync_playwright

    command = [sys.executable, "-m", "zifamem", "demo", "--ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            link, requested = server.stdout.readline().split()[1], []
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
                viewport={"width": 360, "height": 740}
            )
            page.on("request", lambda request: requested.append(request.url))
            page.goto(link)
            page.get_by_role("link", name="mira").press("Enter")
            for name in ("About you", "Timeline", "Why this?", "Hidden", "Privacy", "Memories"):
                with page.expect_navigation():
                    page.get_by_role("link", name=name, exact=True).press("Enter")
                assert page.evaluate("document.documentElement.scrollWidth") <= 360
            page.get_by_role("searchbox").fill("seafood")
            page.keyboard.press("Enter")
            page.get_by_role("link", name="You are allergic to shellfish").press("Enter")
            page.get_by_text("Forget for good").press("Enter")
            page.get_by_role("button", name="Yes, forget it").press("Enter")
            assert page.get_by_role("status").inner_text() == "Forgotten for good."
            assert all(url.startswith(link.partition("?")[0]) for url in requested)
        finally:
            server.terminate()
