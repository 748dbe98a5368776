"""Notes one seat's steps as an arena plays them."""

from dataclasses import dataclass

import numpy as np

from actors.play.arena import Arena
from protocols.arrays import Array, Bools, Doubles, Floats, Ints


@dataclass(frozen=True)
class Recording:
    """One seat's N steps, in whole trials and in time order."""

    seat: str
    trial_size: int
    trial: Ints  # [N]
    episode: Ints  # [N] its place in the trial
    eps_id: Ints  # [N] its number in the whole dataset
    t: Ints  # [N]
    lineup: Ints  # [N]
    obs: Array  # [N, O]
    legal: Bools  # [N, L]
    acted: Bools  # [N] false in the one row of an episode that ended before the seat's turn
    action: Floats  # [N, A]
    log_prob: Floats  # [N] NaN if nobody knows it
    reward: Doubles  # [N] paid until the seat's next turn,
    early_reward: Doubles  # [N] of which this much came before its first
    new_obs: Array  # [N, O] at its next turn, or the terminal observation
    terminated: Bools  # [N]
    truncated: Bools  # [N]


class Tape:
    """Keeps a note for each turn and each ending. A step is a turn and the note that follows it."""

    def __init__(self, arena: Arena, seat: int, recorded: Bools) -> None:
        """`recorded` [B] marks the games in which this seat is of interest."""
        self.arena, self.view, self.seat, self.recorded = arena, arena.view, seat, recorded
        self.spec = arena.game.spec.seats[seat]
        self._notes: list[dict[str, Array]] = []
        self._noted_reward = np.zeros(len(recorded))  # [B] The loop never takes a script's.
        self._awaited: dict[str, Array] | None = None

    def on_moves(self) -> None:
        view, seat = self.view, self.seat
        self._note(self._look(view.turn[seat]), ending=False)
        # A script moves within the game's step, on what it sees now.
        self._awaited = self._look(view.scripted[seat] & view.turn.any(0))

    def after_step(self) -> None:
        if self._awaited is not None:
            moved = self.view.moved[self.seat, self._awaited["game"]]
            seen, self._awaited = {k: v[moved] for k, v in self._awaited.items()}, None
            self._noted_reward[seen["game"]] += seen["paid"]
            self._note(seen, ending=False)

    def on_endings(self) -> None:
        self.after_step()
        self._note(self._look(self.view.over), ending=True)
        self._noted_reward[self.view.over] = 0

    def recording(self, first_trial: int, first_episode: int) -> Recording:
        joined = {key: np.concatenate([n[key] for n in self._notes]) for key in self._notes[0]}
        order = np.argsort(joined["game"], kind="stable")
        notes = {key: values[order] for key, values in joined.items()}
        ending, index = notes["ending"], np.arange(len(order))
        first = np.roll(ending, 1)
        rows = np.flatnonzero(~ending | first)
        acted = ~ending[rows]
        following = rows + acted
        early_reward = np.where(first[rows], notes["paid"][rows], 0)
        game, episode = notes["game"][rows], notes["episode"][rows]
        truncated = ending[following] & notes["truncated"][following]
        trial_size = self.arena.schedule.shape[1]
        return Recording(
            seat=self.spec.name,
            trial_size=trial_size,
            trial=first_trial + game,
            episode=episode,
            eps_id=first_episode + game * trial_size + episode,
            t=(index - np.maximum.accumulate(index * first))[rows],
            lineup=self.arena.schedule[game, episode],
            obs=notes["obs"][rows],
            legal=notes["legal"][rows],
            acted=acted,
            action=notes["action"][rows],
            log_prob=notes["log_prob"][rows],
            reward=early_reward + np.where(acted, notes["paid"][following], 0),
            early_reward=early_reward,
            new_obs=notes["obs"][following],
            terminated=ending[following] & ~truncated,
            truncated=truncated,
        )

    def _look(self, where: Bools) -> dict[str, Array]:
        view, seat, games = self.view, self.seat, np.flatnonzero(where & self.recorded)
        return {
            "game": games,
            "episode": self.arena.index[games],
            "obs": view.obs(self.spec.observation)[seat, games],
            "legal": view.legal[seat, games, : self.spec.action.options],
            "paid": view.reward[seat, games] - self._noted_reward[games],
        }

    def _note(self, seen: dict[str, Array], *, ending: bool) -> None:
        view, seat, games, table = self.view, self.seat, seen["game"], self.arena.table
        if len(games):
            log_prob = table.log_prob[seat * table.width + games]
            done = {
                "action": view.action[seat, games, : self.spec.action.size],
                "log_prob": np.where(view.scripted[seat, games], np.nan, log_prob),
                "ending": np.full(len(games), ending),
                "truncated": view.truncated[seat, games],
            }
            self._notes.append(seen | done)
