"""How the seats' rewards relate, as far as random play shows."""

from contextlib import closing

import numpy as np

from actors.play.arena import Arena
from actors.play.cast import Cast
from actors.play.network_player import NetworkPlayer
from actors.workers.isolation import isolated
from envs.game import Game
from learner.setup.measuring import EPISODES, TICKS
from protocols.messages import Lineup, Occupant, Weights
from protocols.streams import Purpose, stream


def relation_of(game: Game) -> str:
    seats, rng = len(game.spec.seats), stream(0, Purpose.MEASURES)
    lineup = Lineup("random", (Occupant("random"),) * seats, (-1,) * seats)
    with isolated(rng), closing(game.batch(1)) as batch:
        cast = Cast(NetworkPlayer)
        cast.use(Weights(0, game.spec, {}, {}, {}), {})
        arena = Arena(game, batch, cast, 1)
        arena.start([lineup], np.zeros((1, EPISODES), np.int64))
        for _ in range(TICKS):
            if arena.running:
                arena.tick(rng)
    returns = np.vstack([arena.take_episodes().returns, arena.returns.T])
    if not returns.any():
        return "unknown"
    if np.ptp(returns.sum(1)) < 1e-6 * np.abs(returns).max() and np.ptp(returns):
        return "rivals"
    same_signs = not np.ptp(np.sign(returns), axis=1).any()
    return "team" if same_signs else "mixed"
