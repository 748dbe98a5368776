"""One trial in the play loop, which stops whenever it is the person's turn."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from sparring.actors.fleet import Shared
from sparring.actors.play.arena import Arena
from sparring.actors.play.network_player import NetworkPlayer
from sparring.actors.play.player import Player
from sparring.actors.play.slots import SlotBuffers
from sparring.actors.workers.isolation import isolated, one_blas_thread
from sparring.actors.workers.online_test.evaluator import evaluation_player_maker
from sparring.actors.workers.recorder import Recording, RecordingPlayerFactory, StepCollector
from sparring.envs.game import Batch
from sparring.envs.scene import Scene
from sparring.learner.browser.controls import Controls
from sparring.learner.browser.expectation import Probe, ProbeInputs, expecting_seat
from sparring.learner.browser.match import PERSON, Match
from sparring.learner.browser.views import observation_node, picture_node
from sparring.protocols import codec
from sparring.protocols.arrays import Bools, Doubles, Floats, Ints
from sparring.protocols.messages import Occupant
from sparring.protocols.specs import SeatSpec
from sparring.protocols.streams import Purpose, stream

MAX_EPISODES = 100_000  # in a trial, so that episodes' numbers never meet those of the next


class PersonPlayer(Player):
    """Plays the action that the browser has sent."""

    def __init__(self, buffers: SlotBuffers) -> None:
        self.buffers = buffers
        self.action = np.zeros(0, np.float32)  # [A]

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        self.buffers.action[slots, : len(self.action)] = self.action
        self.buffers.log_prob[slots] = np.nan


class AgentPlayer(Player):
    """The agent in one seat, with a random generator of its own.

    So `load_agent` with the same seed repeats its moves, whatever the game and the others draw.
    """

    def __init__(self, network: NetworkPlayer, seed: int) -> None:
        self.network, self.observes_others = network, network.observes_others
        self._rng, self._chosen_in_tick = np.random.default_rng(seed), -1

    def choose(self, slots: Ints) -> None:
        """Choose this tick's action, unless that is done. It may come before the tick itself."""
        network, buffers = self.network, self.network.buffers
        if self._chosen_in_tick != buffers.tick:
            self._chosen_in_tick = buffers.tick
            network.act(slots, self._rng)
            if not network.temperature:  # A greedy choice is certain, and has no density.
                buffers.log_prob[slots] = np.nan if network.action_spec.reals else 0

    def reset(self, slots: Ints) -> None:
        self.network.reset(slots)

    def act(self, slots: Ints, rng: np.random.Generator) -> None:
        self.choose(slots)

    def observe_others(self) -> None:
        self.network.observe_others()

    def finish(self, slots: Ints, scores: Doubles) -> None:
        self.network.finish(slots, scores)


class TrialPlayers(RecordingPlayerFactory):
    """Makes the person's player, an `AgentPlayer` for each of the run's seats, and the others."""

    def __init__(self, match: Match, agent_seeds: Mapping[str, int]) -> None:
        super().__init__(match.game)
        self.make_learner, self._seeds = evaluation_player_maker(match.settings), agent_seeds
        saved = {source: Shared(codec.encode(weights)) for source, weights in match.saved.items()}
        self.use_weights(match.weights, saved)
        self.bot_memory.copies_all = True  # Several people may play at once.
        self.person: PersonPlayer | None = None
        self.agents: dict[str, AgentPlayer] = {}  # by seat

    def key(self, occupant: Occupant, seat: SeatSpec) -> Hashable:
        return occupant, seat

    def player(
        self, occupant: Occupant, seat: SeatSpec, buffers: SlotBuffers, batch: Batch
    ) -> Player:
        if occupant == PERSON:
            self.person = PersonPlayer(buffers)
            return self.person
        player = super().player(occupant, seat, buffers, batch)
        if occupant.kind != "learner":
            return player
        assert isinstance(player, NetworkPlayer)
        self.agents[seat.name] = AgentPlayer(player, self._seeds[seat.name])
        return self.agents[seat.name]


class Trial:
    """Plays one game, so a slot's number is a seat's.

    Call `begin_episode`, then `tick` until `is_over`. If it `awaits_person`, give an action.
    """

    def __init__(self, match: Match, seed: int, probe: Probe | None = None) -> None:
        self.match, self.seat, self._probe = match, match.seat, probe
        self._rng, spec = stream(seed, Purpose.TEST), match.game.spec
        self.agent_seeds = {
            name: int(self._rng.integers(2**31))
            for name, is_run in zip(spec.seat_names, match.lineup.learning, strict=True)
            if is_run
        }
        self._players = TrialPlayers(match, self.agent_seeds)
        # Opponents keep their memory through a trial, even if the agent has none.
        history_size = match.settings.history_size
        trial_length = history_size if match.checkpoint and history_size > 1 else match.episodes
        with isolated(self._rng):
            self._batch = match.presenter.open_batch(match.settings.step_cap)
            self.arena = Arena(match.game, self._batch, self._players, trial_length)
            self.arena.start([match.lineup], np.zeros((1, match.episodes), np.int64))
        self.arena.on_moves, self.arena.on_endings = self._on_moves, self._on_endings
        self._codec = match.game.codec(spec.seat_names[self.seat])
        self.controls, self.scene = Controls(self._codec), Scene()
        self.scores: list[float] = []  # the seat's return in each finished episode
        self.statistics: dict[str, list[float]] = {name: [] for name in spec.statistics}
        self.is_over = True  # whether the episode has ended
        self._collectors: dict[int, StepCollector] = {}  # by seat
        self._seen: dict[str, Any] = {}
        if probe:
            self._expecting_seat = seat = expecting_seat(match)
            self._expecting_agent = agent = self._players.agents[spec.seat_names[seat]]
            self._probe_inputs = ProbeInputs(self.arena, agent.network, seat, self.seat)

    @property
    def has_turn(self) -> bool:
        return not self.is_over and bool(self.arena.view.turn[self.seat, 0])

    @property
    def awaits_person(self) -> bool:
        return self.has_turn and self.match.has_person

    @property
    def is_finished(self) -> bool:
        return len(self.scores) == self.match.episodes

    @property
    def legal(self) -> Bools:
        """[L] the seat's mask, on its turn."""
        return self.arena.view.legal[self.seat, 0, : self._codec.spec.action.options]

    def begin_episode(self) -> None:
        with isolated(self._rng):
            self.arena.begin_episodes(self._rng)
        recorded = {*self.match.agent_seats, *[self.seat] * self.match.has_person}
        self._collectors = {s: StepCollector(self.arena, s, np.ones(1, bool)) for s in recorded}
        self.is_over, self._seen = False, {}

    def tick(self, action: Floats | None = None) -> None:
        """Play one turn of the game. `action` [A] is the person's, if the turn is theirs."""
        if self.awaits_person:
            assert self._players.person and action is not None
            self._players.person.action = action
        with isolated(self._rng):
            self.arena.tick(self._rng)
        for collector in self._collectors.values():
            collector.after_step()

    def recordings(self, trial_number: int) -> dict[int, Recording]:
        """Return the steps of the episode that has just ended, by seat."""
        first_episode = trial_number * MAX_EPISODES
        return {s: c.recording(trial_number, first_episode) for s, c in self._collectors.items()}

    def look(self) -> dict[str, Any]:
        """Return all that the seat may be shown now. Nothing else of a game reaches a browser."""
        arena, match, seat = self.arena, self.match, self.seat
        # A seat's observation is valid only at these moments. In between, the last one stays.
        if self.has_turn or self.is_over or arena.view.scripted[seat, 0]:
            self.scene = scene = match.presenter.scene(self._batch, seat)
            self._seen = {"text": scene.text.strip(), "rules": scene.rules}
            if scene.picture is not None:
                self._seen["picture"] = picture_node(scene.picture)
            else:
                observation = self._batch.raw_observation(seat, 0)[0]
                self._seen["observation"] = observation_node(observation, self._codec)
            legal = self.legal if self.has_turn else np.zeros_like(self.legal)
            self._seen["controls"] = self.controls.to_page(scene, legal)
        # The arena adds a reward to the return only at the seat's next turn, or at the end.
        pending = 0 if self.is_over else arena.view.reward[seat, 0]
        shown = self._seen | {
            "episode": len(self.scores) + (not self.is_over),
            "step": int(arena.steps[seat, 0]),
            "score": float(arena.returns[seat, 0] + pending),
            "scores": self.scores.copy(),
        }
        if (whole := match.presenter.whole_game(self._batch)) is not None:
            shown["game"] = {"text": whole} if isinstance(whole, str) else picture_node(whole)
        if self._probe and self.has_turn:
            shown["expectation"] = self._expectation(self._probe)
        return shown

    def close(self) -> None:
        self._batch.close()

    def _expectation(self, probe: Probe) -> dict[str, Any]:
        if self.arena.view.turn[self._expecting_seat, 0]:  # The latent must be this turn's.
            with one_blas_thread():
                self._expecting_agent.choose(np.array([self._expecting_seat]))
        [chances], [reals] = probe.predict(self._probe_inputs.read(), self.legal[None])
        sliders = zip(self.controls.sliders, reals.tolist(), strict=True)
        return {
            "choices": [
                chances[choice.flags].astype(float).round(3).tolist()
                for choice in self.controls.choices
            ],
            "sliders": [slider.centre + slider.radius * real for slider, real in sliders],
        }

    def _on_moves(self) -> None:
        for collector in self._collectors.values():
            collector.on_moves()

    def _on_endings(self, _: Ints) -> None:
        for collector in self._collectors.values():
            collector.on_endings()
        self.is_over = True
        self.scores.append(float(self.arena.returns[self.seat, 0]))
        values = self.arena.view.statistics[0].tolist()
        for earlier, value in zip(self.statistics.values(), values, strict=True):
            earlier.append(value)
