"""Measures `sparring play`: its start, and how well it keeps time with many real-time games.

python -m benchmarks.play

The agent has the default network with a history, and is barely trained: its speed is the same.
"""

import argparse
import asyncio
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import sparring

GAME = "overcooked/cramped_room"
RATE, STEPS, EPISODES = 10, 100, 2  # Episodes are short, so that saving them is measured too.
LATE_S = 0.5 / RATE
PRESSES_PER_S = 4
SPARRING = Path(sys.executable).with_name("sparring")


@contextmanager
def serving(run: Path, *flags: object) -> Iterator[tuple[str, psutil.Process]]:
    """Run the command while the block lasts, and yield its link and its process."""
    with tempfile.TemporaryDirectory() as out:
        command = map(str, [SPARRING, "play", run, "--port", 0, "--out", out, *flags])
        with psutil.Popen(list(command), stdout=subprocess.PIPE, text=True) as server:
            try:
                link = next(line for line in server.stdout if line.startswith("Open")).split()[1]
                yield link, server
            finally:
                server.terminate()
                server.communicate()


def time_starts(run: Path, count: int) -> list[float]:
    """Return the seconds from the command until a browser, which is open already, can move."""
    seconds = []
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        for _ in range(count + 1):
            began = time.perf_counter()
            with serving(run) as (link, _):
                page.goto(link)
                page.wait_for_selector("#controls button:enabled")
                seconds.append(time.perf_counter() - began)
    return seconds[1:]  # The first may have had to compile.


async def play(session: aiohttp.ClientSession, link: str, rng: random.Random) -> list[float]:
    """Play a trial with random keys, and return by how many seconds each step was late."""
    lateness = np.full((EPISODES, STEPS), np.inf)  # for a step that never arrives
    await asyncio.sleep(rng.random())
    async with session.ws_connect(f"{link}socket", origin=link.rsplit("/", 2)[0]) as socket:
        async for message in socket:
            now, state = time.perf_counter(), message.json()
            phase, step = state.get("phase"), state.get("step")
            if phase == "paused":
                began = now
            if step:
                lateness[state["episode"] - 1, step - 1] = now - began - step / RATE
            if phase in ("trial_over", "failed"):
                break
            if phase in ("paused", "episode_over"):
                await socket.send_json({"type": "continue", "turn": state["turn"]})
            elif phase == "playing" and rng.random() < PRESSES_PER_S / RATE:
                action = [rng.randrange(6)]
                await socket.send_json({"type": "move", "action": action, "turn": state["turn"]})
    return lateness.ravel().tolist()


async def play_at_once(link: str, games: int) -> list[list[float]]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return await asyncio.gather(*(play(session, link, random.Random(n)) for n in range(games)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/play"))
    parser.add_argument("--games", type=int, default=20)
    parser.add_argument("--starts", type=int, default=3)
    arguments = parser.parse_args()
    run, games = arguments.out / "agent", arguments.games
    if not (run / "summary.json").exists():
        inline = {"actors": 0, "evaluators": 0, "metrics_port": 0, "shards": 1, "passes": 1}
        sparring.train(game=GAME, history_size=5, steps=1, games_per_shard=2, out=run, **inline)

    starts = time_starts(run, arguments.starts)
    print(
        f"From the command to a playable page: {statistics.median(starts):.2f} s "
        f"({min(starts):.2f} to {max(starts):.2f})"
    )
    flags = "--rate", RATE, "--horizon", STEPS, "--episodes", EPISODES, "--max-games", games
    with serving(run, *flags) as (link, server):
        server.cpu_percent()
        lateness = np.array(asyncio.run(play_at_once(link, games)))
        load, memory_mb = server.cpu_percent(), server.memory_info().rss / 2**20
    median, worst = 1000 * np.quantile(lateness, [0.5, 1], method="higher")
    print(
        f"{games} games at {RATE} steps a second: {(lateness <= LATE_S).mean():.2%} of "
        f"{lateness.size:,} steps within {1000 * LATE_S:.0f} ms of when they were due "
        f"(median {median:.1f} ms, worst {worst:.0f} ms)\n"
        f"The server used {load:.0f}% of a core, and {memory_mb:.0f} MB"
    )


if __name__ == "__main__":
    main()
