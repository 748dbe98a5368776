"""`sparring play`: checks the options, rehearses each match, and serves until it is stopped."""

import asyncio
import errno
import gc
import ipaddress
import logging
import math
import signal
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from sparring.envs.scene import Scene
from sparring.learner.browser.archive import new_secret, open_archive, write_episode
from sparring.learner.browser.expectation import fit_probe
from sparring.learner.browser.match import Match, MatchOptions, make_matches
from sparring.learner.browser.server import Server
from sparring.learner.browser.study import Study, read_study
from sparring.learner.browser.trial import MAX_EPISODES, Trial
from sparring.learner.browser.visit import Site
from sparring.learner.config.names import short_names
from sparring.learner.storage.play_folder import LINKS
from sparring.learner.storage.run_folder import default_path
from sparring.protocols.errors import InputError, UserCodeError
from sparring.protocols.import_paths import is_import_path

DEFAULT_PORT, MAX_RATE, MAX_GAMES = 8770, 60, 1000
WATCHING_RATE = 2.0  # for a game that has no rate of its own
REHEARSAL_S = 0.5


@dataclass(frozen=True)
class PlayOptions(MatchOptions):
    """The flags of `sparring play`, other than a test's settings."""

    rate: float | None = None
    expectations: bool = False
    study: str | Path | None = None
    out: str | Path | None = None
    host: str = "127.0.0.1"
    port: int | None = None
    url: str | None = None
    max_games: int = 32


def play(players: Sequence[str], options: PlayOptions, overrides: Mapping[str, Any]) -> None:
    """Serve the page until Ctrl-C or SIGTERM."""

    async def run(site: Site) -> None:
        async with serve(site, options) as (_, links):
            await announce_and_wait(site, links)

    with open_site(players, options, overrides) as site:
        # A collection that walked all the libraries' objects would stall every real-time game.
        gc.freeze()
        try:
            asyncio.run(run(site))
        finally:
            gc.unfreeze()
    print(f"Kept {site.archive.saved_episodes:,} episodes in {site.archive.folder}")


@contextmanager
def open_site(
    players: Sequence[str], options: PlayOptions, overrides: Mapping[str, Any]
) -> Iterator[Site]:
    """Prepare all that can fail because of the user's input, and claim the folder."""
    study = None if options.study is None else read_study(Path(options.study))
    _check_options(players, options, study)
    options = replace(options, episodes=options.episodes or (study.episodes if study else None))
    matches = make_matches(players, options, overrides)
    first = matches[0]
    has_scripts = any(match.lineup.sources("script") or not match.checkpoint for match in matches)
    if study and options.show_game and has_scripts and first.game.spec.script_size:
        raise InputError("The game's picture names its scripted players. Leave out --show-game.")
    if options.watch and _rehearse(first, options).picture is None:
        first.presenter.show_game = True
    scene, *_ = [_rehearse(match, options) for match in matches]

    rate = scene.rate if options.rate is None else options.rate
    rate = min(rate or WATCHING_RATE * options.watch, MAX_RATE)
    probe = None
    if options.expectations:
        probe, quality = fit_probe(first)
        print(quality)
    seed = first.settings.seed if "seed" in overrides else None
    name = first.game.spec.name
    title = study.title if study else short_names([name])[0] if is_import_path(name) else name
    with open_archive(_folder(options, first), matches, study, rate) as archive:
        yield Site(title, matches, archive, rate, seed, study, probe)


@asynccontextmanager
async def serve(site: Site, options: PlayOptions) -> AsyncIterator[tuple[Server, list[str]]]:
    """Listen while the block lasts. It gets the server and its links."""
    study = site.study
    secrets = site.archive.study_secrets(study.participants) if study else [new_secret()]
    server = Server(site, secrets, options.max_games, options.url)
    with closing(_listen(options, may_move=not study)) as listener:
        address, port = listener.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        host = socket.gethostname() if bound.is_unspecified else options.host
        base = options.url or f"http://{f'[{host}]' if ':' in host else host}:{port}"
        links = [f"{base.rstrip('/')}/{secret}/" for secret in secrets]
        if study:
            site.archive.save_links(links)
        if not bound.is_loopback:
            logging.getLogger("sparring").warning(
                "Warning: Other machines can connect, and plain HTTP shows the links to anyone on "
                "the way. Beyond a network that you trust, use a proxy with HTTPS and --url."
            )
        # An access log would hold people's addresses, and so would the log of bad requests.
        silent = logging.Logger("sparring.http", logging.CRITICAL)
        runner = web.AppRunner(server.app, access_log=None, logger=silent, shutdown_timeout=2)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield server, links
        finally:
            await runner.cleanup()


async def announce_and_wait(site: Site, links: Sequence[str]) -> None:
    """Say where to play, and return at Ctrl-C or SIGTERM."""
    stop, loop, folder = asyncio.Event(), asyncio.get_running_loop(), site.archive.folder
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    for match in site.matches:
        print(match.seats_text)
    if site.study:
        print(f"Give each participant one of the {len(links):,} links in {folder / LINKS}")
    else:
        print(f"Open {links[0]}")
    print(f"Each episode is kept in {folder} as it ends. Ctrl-C stops.", flush=True)
    await stop.wait()


def _check_options(players: Sequence[str], options: PlayOptions, study: Study | None) -> None:
    limits = {"episodes": (1, MAX_EPISODES), "rate": (0, MAX_RATE), "port": (0, 65535)}
    for name, (low, high) in (limits | {"max_games": (1, MAX_GAMES)}).items():
        value = getattr(options, name)
        if value is not None and not (math.isfinite(value) and low <= value <= high):
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} is {value}. Keep it from {low} to {high:,}.")
    if len(players) > 1 and not study:
        raise InputError("Several agents need --study FILE. For other seats, see --opponent.")
    for flag in ("watch", "expectations") if study else ():
        if getattr(options, flag):
            raise InputError(f"A study's participants play blind. Leave out --{flag}.")
    if options.watch and options.rate == 0:
        raise InputError("With --watch there is nobody to wait for. Give a --rate above 0.")
    if options.url is not None:
        url = urlsplit(options.url)
        if url.scheme not in ("http", "https") or not url.netloc or url.query or url.fragment:
            raise InputError(f"--url is {options.url!r}. Write it like https://example.org/study.")


def _rehearse(match: Match, options: PlayOptions) -> Scene:
    """Play a moment of a trial that is not kept, and return the seat's last scene.

    So a fault of the game shows before any link is out, and nobody waits for code to be loaded.
    """
    with closing(Trial(match, seed=0)) as trial:
        trial.begin_episode()
        try:
            match.presenter.whole_game(trial.arena.batch)
        except (InputError, UserCodeError):
            if options.show_game:
                raise
            match.presenter.show_game = False  # Nobody has asked for the picture.
        deadline, has_looked = math.inf, False
        while not trial.is_over and (time.monotonic() < deadline or not has_looked):
            if trial.has_turn and not has_looked:
                trial.look()
                _check_idle(trial)
                has_looked = True
            trial.tick(trial.controls.nearest_legal(None, trial.legal))
            deadline = min(deadline, time.monotonic() + REHEARSAL_S)
        trial.look()
        if trial.is_over:
            with tempfile.TemporaryDirectory() as folder:
                write_episode(Path(folder), match, 0, trial.recordings(0))
        return trial.scene


def _check_idle(trial: Trial) -> None:
    if (idle := trial.scene.idle) is not None and idle not in range(len(trial.legal)):
        raise InputError(
            f"The scene of {trial.match.game.spec.name} has an idle of {idle!r}. Give the index "
            f"of one of its {len(trial.legal)} options, or leave it out."
        )


def _folder(options: PlayOptions, match: Match) -> Path:
    if options.out is not None:
        return Path(options.out).expanduser()
    if options.study is not None:  # The same command must find its study again.
        return Path("runs", Path(options.study).stem)
    path = default_path(match.settings.game)
    return path.with_name(f"play-{path.name}")


def _listen(options: PlayOptions, *, may_move: bool) -> socket.socket:
    """Open the port. With `may_move`, any free one does if the default is taken."""
    port = DEFAULT_PORT if options.port is None else options.port
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    if not options.host.strip():
        raise InputError("--host is empty. Give an address of this machine, or 0.0.0.0 for all.")
    try:
        return socket.create_server((options.host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and options.port is None and may_move:
            return _listen(replace(options, port=0), may_move=False)
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {options.host} port {port}: {reason}. Change --host or --port."
        ) from None
