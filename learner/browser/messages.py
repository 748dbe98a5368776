"""The messages that a browser may send, and the limits on their size and rate."""

import msgspec

MAX_MESSAGE_BYTES = 2**16
MESSAGES_PER_S, MESSAGE_BURST = 50, 200  # far more than fingers make


class Refusal(Exception):
    """A browser's message was not accepted. The text is for the person, and nothing has changed."""


class _Message(msgspec.Struct, tag=str.lower, forbid_unknown_fields=True, frozen=True):
    pass


class Move(_Message, frozen=True):
    action: list[float]
    turn: int  # that it answers, so that a double click cannot play the next one too
    hold: bool = False  # In real time, it repeats until a `Release`.


class Release(_Message, frozen=True):
    pass


class Pause(_Message, frozen=True):
    pass


class Continue(_Message, frozen=True):
    """Go on: from the instructions, a pause, or the end of an episode or a trial."""

    turn: int


class Answers(_Message, frozen=True):
    answers: list[int | str]


Message = Move | Release | Pause | Continue | Answers
_decoder = msgspec.json.Decoder(Message)


def parse_message(data: str | bytes) -> Message:
    try:
        message: Message = _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Refusal("The message is malformed. Reload the page.") from None
    return message


class RateLimit:
    """A token bucket."""

    def __init__(self, per_s: float = MESSAGES_PER_S, burst: float = MESSAGE_BURST) -> None:
        self._per_s, self._burst = per_s, burst
        self._tokens, self._updated_s = burst, 0.0

    def allows(self, now_s: float) -> bool:
        self._tokens = min(self._tokens + (now_s - self._updated_s) * self._per_s, self._burst)
        self._updated_s, is_allowed = now_s, self._tokens >= 1
        self._tokens -= is_allowed
        return is_allowed
