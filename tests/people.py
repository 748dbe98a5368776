"""A stand-in for a person's browser, which speaks to `sparring play` as its page does."""

import asyncio
import functools
import json
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import aiohttp

from sparring.learner.browser.launch import PlayOptions, open_site, serve


def synchronous(test):
    """Let pytest run a coroutine."""
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


def first_legal(state):
    """The first legal option of each choice, and the middle of each slider."""
    choices, sliders = state["controls"]["choices"], state["controls"]["sliders"]
    options = [next(o["index"] for o in choice["options"] if o["legal"]) for choice in choices]
    return options + [slider["centre"] for slider in sliders]


class Person:
    def __init__(self, session, link):
        self.session, self.link, self.visit = session, link, ""
        self.heard = []  # the text of every message from the server

    async def connect(self, origin="own"):
        """Open the socket, or open it again, and return the first state."""
        origin = f"http://{urlsplit(self.link).netloc}" if origin == "own" else origin
        url = f"{self.link}socket?visit={self.visit}"
        self.socket = await self.session.ws_connect(url, origin=origin)
        return await self.receive()

    async def receive(self):
        """Return the next state or refusal, or the code with which the socket was closed."""
        message = await self.socket.receive(timeout=60)
        if message.type != aiohttp.WSMsgType.TEXT:
            return self.socket.close_code
        self.heard.append(message.data)
        if "visit" in (data := json.loads(message.data)):
            self.visit = data["visit"]
            return await self.receive()
        if "phase" in data:
            self.state = data
        return data

    async def send(self, type, **fields):
        await self.socket.send_json({"type": type, **fields})
        return await self.receive()

    async def move(self, *action):
        return await self.send("move", action=action, turn=self.state["turn"])

    async def go_on(self):
        return await self.send("continue", turn=self.state["turn"])

    async def play_trial(self, choose=first_legal):
        """Play to the trial's end. A real-time game is left to run."""
        while (phase := self.state["phase"]) != "trial_over":
            assert phase != "failed"
            if phase == "playing" and not self.state["rate"]:
                assert "refused" not in await self.move(*choose(self.state))
            elif phase == "playing" or (self.state.get("is_watching") and phase != "paused"):
                await self.receive()
            else:
                await self.go_on()
        return self.state

    async def take_part(self, answer=lambda question: "" if question["type"] == "text" else 1):
        """Play and answer to the end of a study."""
        while self.state["phase"] != "done":
            if self.state["phase"] == "questions":
                answers = list(map(answer, self.state["study"]["questions"]))
                assert "refused" not in await self.send("answers", answers=answers)
            else:
                await self.play_trial()
                await self.go_on()
        await self.socket.close()


class Served:
    def __init__(self, server, links, session):
        self.server, self.site, self.links, self.session = server, server.site, links, session

    async def person(self, link=0):
        await (person := Person(self.session, self.links[link])).connect()
        return person


@asynccontextmanager
async def served(out, *players, settings=None, **options):
    """`sparring play` in this process, on a free port. The options are its flags."""
    options = PlayOptions(out=out, port=0, **options)
    with open_site(list(map(str, players)), options, settings or {}) as site:
        async with aiohttp.ClientSession() as session, serve(site, options) as (server, links):
            yield Served(server, links, session)


async def play_every_link(site, links):
    """Takes the place of the wait for Ctrl-C. Two participants are enough for a study."""
    async with aiohttp.ClientSession() as session:
        for link in links[:2]:
            await (person := Person(session, link)).connect()
            await (person.take_part() if site.study else person.play_trial())
