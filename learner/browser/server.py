"""The web server: it serves the page to those who have a link, and joins sockets to visits."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from urllib.parse import urlsplit

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from sparring.learner.browser.archive import digest, new_secret
from sparring.learner.browser.messages import MAX_MESSAGE_BYTES, RateLimit, Refusal, parse_message
from sparring.learner.browser.visit import Site, Visit

KEEP_ABSENT_S = 600  # A trial whose person is away keeps its place for so long, at least.
HEARTBEAT_S = 10
CONNECTIONS_PER_S = 5  # for each link, after a first burst
FULL, REPLACED = 4000, 4001  # the codes with which a socket is closed, which the page knows
CONTENT_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",  # The address holds the secret.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass
class Place:
    """One of the server's limited places: a visit, and its connection if it has one."""

    visit: Visit
    socket: web.WebSocketResponse | None = None
    left_at_s: float = 0.0


class Server:
    def __init__(
        self, site: Site, secrets: Iterable[str], max_games: int, public_url: str | None = None
    ) -> None:
        """`public_url` is where a proxy offers this server, if one does."""
        self.site, self.max_games = site, max_games
        self.places: dict[str, Place] = {}  # by the participant, or by a tab's own secret
        self._public_host = public_url and urlsplit(public_url).netloc.lower()
        # Secrets are looked up by their digests, so the time that takes says nothing about them.
        self._links = {digest(s): RateLimit(CONNECTIONS_PER_S, 20 + max_games) for s in secrets}
        self._files = {
            file.name: file.read_bytes() for file in (files(__package__) / "page").iterdir()
        }
        self.app = web.Application()
        self.app.router.add_get("/{secret}", self._add_slash)
        self.app.router.add_get("/{secret}/socket", self._connect)
        self.app.router.add_get("/{secret}/{name:[\\w.]*}", self._send_file)
        self.app.on_shutdown.append(self._close)

    def _check_link(self, request: web.Request) -> str:
        if (link := digest(request.match_info["secret"])) not in self._links:
            raise web.HTTPNotFound(text="This link is not valid. Use the whole one you were given.")
        return link

    async def _add_slash(self, request: web.Request) -> web.Response:
        self._check_link(request)
        raise web.HTTPFound(f"{request.match_info['secret']}/")

    async def _send_file(self, request: web.Request) -> web.Response:
        self._check_link(request)
        if (name := request.match_info["name"] or "index.html") not in self._files:
            raise web.HTTPNotFound
        kind = CONTENT_TYPES[name.rpartition(".")[2]]
        content = self._files[name]
        return web.Response(body=content, content_type=kind, charset="utf-8", headers=HEADERS)

    async def _connect(self, request: web.Request) -> web.WebSocketResponse:
        link, loop = self._check_link(request), asyncio.get_running_loop()
        scheme, _, origin = request.headers.get("Origin", "").lower().partition("://")
        own_hosts = request.host.lower(), self._public_host
        if scheme not in ("http", "https") or origin not in own_hosts:
            raise web.HTTPForbidden(text="Only this server's own page may connect. See --url.")
        if not self._links[link].allows(loop.time()):
            raise web.HTTPTooManyRequests
        socket = web.WebSocketResponse(
            timeout=1, heartbeat=HEARTBEAT_S, max_msg_size=MAX_MESSAGE_BYTES, compress=False
        )
        await socket.prepare(request)

        key = link if self.site.study else request.query.get("visit", "")
        if key not in self.places:
            key = link if self.site.study else new_secret()
            if len(self.places) >= self.max_games and (spare := self._spare_place()):
                await self.places.pop(spare).visit.close()
            if len(self.places) >= self.max_games:
                await socket.close(code=FULL)
                return socket
            self.places.setdefault(key, Place(Visit(self.site, link if self.site.study else None)))
        place = self.places[key]
        earlier, place.socket = place.socket, socket
        try:
            if earlier is not None:
                await place.visit.pause()
                await earlier.close(code=REPLACED, drain=False)
            await place.visit.open()
            if not self.site.study:
                await _send(socket, msgspec.json.encode({"visit": key}))
            await self._converse(socket, place)
        finally:
            if place.socket is socket:
                place.socket, place.left_at_s = None, loop.time()
                await place.visit.pause()
        return socket

    def _spare_place(self) -> str | None:
        """Return the place whose person has been away longest, among those that may be given up."""
        overdue_s = asyncio.get_running_loop().time() - KEEP_ABSENT_S
        spare = [
            (place.visit.is_in_mid_trial, place.left_at_s, key)
            for key, place in self.places.items()
            if place.socket is None
            and (not place.visit.is_in_mid_trial or place.left_at_s < overdue_s)
        ]
        return min(spare)[2] if spare else None

    async def _converse(self, socket: web.WebSocketResponse, place: Place) -> None:
        visit, loop = place.visit, asyncio.get_running_loop()
        sender = asyncio.create_task(_send_states(socket, visit))
        try:
            async for received in socket:
                if received.type == WSMsgType.ERROR or place.socket is not socket:
                    break
                if not visit.rate_limit.allows(loop.time()):
                    await socket.close(code=WSCloseCode.POLICY_VIOLATION, message=b"Too fast.")
                    break
                try:
                    await visit.handle(parse_message(received.data))
                except Refusal as refusal:
                    await _send(socket, msgspec.json.encode({"refused": str(refusal)}))
                await asyncio.sleep(0)  # A burst of messages must not hold up the other games.
        finally:
            sender.cancel()

    async def _close(self, _: web.Application) -> None:
        places, self.places = list(self.places.values()), {}
        sockets = [place.socket for place in places if place.socket is not None]
        await asyncio.gather(*(s.close(code=WSCloseCode.GOING_AWAY, drain=False) for s in sockets))
        await asyncio.gather(*(place.visit.close() for place in places))


async def _send_states(socket: web.WebSocketResponse, visit: Visit) -> None:
    """Send the newest state whenever there is one. A slow browser skips states, and delays none."""
    while not socket.closed:
        visit.changed.clear()
        if visit.state:
            await _send(socket, visit.state)
        await visit.changed.wait()


async def _send(socket: web.WebSocketResponse, message: bytes) -> None:
    with suppress(ConnectionError):  # The receiving loop notices that too, and ends.
        await socket.send_frame(message, WSMsgType.TEXT)
