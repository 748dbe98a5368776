"""The plan of a run or a test: its game, its policies and its line-ups, all checked."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from actors.play.code_player import Code
from actors.play.world import world_size
from actors.workers.games import open_game
from actors.workers.isolation import import_alike
from actors.workers.online_test.schedule import check_test
from envs.game import Game
from learner.setup import checks, defaults
from learner.setup.memory import check_memory
from learner.setup.opponents import read_opponents
from learner.setup.pools import anchored_pools, choose_test_pool, choose_training_pool
from learner.setup.reading import surveyed
from learner.setup.seating import Labels, Seating
from learner.setup.validation import choose_validation_pool
from learner.setup.value_checks import check_values
from protocols import handed, imports, trust
from protocols.checkpoint import read_checkpoint
from protocols.messages import Lineup, PolicySpec, Weights, sources_in
from protocols.origin import Origin
from protocols.settings import PolicySettings, Settings
from protocols.settings.fields import part


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with nothing left to work out, and no relative paths
    game: Game
    policy_of_seat: dict[str, str]  # of the seats that learn
    specs: dict[str, PolicySpec]
    train: tuple[Lineup, ...]
    test: tuple[Lineup, ...]
    saved: dict[str, Weights]  # by the source of each saved occupant
    validation: tuple[Lineup, ...] = ()

    @property
    def lineups(self) -> tuple[Lineup, ...]:
        return self.train + self.test + self.validation

    @property
    def checkpoints(self) -> list[str]:
        """Other runs' weights, which a resume reads again."""
        return [*self.saved, *self.settings.population]

    @property
    def files(self) -> list[Path]:
        """The user's own files, which other nodes need."""
        code = sources_in(self.lineups, "code")
        paths = [self.settings.game, *code, *(path for _, path in trust.parts_of(self.settings))]
        sources = {imports.split(path)[0] for path in paths}
        return [Path(source) for source in sorted(sources) if source.endswith(".py")]

    @property
    def spaces(self) -> dict[str, list[Any]] | None:
        """What a checkpoint holds so that its agent needs no game; None if that cannot be."""
        if type(self.game).codec is Game.codec:
            return {}
        from envs.adapters.descriptions import describe

        with suppress(TypeError):
            codecs = {seat: self.game.codec(seat) for seat in self.game.spec.seat_names}
            return {
                seat: [describe(codec.observation_space), describe(codec.action_space)]
                for seat, codec in codecs.items()
            }
        return None


def plan_training(settings: Settings) -> Plan:
    checks.check_settings(settings)
    settings = surveyed(settings)
    game = open_game(settings)
    settings = _completed(settings, game)
    seating = Seating(settings, game)
    train = choose_training_pool(settings, seating)
    labels = Labels(game, train)
    learning = [(index, game.spec.seats[index]) for index in labels.learning]
    policy_of_seat = {seat.name: seating.policies[seat.name] for _, seat in learning}
    shaping, specs = part(PolicySettings, settings), dict[str, PolicySpec]()
    identifies = settings.encoder != "none" and settings.identification_weight > 0
    has_mixer = shaping.greedy_values and shaping.central_critic  # It has a place for each seat.
    knows_others = shaping.needs_opponent_obs or shaping.needs_opponent_action or has_mixer
    check_values(settings, game, [seat for _, seat in learning])
    for index, seat in learning:
        others = game.spec.seats[:index] + game.spec.seats[index + 1 :]
        spec = PolicySpec(
            seat,
            shaping,
            others if knows_others else (),
            labels.classes(index) if identifies else (),
            game.spec.max_steps,
            world_size(game) if settings.central_critic else 0,
        )
        checks.check_policy(spec, specs.setdefault(policy_of_seat[seat.name], spec), game.spec)
    if not any(spec.classes for spec in specs.values()):
        checks.check_nothing_to_identify(settings)
    if not all(spec.classes for spec in specs.values()):
        settings = replace(settings, warm_up_steps=0)

    test = choose_test_pool(settings, seating, train, list(policy_of_seat))
    check_test(settings, shaping, test)
    validation = choose_validation_pool(settings, seating, train, test, list(policy_of_seat))
    check_memory(settings, game.spec, policy_of_seat, max(spec.world for spec in specs.values()))
    checks.warn_of_waste(settings, game.spec, train)
    saved = _load_opponents([*train, *test, *validation], game, policy_of_seat)
    train, test = labels.label(train), labels.label(test)
    return Plan(settings, game, policy_of_seat, specs, train, test, saved, tuple(validation))


def plan_test(
    trained: Settings, settings: Settings, weights: Weights, origin: Origin, asked: Sequence[str]
) -> Plan:
    """A test under `settings` of `weights`, which were trained under `trained`.

    `asked` are the SPECs that the user has named. Other opponents are the word of `origin`.
    """
    game = open_game(settings)
    train = choose_training_pool(trained, Seating(trained, game))
    test = choose_test_pool(settings, Seating(settings, game), train, list(weights.policy_of_seat))
    # It is the run's own game, whatever its file is called by now.
    checks.check_fits(replace(weights, game=game.spec), "The run", test, "learner", game.spec)
    code = sources_in(test, "code")
    chosen = {who.source for one in read_opponents(asked, game) for who in one.by_seat.values()}
    for source in sorted(code - chosen):
        trust.check_code(source, origin, "opponent")
    check_test(settings, part(PolicySettings, trained), test)
    test = Labels(game, train).label(test)
    saved = _load_opponents(test, game, weights.policy_of_seat)
    return Plan(settings, game, weights.policy_of_seat, weights.specs, (), test, saved)


def _completed(settings: Settings, game: Game) -> Settings:
    data = settings.offline_data
    validation = read_opponents(settings.validation_opponents, game)
    return replace(
        anchored_pools(settings, game),
        validation_opponents=tuple(opponent.text for opponent in validation),
        game=imports.anchor(settings.game),
        network=settings.network and imports.anchor(settings.network),
        encoder=imports.anchor(settings.encoder),
        loss_terms=tuple(map(imports.anchor, settings.loss_terms)),
        reward_terms=tuple(map(imports.anchor, settings.reward_terms)),
        offline_data=data and str(Path(data).expanduser().absolute()),
        segment_length=defaults.segment_length(settings, game.spec),
    )


def _load_opponents(
    lineups: Sequence[Lineup], game: Game, policy_of_seat: dict[str, str]
) -> dict[str, Weights]:
    """Load the saved ones, and make sure now that every other one can play."""
    saved = {}
    for source in sorted(sources_in(lineups, "saved")):
        saved[source] = read_checkpoint(source).weights
        users = [lineup for lineup in lineups if source in lineup.sources("saved")]
        # A lambda's name says nothing about the game, so there only the spaces can be compared.
        unnamed = handed.is_name(game.spec.name) or handed.is_name(saved[source].game.name)
        weights = replace(saved[source], game=game.spec) if unnamed else saved[source]
        checks.check_fits(weights, source, users, "saved", game.spec, source)
    import_alike(code := sources_in(lineups, "code"))
    for source in code:
        Code(source)
    checks.check_self_play(lineups, game.spec, policy_of_seat)
    return saved
