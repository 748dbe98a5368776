"""Makes the plan of a run or a test: its settings, game, policies and line-ups, all checked."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sparring.actors.play.slots import global_state_size
from sparring.actors.workers.isolation import import_deterministically
from sparring.actors.workers.online_test.schedule import check_test
from sparring.envs.game import Game
from sparring.learner.config import checks, defaults
from sparring.learner.config.generated import own_kinds, population_settings, with_stored_partners
from sparring.learner.config.memory import check_memory
from sparring.learner.config.opponent_lists import expand_lists, with_list_members
from sparring.learner.config.opponents import read_opponents
from sparring.learner.config.pools import (
    anchor_pools,
    choose_test_pool,
    choose_training_pool,
    warn_of_overlap,
)
from sparring.learner.config.probe import load_once, probing_once, survey_game
from sparring.learner.config.provenance import make_provenance, mark_met, met_by, with_met
from sparring.learner.config.resolve import resolve_for_game
from sparring.learner.config.safety import adversary_lineups, adversary_specs
from sparring.learner.config.seating import Labels, Seating, choose_seat_flags
from sparring.learner.config.validation import choose_validation_pool
from sparring.protocols import import_paths, python_objects, trust
from sparring.protocols.checkpoint import Checkpoint, Opened, Provenance, read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Lineup, PolicySpec, Weights, sources_in, weight_sources
from sparring.protocols.partners import GENERATED
from sparring.protocols.registries import encoder_entry
from sparring.protocols.settings import PolicySettings, Settings
from sparring.protocols.settings.fields import part
from sparring.protocols.settings.run import SeatSettings
from sparring.protocols.specs import SeatSpec, Variable


@dataclass(frozen=True)
class Plan:
    """All that a run or a test needs to start. Each of its parts is given what it needs of this."""

    settings: Settings  # Fully resolved, and without relative paths.
    game: Game
    policy_of_seat: dict[str, str]  # For the seats that learn.
    specs: dict[str, PolicySpec]  # By policy.
    train: tuple[Lineup, ...]
    test: tuple[Lineup, ...]
    saved: dict[str, Weights]  # The weights of saved opponents, by their checkpoints' paths.
    provenance: Provenance  # of the run, or of the weights that are tested
    validation: tuple[Lineup, ...] = ()
    partners: "Plan | None" = None  # of the self-play that makes the run's generated partners
    adversaries: tuple[Lineup, ...] = ()  # They take the share --safety of the training trials.

    @property
    def lineups(self) -> tuple[Lineup, ...]:
        return self.train + self.test + self.validation

    @property
    def checkpoints(self) -> list[str]:
        """The paths of other runs' checkpoints, which a resume reads again."""
        return [*(key for key in self.saved if key != GENERATED), *self.settings.population]

    @property
    def files(self) -> list[Path]:
        """The user's own Python files, which a cluster's other nodes need."""
        code = sources_in(self.lineups, "code")
        paths = [self.settings.game, *code, *(path for _, path in trust.named_parts(self.settings))]
        sources = {import_paths.split(path)[0] for path in paths}
        return [Path(source) for source in sorted(sources) if import_paths.is_file(source)]

    @property
    def spaces(self) -> dict[str, list[Any]] | None:
        """Each seat's Gymnasium spaces as plain data, so that a saved agent loads without its game.

        It is empty for a game that has no such spaces, and None if they cannot be described.
        """
        if type(self.game).codec is Game.codec:
            return {}
        from sparring.envs.spaces.serialise import space_to_data

        with suppress(TypeError):
            codecs = {seat: self.game.codec(seat) for seat in self.game.spec.seat_names}
            return {
                seat: [space_to_data(codec.observation_space), space_to_data(codec.action_space)]
                for seat, codec in codecs.items()
            }
        return None


@probing_once()
def plan_run(named: Mapping[str, Any]) -> Plan:
    """Resolve the settings that the user named into a checked plan, from one probe of the game."""
    return plan_training(resolve_for_game(None, named))


@probing_once()
def plan_training(settings: Settings, resumed: Checkpoint | None = None) -> Plan:
    """Check settings that are already resolved, such as a `resumed` run's, and plan with them."""
    checks.check_settings(settings)
    settings = survey_game(settings)
    game = load_once(settings)
    settings = _anchor_paths(with_list_members(settings, game, announce=True), game)
    settings = replace(settings, segment_length=defaults.segment_length(settings, game.spec))
    policy = part(PolicySettings, settings)

    seating = _make_seating(settings, game)
    train = choose_training_pool(settings, seating)
    labels = Labels(game, train)
    seats = [game.spec.seats[index].name for index in labels.learning]
    policy_of_seat = {seat: seating.policies[seat] for seat in seats}
    checks.check_algorithm(settings.algo, policy, game, labels.learning)
    flagged = choose_seat_flags(settings.seat_flags, game, policy_of_seat)
    settings = replace(settings, seat_flags=flagged)
    specs = _make_policy_specs(policy, game, labels, policy_of_seat, flagged)
    if encoder_entry(settings.encoder).forecasts:
        specs = _with_variables(specs, settings, game, resumed)
    if not any(spec.classes for spec in specs.values()):
        checks.check_bonus_without_identification(settings.bonus_weight)
    if not all(spec.classes for spec in specs.values()):
        settings = replace(settings, warm_up_steps=0)  # The warm-up trains only identification.

    test = choose_test_pool(settings, seating, train, seats)
    check_test(settings, policy, test)
    validation = choose_validation_pool(settings, seating, train, test, seats)
    check_memory(settings, game.spec, policy_of_seat, max(spec.world for spec in specs.values()))
    checks.warn_of_waste(settings, game.spec, train)
    saved = load_opponents([*train, *test, *validation], game, policy_of_seat)
    provenance = make_provenance(
        settings, game, train, test, validation, resumed.provenance if resumed else None
    )
    train, test = labels.label(train), labels.label(mark_met(game, test, provenance.met))
    warn_of_overlap(settings, game, test)
    plan = Plan(
        settings, game, policy_of_seat, specs, train, test, saved, provenance, tuple(validation)
    )
    if hostile := tuple(adversary_lineups(settings, game, train)):
        plan = replace(
            plan, adversaries=hostile, specs=specs | adversary_specs(hostile, game, specs)
        )
    if kinds := own_kinds(plan.lineups):
        return replace(plan, partners=plan_run(population_settings(settings, game, kinds)))
    return plan


def plan_test(
    trained: Settings, settings: Settings, checkpoint: Opened, asked: Sequence[str]
) -> Plan:
    """Plan a test under `settings` of a checkpoint that was trained under `trained`.

    `asked` are the SPECs that the user has named. Other opponents' code is named by the
    checkpoint, and must be trusted.
    """
    weights, origin = checkpoint.weights, checkpoint.origin
    game = load_once(settings)
    if asked:
        asked = expand_lists(asked, game, "test")
        settings = replace(settings, test_opponents=asked)
    train = choose_training_pool(trained, _make_seating(trained, game))
    test = choose_test_pool(
        settings, _make_seating(settings, game), train, list(weights.policy_of_seat)
    )
    # This is the run's own game even if its file was renamed, so compare only the spaces.
    checks.check_fits(replace(weights, game=game.spec), "The run", test, "learner", game.spec)
    code = sources_in(test, "code")
    chosen = {who.source for one in read_opponents(asked, game) for who in one.by_seat.values()}
    for source in sorted(code - chosen):
        trust.check_code(source, origin, "opponent")
    check_test(settings, part(PolicySettings, trained), test)
    saved = load_opponents(with_stored_partners(test, origin), game, weights.policy_of_seat)
    provenance = checkpoint.provenance or with_met(
        Provenance("", {}, sorted(met_by(checkpoint, game))), game, train
    )
    test = Labels(game, train).label(mark_met(game, test, provenance.met))
    test, specs = with_stored_partners(test, origin), weights.agent_specs
    return Plan(settings, game, weights.policy_of_seat, specs, (), test, saved, provenance)


def _make_seating(settings: Settings, game: Game) -> Seating:
    return Seating(part(SeatSettings, settings), game, settings.opponent_timeout_s)


def _make_policy_specs(
    settings: PolicySettings,
    game: Game,
    labels: Labels,
    policy_of_seat: Mapping[str, str],
    flagged: Sequence[str],
) -> dict[str, PolicySpec]:
    """Return each policy's spec, which is that of its first seat. Its other seats must agree."""
    seats, specs = game.spec.seats, dict[str, PolicySpec]()
    identifies = settings.encoder != "none" and settings.identification_weight > 0
    has_mixer = settings.greedy_values and settings.central_critic  # It has an input for each seat.
    knows_others = settings.needs_opponent_obs or settings.needs_opponent_action or has_mixer
    for index in labels.learning:
        spec = PolicySpec(
            seats[index],
            settings,
            seats[:index] + seats[index + 1 :] if knows_others else (),
            labels.classes(index) if identifies else (),
            game.spec.max_steps,
            global_state_size(game) if settings.central_critic else 0,
            tuple(seat.name for seat in seats if seat.name in flagged and seat.fits(seats[index])),
        )
        first = specs.setdefault(policy_of_seat[seats[index].name], spec)
        checks.check_policy(spec, first, game.spec)
    return specs


def _with_variables(
    specs: Mapping[str, PolicySpec], settings: Settings, game: Game, earlier: Checkpoint | None
) -> dict[str, PolicySpec]:
    """Return the specs with the variables to forecast: those of earlier weights, or the game's."""
    from sparring.learner.config.variables import variables_of  # It imports Numba.

    if settings.start_from and not earlier:
        earlier = read_checkpoint(settings.start_from, to_play=False)

    def find(seat: SeatSpec) -> tuple[Variable, ...]:
        if earlier and (name := earlier.weights.policy_for(seat)):
            found = earlier.weights.specs[name].variables
        else:
            found = variables_of(seat, game)
        if not found or settings.network:
            raise InputError(
                f"--encoder {settings.encoder} needs discrete actions, a small observation and "
                f"no network but its own, which {seat.name} does not have. Give --encoder recall."
            )
        return found

    return {name: replace(spec, variables=find(spec.seat)) for name, spec in specs.items()}


def _anchor_paths(settings: Settings, game: Game) -> Settings:
    """Return the settings with paths that mean the same from any working directory."""
    data = settings.offline_data
    validation = read_opponents(settings.validation_opponents, game)
    return replace(
        anchor_pools(settings, game),
        validation_opponents=tuple(opponent.text for opponent in validation),
        game=import_paths.with_absolute_file(settings.game),
        network=settings.network and import_paths.with_absolute_file(settings.network),
        encoder=import_paths.with_absolute_file(settings.encoder),
        loss_terms=tuple(map(import_paths.with_absolute_file, settings.loss_terms)),
        reward_terms=tuple(map(import_paths.with_absolute_file, settings.reward_terms)),
        offline_data=data and str(Path(data).expanduser().absolute()),
    )


def load_opponents(
    lineups: Sequence[Lineup], game: Game, policy_of_seat: Mapping[str, str]
) -> dict[str, Weights]:
    """Return the saved opponents' weights, and check that all the other opponents can play."""
    saved = {}
    for source in sorted(weight_sources(lineups) - {GENERATED}):
        saved[source] = read_checkpoint(source).weights
        users = [lineup for lineup in lineups if source in lineup.sources("saved")]
        # A lambda's name says nothing about the game, so there only the spaces can be compared.
        unnamed = python_objects.is_name(game.spec.name) or python_objects.is_name(
            saved[source].game.name
        )
        weights = replace(saved[source], game=game.spec) if unnamed else saved[source]
        checks.check_fits(weights, source, users, "saved", game.spec, source)
        if source in sources_in(lineups, "generated"):
            checks.check_partners(weights, source, game.spec)
    import_deterministically(code := sources_in(lineups, "code"))
    for source in code:
        from sparring.actors.play.bots.interface import OpponentCode

        OpponentCode(source)  # Importing it here reports a mistake before any actor starts.
    checks.check_self_play(lineups, game.spec, policy_of_seat)
    return saved
