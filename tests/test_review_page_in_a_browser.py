import shutil
import socket
import subprocess
import sys
import threading

import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

from helpers import known, prompt, said, say
from zifamem.apps.ui import review_app

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_context(viewport={"width": 360, "height": 740})
        browser.close()


@pytest.fixture
def memory(open_memory, sqlite_store):
    memory = open_memory(store=sqlite_store)
    say(memory, "My name is Mira.", "I live in Leeds.", "I have asthma.", "I keep bees.", "أحب السباحة في البحر")
    say(memory, "My boat is called Zorvex.", user="other")
    return memory


@pytest.fixture
def tab(memory, browser):
    """Opens a tab on a path, signed in as a user. All tabs share one browser, and so one login."""
    product, listener = FastAPI(), socket.create_server(("127.0.0.1", 0))
    product.mount("/memory", review_app(memory, current_user=lambda request: request.cookies.get("who")))
    server, base = (
        uvicorn.Server(uvicorn.Config(product, log_level="error")),
        f"http://127.0.0.1:{listener.getsockname()[1]}",
    )
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()

    def open_tab(path, user="u"):
        browser.add_cookies([{"name": "who", "value": user, "url": base}])
        page = browser.new_page()
        page.goto(f"{base}/memory{path}")
        return page

    yield open_tab
    server.should_exit = server.force_exit = True
    thread.join()


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.press("Enter")


def says(page, notice, role="status"):
    expect(page.get_by_role(role)).to_contain_text(notice)


def erase(page, word="erase"):
    page.get_by_label("This erases every message").fill(word)
    press(page, "Erase everything")


def test_correcting_and_doing_it_again_from_an_older_tab(tab, memory):
    tabs = [tab("/profile"), tab("/profile")]
    for page in tabs:
        press(page, "Leeds", "link")
    for page, text, notice in zip(tabs, ("It's Bristol", "York"), ("Corrected.", "already been changed"), strict=True):
        page.get_by_label("City").fill(text)
        press(page, "Correct it")
        says(page, notice)
    assert memory.get_profile(user_id="u").identity == {"name": "Mira", "city": "Bristol"}
    tabs[0].get_by_label("City").fill("that's wrong")
    press(tabs[0], "Correct it")
    says(tabs[0], "Nothing was changed", "alert")


def test_hiding_keeps_the_place_in_the_list_and_forgetting_twice_does_no_harm(tab, memory):
    for number in range(32):
        memory.remember(user_id="u", text=f"User ran race {number}")
    page, other = tab("/memories?page=1"), tab("/memories?page=1")
    press(page, "I keep bees.", "link")
    press(page, "Hide")
    says(page, "Hidden.")
    assert "page=1" in page.url
    press(page, "Hidden", "link")
    press(page, "Remember again")
    assert "I keep bees." in known(memory)
    page.goto(other.url)
    for each in (page, other):
        press(each, "I keep bees.", "link")
    for each, notice in ((page, "Forgotten for good."), (other, "already gone")):
        each.get_by_text("Forget for good").press("Enter")
        press(each, "Yes, forget it")
        says(each, notice)
    assert "bees" not in str(said(memory))


def test_a_right_to_left_message_is_found_hidden_and_forgotten(tab, memory):
    page = tab("/memories?q=السباحة")
    press(page, "أحب السباحة", "link")
    assert page.locator("li:target .text").evaluate("text => getComputedStyle(text).direction") == "rtl"
    for button in ("Hide", "Forget for good"):
        page.locator(".chat summary").last.press("Enter")
        press(page, button)
        assert "السباحة" not in prompt(memory, "hi", session_id="s")
    assert said(memory)[-1] == "[forgotten]"


def test_a_block_is_saved_by_pause_and_an_older_tab_cannot_lift_it(tab, memory):
    page, older = tab("/privacy"), tab("/privacy")
    page.get_by_label("Health and diet").uncheck()
    press(page, "Pause memory")
    older.get_by_label("Goals").uncheck()
    press(older, "Save")
    says(older, "Nothing was saved")
    assert (memory.get_consent("u").paused, memory.get_consent("u").blocked_categories) == (True, {"health"})
    press(page, "Hidden", "link")
    expect(page.get_by_text("“Health and diet” is switched off")).to_be_visible()
    expect(page.get_by_role("button", name="Remember again")).to_have_count(0)


def test_a_tab_erases_only_its_own_user_and_only_once(tab, memory):
    first = tab("/privacy")
    expect(first.locator("header")).to_contain_text("The memory of Mira")
    second, older = tab("/privacy", "other"), tab("/privacy", "other")
    erase(first)
    expect(first.get_by_text("Nothing was changed")).to_be_visible()
    erase(second, "delete")
    says(second, "Nothing was erased", "alert")
    assert list(memory.list_users()) == ["other", "u"]
    erase(second)
    says(second, "Everything is erased.")
    say(memory, "I love figs.", user="other")
    second.reload()
    expect(second.get_by_role("status")).to_have_count(0)
    erase(older)
    assert (known(memory, "other"), len(known(memory))) == (["I love figs."], 4)


def test_the_demo_at_phone_width_by_keyboard(browser):
    command = [sys.executable, "-m", "zifamem", "demo", "--ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link, requested, page = server.stdout.readline().split()[1], [], browser.new_page()
            page.on("request", lambda request: requested.append(request.url))
            page.goto(link)
            press(page, "mira", "link")
            for name in ("Conversations", "About you", "Why this?", "Hidden", "Privacy", "Memories", "Timeline"):
                press(page, name, "link")
                assert page.evaluate("document.documentElement.scrollWidth") <= 360
            assert page.locator("svg text").first.bounding_box()["height"] >= 12
            page.locator("svg a").first.press("Enter")
            expect(page.locator("li:target")).to_be_visible()
            assert all(url.startswith(link.partition("?")[0]) for url in requested)
        finally:
            server.terminate()
