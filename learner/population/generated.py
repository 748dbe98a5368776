"""`sparring pool --generated N`: freezes generated partners as a pool, which others can use.

The pool is partners.ckpt and a list of names, so its size on disk does not grow with N.
"""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sparring.learner.config import stored
from sparring.learner.config.plan import Plan, plan_run
from sparring.learner.metrics.terminal import open_terminal
from sparring.learner.population.folder import check_folder
from sparring.learner.storage.locks import locked
from sparring.learner.storage.pool_file import POOL_FILE, REQUEST_FILE, open_pool
from sparring.learner.storage.run_folder import RunFolder, default_path, write_json
from sparring.learner.storage.unfinished import Unfinished
from sparring.learner.training.devices import check_device, choose_device
from sparring.learner.training.fleets import connect_cluster
from sparring.learner.training.partners import generate_partners
from sparring.learner.training.signals import stop_requests
from sparring.protocols import migrations
from sparring.protocols.checkpoint import read_checkpoint
from sparring.protocols.errors import InputError
from sparring.protocols.origin import PARTNERS_FILE
from sparring.protocols.partners import GENERATED, KINDS, numbered_partners
from sparring.protocols.results import GeneratedPool
from sparring.protocols.settings import Settings
from sparring.protocols.settings.fields import flag
from sparring.protocols.settings.schema import settings_tagged

TRIAL_LENGTH = 8  # A switching partner switches once in so many episodes, unless the user says.


def freeze_partners(named: Mapping[str, Any], count: int, held_out: int | None) -> GeneratedPool:
    """Make a pool of `count` partners, as a run with the `named` settings would generate them."""
    held_out = held_out or max(count // 3, 1)
    if held_out >= count:
        raise InputError(f"--held-out must be below --generated, {count}: training needs some.")
    for name in named.keys() & {"opponents", "seat", "player_id", "frozen"}:
        raise InputError(f"--generated makes partners for every seat. Leave out {flag(name)}.")
    default = f"{default_path(named.get('game', Settings.game))}-pool"
    folder = Path(named.get("out") or default).expanduser().absolute()
    check_folder(folder)
    plan = plan_run(
        {"history_size": TRIAL_LENGTH, **named, "opponents": (GENERATED,), "out": str(folder)}
    )
    check_device(plan.settings.device)

    def members(count: int, held_out: bool) -> list[str]:
        partners = numbered_partners(list(KINDS), count, held_out=held_out)
        return [f"{PARTNERS_FILE}:{partner.name}" for partner in partners]

    with locked(folder):
        work = _begin_or_resume(folder, plan)
        warnings = open_pool(str(folder)).warnings if (folder / POOL_FILE).exists() else []
        warnings = warnings or _make_partners(plan, folder)
        pool: GeneratedPool = {
            "game": plan.settings.game,
            "recipe": GENERATED,
            "steps": plan.settings.steps,
            "train": members(count - held_out, False),
            "test": members(held_out, True),
            "competent": not warnings,
            "warnings": warnings,
        }
        write_json(folder / POOL_FILE, {"format_version": migrations.POOL.version, **pool})
        work.remove()
    return pool | {"pool": str(folder)}


def _begin_or_resume(folder: Path, plan: Plan) -> Unfinished:
    """Mark the pool as unfinished, unless the folder holds partners that were made another way."""
    check_folder(folder)
    assert plan.partners
    wanted, may_change = asdict(plan.partners.settings), settings_tagged("incidental") - {"seed"}
    asked = {name: value for name, value in wanted.items() if name not in may_change}
    work = Unfinished(folder, "pool", asked, {}, REQUEST_FILE)
    work.progress()
    if (folder / POOL_FILE).exists():
        is_generated = open_pool(str(folder)).recipe == GENERATED
        found = is_generated and stored.checked_settings(read_checkpoint(folder / PARTNERS_FILE))
        if not found or any(getattr(found, name) != value for name, value in asked.items()):
            raise InputError(
                f"{folder} already holds a pool that was made with other settings. Give the same "
                "to change its number of partners, or choose another --out."
            )
    work.mark()
    return work


def _make_partners(plan: Plan, folder: Path) -> list[str]:
    """Write partners.ckpt if it is missing, and return the warnings about it."""
    stored.record_use(plan.settings)
    with (
        stop_requests() as stop,
        open_terminal(plan.settings.steps) as terminal,
        connect_cluster(plan, terminal.say, stop.is_set) as cluster,
    ):
        device, _ = choose_device(plan.settings.device, cluster)
        return generate_partners(plan, cluster, RunFolder(folder), device, terminal, stop.is_set)[1]
