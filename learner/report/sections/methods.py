"""A paragraph of methods for a paper, written from what a group's runs really did."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict

from sparring.learner.config.names import short_names
from sparring.learner.report.game_runs import GameRuns
from sparring.learner.report.groups import Group, format_settings, shorten_pools
from sparring.learner.report.page import Section
from sparring.learner.report.runs import Run
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.messages import Weights
from sparring.protocols.results import TestResult
from sparring.protocols.settings import Settings

MAX_NAMED = 6  # Longer lists of opponents are only counted.
OPPONENTS = {
    "generated": "partners generated from the game's rules",
    "self": "copies of itself",
    "league": "a league of its earlier snapshots",
    "random": "a uniformly random mover",
}
OPTIMISERS = {
    "adam": "Adam",
    "soap": "SOAP (Vyas et al., 2024)",
    "half-soap": "one-sided SOAP (Vyas et al., 2024)",
}
Q_LEARNING = {
    "apex": " with Ape-X's exploration (Horgan et al., 2018)",
    "vdn": " with VDN's sum (Sunehag et al., 2018)",
    "qmix": " with QMIX's mixer (Rashid et al., 2018)",
}
# These weigh parts of the main loss, and are no further terms.
MAIN_WEIGHTS = {"entropy", "final_entropy", "final_barrier", "value"}
POLICY_GRADIENT_WEIGHTS = {"barrier", "magnet"}


def methods_section(game: GameRuns) -> Section:
    """Describe each group's training and its main test."""
    tests = {test.group.index: test.result for test in game.main_tests}
    paragraphs = [(g.label, describe_methods(g, tests.get(g.index))) for g in game.groups]
    return Section("Methods", paragraphs=paragraphs)


def describe_methods(group: Group, test: TestResult | None) -> str:
    """Return the paragraph for a group of seeds, one of whose tests is `test`."""
    run, weights = group.runs[0], None
    with suppress(InputError):  # A run may have been copied without its checkpoints.
        weights = read_checkpoint(run.source, to_play=False).weights
    is_clone = bool(run.summary and "episodes" not in run.summary)
    sentences = [
        _size(group.runs),
        *(() if is_clone else _opponents(run.settings, weights)),
        *_network(run.settings),
        *(["It cloned recorded play."] if is_clone else _learning(run.settings, weights)),
        *(_test(test, run) if test else ()),
    ]
    return " ".join(sentences)


def _size(runs: Sequence[Run]) -> str:
    settings = runs[0].settings
    game = short_names([settings.game])[0]
    game += f" ({format_settings(settings.game_args)})" if settings.game_args else ""
    # A run that stopped early has had fewer steps than its settings ask for.
    steps = [
        run.updates[-1]["steps"] if run.updates else run.summary["steps"] if run.summary else 0
        for run in runs
    ]
    length = " to ".join(dict.fromkeys(f"{count:,}" for count in (min(steps), max(steps))))
    seeds = _join(str(run.settings.seed) for run in runs)
    return (
        f"We trained an agent in {game} with Sparring, for {length} steps with "
        f"{'each of the seeds' if len(runs) > 1 else 'seed'} {seeds}."
    )


def _opponents(settings: Settings, weights: Weights | None) -> Iterator[str]:
    if settings.start_from:
        yield f"It began from the weights of {short_names([settings.start_from])[0]}."
    if settings.opponents and list(settings.opponents) != ["self"]:
        names = shorten_pools([{"opponents": settings.opponents}])[0]["opponents"]
        met = _join(OPPONENTS.get(name, name) for name in names)
        yield f"It played with {met if len(names) <= MAX_NAMED else f'{len(names)} opponents'}."
        if any(name.startswith("generated") for name in names):
            yield "The steps that made those partners are not counted."
    elif settings.frozen:
        yield f"It played with the frozen {_join(short_names([*settings.frozen.values()]))}."
    elif settings.opponents or (weights and 1 < len(weights.policy_of_seat) == _seats(weights)):
        yield "It learned by self-play."
    elif weights and _seats(weights) > 1:
        yield "It played with the game's own training pool."
    if settings.safety:
        yield (
            f"In {settings.safety:.0%} of the trials it met an adversary that learned beside it, "
            "as in a restricted Nash response (Johanson et al., 2007)."
        )


def _seats(weights: Weights) -> int:
    return len(weights.game.seats)


def _network(settings: Settings) -> Iterator[str]:
    layers = _join(map(str, settings.hidden)) or "no"
    own = f", after the network {short_names([settings.network])[0]}" if settings.network else ""
    yield f"Its policy had hidden layers of {layers} units{own}."
    if settings.encoder == "none":
        yield "It had no memory of earlier steps."
    elif settings.encoder == "stack":
        yield "It saw its previous step beside the present one."
    else:
        encoder = short_names([settings.encoder])[0]
        carries = settings.use_meta_episode and settings.history_size > 1
        span = f"a trial of {settings.history_size} episodes" if carries else "the current episode"
        span = "the previous episode" if settings.last_episode_only else span
        yield f"It read its history, over {span}, through the {encoder} encoder."
        if not (settings.self_obs_mode and settings.self_action_mode):
            yield "That history held the opponents' own actions or observations."
    if settings.central_critic:
        yield "In training, a central critic also read the game's state, or else all observations."


def _learning(settings: Settings, weights: Weights | None) -> Iterator[str]:
    s = settings
    if s.greedy_values:
        yield (
            f"It learned by duelling double Q-learning{Q_LEARNING.get(s.algo or '', '')}, with "
            f"γ = {s.discount:.3g}, {s.n_steps}-step targets, a replay of {s.replay_size:,} "
            f"entries, a replay ratio of {s.replay_ratio:.3g} and a final ε of {s.epsilon:.3g}."
        )
    else:
        loss = "IMPALA's policy gradient"
        if s.clip_ratio is not None:
            loss = f"PPO's surrogate, clipped at {s.clip_ratio:g} (Schulman et al., 2017)"
        yield (
            f"It learned from V-trace targets (Espeholt et al., 2018; γ = {s.discount:.3g}, "
            f"λ = {s.trace_decay:.3g}, policy lag {s.lag}) by {loss}. An update had "
            f"{_count(s.passes, 'epoch')} of {_count(s.minibatches, 'minibatch', 'es')}, and the "
            f"entropy weight was {_schedule(s.entropy_weight, s.final_entropy_weight)}."
        )
    if s.encoder != "none" and s.history_size > 1 and s.episode_discount != 1:
        yield f"Each episode's end discounted by a further {s.episode_discount:.3g}."
    rate = _schedule(s.learning_rate, s.final_learning_rate)
    yield f"The optimiser was {OPTIMISERS.get(s.optimiser, s.optimiser)}, at a rate of {rate}."
    if terms := _terms(s, weights):
        yield f"Further losses and training rewards, by weight, were {_join(terms)}."


def _terms(settings: Settings, weights: Weights | None) -> list[str]:
    """Return each weighted term that shaped the policy. A new `NAME_weight` needs no line here."""
    left_out = set(MAIN_WEIGHTS)
    if settings.greedy_values:
        left_out |= POLICY_GRADIENT_WEIGHTS
    if not settings.population:
        left_out.add("population")
    if weights and not any(any(spec.classes) for spec in weights.specs.values()):
        left_out |= {"identification", "bonus"}
    if settings.encoder == "none" or not settings.identification_shapes:
        left_out.add("identification")
    terms = [
        f"{term.replace('_', ' ')} {value:.3g}"
        for name, value in asdict(settings).items()
        if (term := name.removesuffix("_weight")) != name and value and term not in left_out
    ]
    return sorted(terms) + short_names([*settings.loss_terms, *settings.reward_terms])


def _test(test: TestResult, run: Run) -> Iterator[str]:
    version = test["weights_version"]
    tested = "last weights" if version == run.weights_version else f"weights of update {version:,}"
    best = run.summary.get("best") if run.summary else None
    if run.is_best or (best and best["weights_version"] == version != run.weights_version):
        tested = "weights that did best in validation"
    names = short_names(test["opponents"])
    lineups = _join(names) if len(names) <= MAX_NAMED else f"{len(names)} line-ups"
    yield (
        f"We tested the {tested}, frozen and with "
        f"{'greedy' if test['greedy'] else 'sampled'} actions, in "
        f"{_count(test['passes'], 'trial')} of {_count(test['episodes'], 'episode')} with "
        f"{'each of ' * (len(names) > 1)}{lineups}."
    )
    if met := test.get("opponents_in_training"):
        yield f"Training had met {met} of those {len(names)}."
    if "generated" in test:
        yield "The test's partners were generated too, and held out of training."


def _schedule(first: float, last: float | None) -> str:
    return f"{first:.3g}" + ("" if last in (None, first) else f" annealed to {last:.3g}")


def _count(number: int, noun: str, plural_ending: str = "s") -> str:
    return f"{number:,} {noun}{plural_ending * (number != 1)}"


def _join(words: Iterable[str]) -> str:
    *others, last = list(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last
