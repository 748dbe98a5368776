"""What a central critic reads. It goes into trajectories, and no actor's network ever sees it."""

import numpy as np

from envs.game import Batch, Game
from protocols.arrays import Floats, Ints


def world_size(game: Game) -> int:
    return game.world_size or sum(seat.observation.floats for seat in game.spec.seats)


class World:
    """The game's own state, or else what each seat saw last in this episode."""

    def __init__(self, game: Game, batch: Batch) -> None:
        self.batch, self.view, self.has_state = batch, batch.view, game.world_size > 0
        specs = [] if self.has_state else [seat.observation for seat in game.spec.seats]
        self.sights = [spec.split(self.view.obs(spec))[0][s] for s, spec in enumerate(specs)]
        self.seen = [np.zeros(sight.shape, np.float32) for sight in self.sights]  # [S][B, F]

    def forget(self, games: Ints) -> None:
        for seen in self.seen:
            seen[games] = 0

    def look(self) -> None:
        """A row of the view is valid on its seat's turn, and at the end unless it is scripted."""
        view = self.view
        valid = view.turn | (view.over & ~view.scripted)
        for seen, sight, own in zip(self.seen, self.sights, valid, strict=False):
            np.copyto(seen, sight, where=True if own.all() else own[:, None])

    def __call__(self, slots: Ints) -> Floats:
        """[N, world_size]"""
        games = slots % len(self.view.over)
        if self.has_state:
            return self.batch.world(games)
        return np.concatenate([seen.take(games, 0) for seen in self.seen], 1)
