"""simple_speaker_listener: only the speaker sees which landmark the listener must reach."""

from sparring.envs.compiled.mpe.particles import ParticleTwin, squared_norm, write_vector
from sparring.envs.jit import Record, compiled
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints

SEATS, LANDMARKS = 2, 3
SPEAKER, LISTENER, SPEAKERS_WORDS = 0, 1, 3


class SimpleSpeakerListener(ParticleTwin):
    def play(
        self, states: Array, games: Ints, action: Floats, reward: Doubles, ended: Bools
    ) -> None:
        self.move(states, games, action)
        _add_rewards(states, games, reward)

    def observe(self, states: Array, games: Ints, obs: Floats) -> None:
        _observe(states, games, obs)


@compiled
def squared_goal_distance(world: Record, seat: int) -> float:
    """The squared distance of the other seat from this one's goal."""
    return squared_norm(world.position[1 - seat] - world.position[SEATS + world.goal[seat]])


@compiled
def write_surroundings(world: Record, obs: Floats, seat: int, game: int) -> int:
    """Write the seat's velocity and the landmarks' offsets. Return the next free index."""
    at = write_vector(obs, seat, game, 0, world.velocity[seat])
    for landmark in range(SEATS, SEATS + LANDMARKS):
        at = write_vector(obs, seat, game, at, world.position[landmark] - world.position[seat])
    return at


@compiled
def _add_rewards(worlds: Array, games: Ints, reward: Doubles) -> None:
    for game in games:
        for seat in range(SEATS):
            reward[seat, game] -= squared_goal_distance(worlds[game], SPEAKER)


@compiled
def _observe(worlds: Array, games: Ints, obs: Floats) -> None:
    for game in games:
        world = worlds[game]
        for colour in range(LANDMARKS):
            obs[SPEAKER, game, colour] = 0.65 if colour == world.goal[SPEAKER] else 0.15
        at = write_surroundings(world, obs, LISTENER, game)
        for word in range(SPEAKERS_WORDS):
            obs[LISTENER, game, at + word] = world.message[SPEAKER, word]
