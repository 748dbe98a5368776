"""A pool on disk: the members that it has already, and the writing of new ones.

seedN-stageM.ckpt  a member, which never changes once pool.json lists it
pool.json          the members and the verdict, written last
order.json         the settings that the pool was begun with, while it is unfinished or growing
runs/seed-N        ordinary runs, which a finished pool does not need
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from sparring.learner.config import stored
from sparring.learner.config.plan import Plan
from sparring.learner.config.provenance import changed_inputs
from sparring.learner.population.cross_play import Member
from sparring.learner.population.recipes.base import PoolRecipe
from sparring.learner.storage.pool_file import PARTS, POOL_FILE, is_pool, open_pool, read_pool
from sparring.learner.storage.run_folder import holds_nothing
from sparring.learner.training.parallel_runs import differing_settings
from sparring.protocols.checkpoint import read_checkpoint, write_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.settings.fields import flag

MEMBER_SPEC = re.compile(r"(seed(\d+)-stage\d+\.ckpt)~(.+)")

MembersBySeed = dict[int, list[Member]]  # each seed's in the order of their stages


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds anything but a pool, or a part of one."""
    if not (is_pool(str(folder)) or holds_nothing(folder)):
        raise InputError(f"{folder} already exists. Choose another --out.")


def read_members(folder: Path) -> tuple[MembersBySeed, MembersBySeed]:
    """Return the training members and the held-out ones. An unfinished pool has none."""
    parts: tuple[MembersBySeed, MembersBySeed] = {}, {}
    for by_seed, part in zip(parts, PARTS if (folder / POOL_FILE).exists() else (), strict=False):
        for spec in read_pool(str(folder), part):
            if not (match := MEMBER_SPEC.fullmatch(spec.removeprefix(f"{folder}/"))):
                raise InputError(f"sparring pool did not make {spec}. Choose another --out.")
            earlier = [replace(one, fully_trained=False) for one in by_seed.get(int(match[2]), ())]
            by_seed[int(match[2])] = [*earlier, Member(folder / match[1], float(match[3]))]
    return parts


def check_same_pool(
    first: Member, plan: Plan, recipes: dict[str, str], named: Collection[str]
) -> None:
    """Refuse to add to a pool whose `first` member had another `plan` or other `recipes`.

    `named` are the settings that the user gave, from which most others follow.
    """
    folder, member = first.path.parent, read_checkpoint(first.path)
    wanted, found = plan.settings, stored.checked_settings(member)
    pool = open_pool(str(folder))
    changes = {
        name: getattr(pool, name)
        for name in recipes
        if getattr(pool, name) not in ("", recipes[name])
    }
    differing = sorted(differing_settings(wanted, found), key=lambda n: (n not in named, n))
    for name, value in (changes | {name: getattr(found, name) for name in differing}).items():
        raise InputError(
            f"{folder} already holds a pool, which was made with {flag(name)} {value}. Give the "
            "same with more --seeds to add to it, or choose another --out."
        )
    before = member.provenance.inputs if member.provenance else {}
    for name in changed_inputs(before, plan.provenance.inputs):
        raise InputError(
            f"The code, files or weights of {flag(name)} have changed since the pool in {folder} "
            "was made, so new members would not belong with its own. Choose another --out."
        )


def write_members(
    recipe: PoolRecipe, seed: int, temperatures: Sequence[float], shift: int
) -> list[Member]:
    """Copy each stage's checkpoint into the pool's folder, without its training state.

    The temperatures `shift` with each seed, so that every stage comes at every one.
    """
    checkpoints, members = recipe.stage_checkpoints(seed), []
    for stage, source in enumerate(checkpoints):
        path = recipe.request.folder / f"seed{seed}-stage{stage + 1}.ckpt"
        write_checkpoint(path, replace(read_checkpoint(source), training=None))
        temperature = temperatures[(shift + stage) % len(temperatures)]
        members.append(Member(path, temperature, fully_trained=source == checkpoints[-1]))
    return members
