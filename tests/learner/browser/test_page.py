"""The page in a real browser, against a server in another thread."""

import asyncio
import threading
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from sparring.learner.browser.launch import PlayOptions, open_site, serve
from sparring.learner.storage.play_folder import read_trials
from tests.learner.browser import games
from tests.support import find_chromium

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=[OFFLINE])


@contextmanager
def in_a_thread(site, options):
    started = SimpleQueue()

    async def run():
        async with serve(site, options) as (_, links):
            started.put((links[0], asyncio.get_running_loop(), stop := asyncio.Event()))
            await stop.wait()

    (thread := threading.Thread(target=asyncio.run, args=[run()])).start()
    link, loop, stop = started.get(timeout=60)
    try:
        yield link
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


@pytest.fixture
def opened(browser, out):
    @contextmanager
    def opened(*players, settings, device=None, **options):
        """Yield the page. It may log no error, and may ask only its own server for anything."""
        options, faults = PlayOptions(out=out, port=0, **options), []
        with (
            open_site(players, options, {"seed": 1} | settings) as site,
            in_a_thread(site, options) as link,
            browser.new_context(**device or {}) as context,
        ):
            page = context.new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda line: line.type == "error" and faults.append(line.text))
            page.on("request", lambda ask: ask.url.startswith(link) or faults.append(ask.url))
            page.goto(link)
            page.wait_for_selector("body[data-phase]")
            yield page
        assert faults == []

    return opened


def phase(page):
    return page.get_attribute("body", "data-phase")


def answered(page, act, *arguments):
    """Do something, and wait until the server's answer is shown."""
    turn = page.get_attribute("body", "data-turn")
    act(*arguments)
    expect(page.locator("body")).not_to_have_attribute("data-turn", turn)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


def test_tictactoe_by_keyboard_with_taken_squares_disabled_and_a_reload(opened, out):
    pressed = []
    with opened("random", settings={"game": "classic/tictactoe-v3"}, episodes=2) as page:
        expect(page.locator("#whole-game img")).to_be_visible()
        while phase(page) != "trial_over":
            if phase(page) == "episode_over":
                answered(page, page.keyboard.press, "Enter")
                continue
            free = page.locator("#controls button:enabled").all_inner_texts()
            if len(pressed) == 1:
                assert len(free) == 7 and str(pressed[0]) not in free
                page.keyboard.press(str(pressed[0]))  # Nothing comes of this.
                page.reload()
                expect(page.locator("#controls button:enabled")).to_have_text(free)
            answered(page, page.keyboard.press, free[-1])
            pressed.append(int(free[-1]))
        expect(page.locator("#chart rect")).to_have_count(2)
        expect(page.locator("#notice")).to_be_hidden()
    assert pd.read_parquet(out / "people").actions.tolist() == pressed
    assert [record.is_finished for record in read_trials(out)] == [True]


def test_overcooked_in_real_time_by_keys_and_by_touch(opened, out):
    options = {"settings": {"horizon": 20}, "episodes": 2, "rate": 20, "device": PHONE}
    with opened("overcooked/cramped_room:waiter", **options) as page:
        assert phase(page) == "paused" and fits(page)
        page.keyboard.down("ArrowUp")  # The first key starts the clock.
        expect(page.locator("body")).to_have_attribute("data-phase", "episode_over")
        page.keyboard.up("ArrowUp")
        answered(page, page.get_by_role("button", name="Next episode").tap)
        page.get_by_role("button", name="left").tap()
        expect(page.locator("body")).to_have_attribute("data-phase", "trial_over")
    steps = pd.read_parquet(out / "people")
    held, tapped = (episode.actions.tolist() for _, episode in steps.groupby("trial_episode"))
    up, left, wait = 0, 3, 4
    assert len(held) == 20 and held[0] == held[-1] == up and set(held) <= {up, wait}
    assert len(tapped) == 20 and (tapped[0], tapped[-1]) == (left, wait)


def test_a_users_continuous_game_by_slider_and_number_and_its_text_stays_text(opened, out):
    with opened("random", settings={"game": f"{games.__name__}:Darts"}, episodes=1) as page:
        for place in ("#text", "#rules", "#picture text"):
            expect(page.locator(place)).to_have_text(games.MARKUP)
        assert page.locator("img, b").count() == 0

        page.keyboard.press("Tab")
        expect(page.get_by_role("slider", name="across")).to_be_focused()
        page.keyboard.press("End")
        answered(page, page.keyboard.press, "Enter")
        expect(page.locator("#score")).to_have_text("Score 10")

        page.get_by_role("spinbutton", name=games.MARKUP).fill("-2.5")
        answered(page, page.get_by_role("button", name="Play").click)
        expect(page.locator("#status")).to_contain_text("You score 17.5. The trial is over.")
    assert np.stack(pd.read_parquet(out / "people").actions).tolist() == [[1, 0], [1, -0.5]]


def test_a_study_on_a_phone(opened, out):
    (study := out.with_name("study.yaml")).write_text(
        f"participants: 1\nepisodes: 1\ninstructions: >\n  {games.MARKUP}\n"
        "questions:\n- It was fun.\n- {question: Why, type: text}\n"
    )
    agents = "kuhn:0.25,0.67", "random"
    with opened(*agents, settings={"game": "kuhn"}, study=study, device=PHONE) as page:
        expect(page.locator("#message")).to_have_text(games.MARKUP)
        answered(page, page.get_by_role("button", name="Begin").tap)
        for rating in ("7", "2"):
            answered(page, page.get_by_role("button", name="bet").tap)
            assert fits(page)
            answered(page, page.get_by_role("button", name="Go on").tap)
            page.get_by_role("radio", name=rating).tap()
            page.get_by_role("textbox").fill(f"Café {rating}")
            assert fits(page)
            answered(page, page.get_by_role("button", name="Send").tap)
        expect(page.locator("#message")).to_contain_text("Thank you")
    assert [record.answers for record in read_trials(out)] == [[7, "Café 7"], [2, "Café 2"]]
