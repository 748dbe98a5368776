"""Users' games, as far as they matter to a person who plays them."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

import sparring
from tests.game_forms import Together, options

SECRET = "the-vault-code"
MARKUP = "<img src=x onerror=\"document.title='broken'\"> & <b>bold</b>"


@options
class Vault(Together):
    """The secret is in its info, its text and a key outside its space, but in no observation."""

    possible_agents = ("thief", "guard")
    observations = Dict(alarm=Discrete(2))
    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012
    max_cycles: int = 2

    def observe(self, agent):
        return {"alarm": 1}

    def info(self):
        return {"code": SECRET}

    def render(self):
        return f"The code is {SECRET}."


class OpenVault(Vault):
    metadata = {"render_modes": ["ansi"], "perfect_information": True}  # noqa: RUF012


class Peeking(Vault):
    """Its scene shows whatever its own copy of the game knows."""

    code = "unknown"

    def draw(self):
        self.code = SECRET

    def scene(self, observation, agent):
        return f"The {agent} sees alarm {observation['alarm']}. The code is {self.code}."


@options
class Trap(Together):
    """The move 2 raises once the trap is set."""

    actions = Discrete(3)
    max_cycles: int = 5

    def step(self, actions):
        if Trap.is_set and actions["agent"] == 2:
            raise RuntimeError(f"it broke on {SECRET}")
        return super().step(actions)

    is_set = False


@options
class Darts(Together):
    """Both throw at a spot from (0, -5) to (10, 5), and the person's throw pays x + y."""

    possible_agents = ("left", "right")
    actions = Box(np.float32([0, -5]), np.float32([10, 5]))
    max_cycles: int = 2

    def reward(self, agent, actions):
        assert self.actions.contains(actions[agent])
        return float(actions[agent].sum())

    def scene(self, observation, agent):
        drawing = sparring.Drawing(10, 4, (200, 220, 255))
        drawing.text((5, 2), MARKUP)
        return sparring.Scene(MARKUP, drawing, actions=("across", MARKUP), rules=MARKUP)


@options
class Misdrawn(Together):
    mistake: str = "key"

    def scene(self, observation, agent):
        wrong = {"key": {"action": ["a", "b"]}, "type": 3, "picture": {"picture": np.zeros(3)}}
        return (wrong | {"rate": {"rate": -1}, "idle": {"idle": 2}})[self.mistake]
