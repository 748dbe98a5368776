"""The recording worker, which plays trials and returns all that some seats observed and did."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparring.actors.fleet import Shared
from sparring.actors.play.arena import Arena
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player import Player
from sparring.actors.play.player_factory import PlayerFactory
from sparring.actors.play.slots import SlotBuffers
from sparring.actors.policy.distribution import Distribution
from sparring.actors.workers.games import open_game
from sparring.actors.workers.isolation import Failures, import_deterministically, isolated
from sparring.envs.game import Batch, Chances, Game
from sparring.protocols import codec
from sparring.protocols.arrays import Array, Bools, Doubles, Floats, Ints
from sparring.protocols.messages import Lineup, Occupant, Weights, sources_in
from sparring.protocols.settings.schema import PlaySettings
from sparring.protocols.specs import SeatSpec
from sparring.protocols.streams import Purpose, stream


@dataclass(frozen=True)
class Recording:
    """One seat's N steps, in whole trials and in time order."""

    seat: str
    trial_size: int
    trial: Ints  # [N]
    episode: Ints  # [N] the episode's place in the trial
    eps_id: Ints  # [N] the episode's number in the whole dataset
    t: Ints  # [N] the step's place in the episode
    lineup: Ints  # [N]
    obs: Array  # [N, O]
    legal: Bools  # [N, L]
    acted: Bools  # [N] false in the one row of an episode that ended before the seat's turn
    action: Floats  # [N, A]
    log_prob: Floats  # [N] NaN if it is unknown
    reward: Doubles  # [N] received until the seat's next turn
    early_reward: Doubles  # [N] the part of `reward` that came before the seat's first turn
    new_obs: Array  # [N, O] at its next turn, or the terminal observation
    terminated: Bools  # [N]
    truncated: Bools  # [N]


def in_plain_rows(steps: Recording, game: Game) -> Recording:
    """Undo --levels and --picture-side, so that a dataset suits any run of its game."""
    layout = game.codec(steps.seat).layout
    if layout.plain.size == layout.spec.size:
        return steps
    return replace(steps, obs=layout.strip(steps.obs), new_obs=layout.strip(steps.new_obs))


class StepCollector:
    """Collects one seat's steps from an arena.

    It keeps an event for each turn and each episode's end. A step is made of a turn and the next
    event, which holds its reward and next observation.
    """

    def __init__(self, arena: Arena, seat: int, recorded: Bools) -> None:
        """Collect the seat's steps in the games that `recorded` [B] marks."""
        self.arena, self.view, self.seat, self.recorded = arena, arena.view, seat, recorded
        self.spec = arena.game.spec.seats[seat]
        self._events: list[dict[str, Array]] = []
        # [B] the reward that is in events already, as the loop does not zero a scripted seat's.
        self._logged_reward = np.zeros(len(recorded))
        self._before_script: dict[str, Array] | None = None

    def on_moves(self) -> None:
        """Add an event for each game in which the seat has just chosen an action."""
        view, seat = self.view, self.seat
        self._add_event(self._read_view(view.turn[seat]), ending=False)
        # A script moves inside the game's step, so save what it observes before that step.
        self._before_script = self._read_view(view.scripted[seat] & view.turn.any(0))

    def after_step(self) -> None:
        """Add an event for each game in which the seat's script moved during the step."""
        if self._before_script is not None:
            moved = self.view.moved[self.seat, self._before_script["game"]]
            seen = {key: values[moved] for key, values in self._before_script.items()}
            self._before_script = None
            self._logged_reward[seen["game"]] += seen["reward"]
            self._add_event(seen, ending=False)

    def on_endings(self) -> None:
        """Add an event for each game whose episode has just ended."""
        self.after_step()
        self._add_event(self._read_view(self.view.over), ending=True)
        self._logged_reward[self.view.over] = 0

    def recording(self, first_trial: int, first_episode: int) -> Recording:
        """Return the collected steps, with trials and episodes numbered from these."""
        joined = {key: np.concatenate([n[key] for n in self._events]) for key in self._events[0]}
        order = np.argsort(joined["game"], kind="stable")
        events = {key: values[order] for key, values in joined.items()}
        ending, index = events["ending"], np.arange(len(order))
        first = np.roll(ending, 1)  # the first event of each episode
        rows = np.flatnonzero(~ending | first)  # the turns, and the endings that follow no turn
        acted = ~ending[rows]
        following = rows + acted
        early_reward = np.where(first[rows], events["reward"][rows], 0)
        game, episode = events["game"][rows], events["episode"][rows]
        truncated = ending[following] & events["truncated"][following]
        trial_size = self.arena.schedule.shape[1]
        return Recording(
            seat=self.spec.name,
            trial_size=trial_size,
            trial=first_trial + game,
            episode=episode,
            eps_id=first_episode + game * trial_size + episode,
            t=(index - np.maximum.accumulate(index * first))[rows],
            lineup=self.arena.schedule[game, episode],
            obs=events["obs"][rows],
            legal=events["legal"][rows],
            acted=acted,
            action=events["action"][rows],
            log_prob=events["log_prob"][rows],
            reward=early_reward + np.where(acted, events["reward"][following], 0),
            early_reward=early_reward,
            new_obs=events["obs"][following],
            terminated=ending[following] & ~truncated,
            truncated=truncated,
        )

    def _read_view(self, where: Bools) -> dict[str, Array]:
        view, seat, games = self.view, self.seat, np.flatnonzero(where & self.recorded)
        return {
            "game": games,
            "episode": self.arena.index[games],
            "obs": view.obs(self.spec.observation)[seat, games],
            "legal": view.legal[seat, games, : self.spec.action.options],
            "reward": view.reward[seat, games] - self._logged_reward[games],
        }

    def _add_event(self, seen: dict[str, Array], *, ending: bool) -> None:
        view, seat, games, buffers = self.view, self.seat, seen["game"], self.arena.buffers
        if len(games):
            log_prob = buffers.log_prob[seat * buffers.width + games]
            done = {
                "action": view.action[seat, games, : self.spec.action.size],
                "log_prob": np.where(view.scripted[seat, games], np.nan, log_prob),
                "ending": np.full(len(games), ending),
                "truncated": view.truncated[seat, games],
            }
            self._events.append(seen | done)


def with_visible_scripts(game: Game, lineup: Lineup, recorded: Bools) -> Lineup:
    """Return the line-up with each recorded script that moves unseen made into a player.

    Some scripts reply inside another seat's step. To be recorded, they need turns of their own.
    """
    occupants = list(lineup.occupants)
    for seat, who in enumerate(occupants):
        if recorded[seat] and who.kind == "script" and game.script_policy(who.source, seat):
            occupants[seat] = Occupant("code", who.source)
    return replace(lineup, occupants=tuple(occupants))


class RecordingPlayerFactory(PlayerFactory):
    """Makes players that log the probabilities with which they really act."""

    def __init__(self, game: Game) -> None:
        super().__init__(NetworkPlayer)
        self.game = game

    def player(
        self, occupant: Occupant, seat: SeatSpec, buffers: SlotBuffers, batch: Batch
    ) -> Player:
        spec, text = self.game.spec, occupant.source
        is_script = occupant.kind == "code" and text.startswith(f"{spec.name}:")
        if is_script and (chances := self.game.script_policy(text, spec.seats.index(seat))):
            return ScriptPlayer(buffers, seat, chances)
        player = super().player(occupant, seat, buffers, batch)
        if isinstance(player, NetworkPlayer) and occupant.temperature != 1:
            return TemperaturePlayer(
                buffers, player.policy, player.params, temperature=occupant.temperature
            )
        return player


class TemperaturePlayer(NetworkPlayer):
    """A network player that logs the probabilities at its temperature, not the network's own."""

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        spec, temperature, untempered = self.action_spec, self.temperature, self.decide(slots, rng)
        action = untempered.sample(rng, temperature)
        if temperature:
            outputs = np.hstack(
                [*(part / temperature for part in untempered.log_probs), untempered.mean]
            )
            legal = self.buffers.legal[slots, : spec.options]
            tempered = Distribution(
                spec, outputs, untempered.log_std + math.log(temperature), legal
            )
            self.commit(slots, action, tempered.log_prob(action))
        else:  # A greedy discrete action has probability 1, and a continuous one has no density.
            self.commit(slots, action, np.full(len(slots), np.nan if spec.reals else 0, np.float32))


class ScriptPlayer(Player):
    """Plays one of the game's scripted opponents by sampling from its `script_policy`."""

    def __init__(self, buffers: SlotBuffers, seat: SeatSpec, chances: Chances) -> None:
        self.buffers, self.obs, self.chances = buffers, buffers.obs(seat), chances

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        chances = self.chances(self.obs[slots])  # [N, L]
        # Sample the distribution by its cumulative probabilities, counted from the last option.
        action = (rng.random((len(slots), 1)) < chances[:, :0:-1].cumsum(1)).sum(1)
        self.buffers.action[slots, 0] = action
        self.buffers.log_prob[slots] = np.log(chances[np.arange(len(slots)), action])


@dataclass(frozen=True)
class RecordingTask:
    """Consecutive trials to record. Trial i meets line-up i, modulo the number of line-ups."""

    first: int  # the first trial's number in the dataset
    count: int
    size: int  # episodes in each trial
    first_episode: int  # the first episode's number in the dataset


@dataclass(frozen=True)
class Recordings:
    """The result of a `RecordingTask`."""

    parts: list[Recording]
    failures: Failures


class Recorder:
    """Plays trials with the play loop, and records some of their seats."""

    def __init__(
        self, settings: PlaySettings, lineups: Sequence[Lineup], recorded: Bools, width: int
    ) -> None:
        """Record the seats that `recorded` [line-ups, S] marks, in `width` games at a time."""
        self.settings, self.recorded, self.width = settings, recorded, width
        self.game = open_game(settings)
        self.lineups = list(map(partial(with_visible_scripts, self.game), lineups, recorded))
        import_deterministically(sources_in(lineups, "code"))
        self.player_factory = RecordingPlayerFactory(self.game)
        self._batch: Batch | None = None

    def run(
        self,
        task: RecordingTask,
        weights: Shared[codec.Packet],
        saved: Mapping[str, Shared[codec.Packet]],
    ) -> codec.Packet:
        """Play the task's trials, and return their encoded `Recordings`."""
        self.player_factory.use_weights(codec.decode(weights.get(), Weights), saved)
        parts, failures = [], Failures()
        for start in range(0, task.count, self.width):
            count = min(self.width, task.count - start)
            first_episode = task.first_episode + start * task.size
            batch_task = RecordingTask(task.first + start, count, task.size, first_episode)
            parts += failures.retry(partial(self._play, batch_task), self.close)
        return codec.encode(Recordings(parts, failures))

    def close(self) -> None:
        if self._batch:
            self._batch.close()
        self._batch = None

    def _play(self, task: RecordingTask, attempt: int) -> list[Recording]:
        rng = stream(self.settings.seed, Purpose.RECORD, task.first, attempt)
        if self._batch is None:
            with isolated(stream(self.settings.seed, Purpose.RECORD)):
                cap = self.settings.step_cap
                self._batch = self.game.batch(self.width, reveal=True, step_cap=cap)
        with isolated(rng):
            arena = Arena(self.game, self._batch, self.player_factory, task.size)
            lineup = (task.first + np.arange(task.count)) % len(self.lineups)
            arena.start(self.lineups, np.repeat(lineup[:, None], task.size, axis=1))
            collectors = self._attach_collectors(arena, lineup)
            while arena.running:
                arena.tick(rng)
                for collector in collectors:
                    collector.after_step()
        return [
            in_plain_rows(collector.recording(task.first, task.first_episode), self.game)
            for collector in collectors
        ]

    def _attach_collectors(self, arena: Arena, lineup: Ints) -> list[StepCollector]:
        recorded = np.zeros(arena.view.turn.shape, bool)  # [S, B]
        recorded[:, : len(lineup)] = self.recorded[lineup].T
        collectors = [
            StepCollector(arena, seat, games) for seat, games in enumerate(recorded) if games.any()
        ]

        def on_moves() -> None:
            for collector in collectors:
                collector.on_moves()

        def on_endings(_: Ints) -> None:
            for collector in collectors:
                collector.on_endings()

        arena.on_moves, arena.on_endings = on_moves, on_endings
        return collectors
