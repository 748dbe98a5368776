"""TensorBoard and Weights & Biases, for the runs that ask for them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict

from learner.metrics.tensorboard import TensorBoard, check_tensorboard
from learner.metrics.wandb import WeightsAndBiases, check_wandb
from learner.storage.run_folder import RunFolder
from protocols.rows import Row
from protocols.settings import Settings

MOST_UPDATES = 1000  # on a chart. A board's row costs as much as a small game's update.


def check_boards(settings: Settings) -> None:
    if settings.tensorboard:
        check_tensorboard()
    if settings.wandb:
        check_wandb()


@contextmanager
def open_boards(
    settings: Settings, folder: RunFolder, steps: int
) -> Iterator[Callable[[Row], None]]:
    """Gives what takes the rows of a run that goes on from `steps`."""
    every, boards = max(settings.steps // MOST_UPDATES, 1), list[TensorBoard | WeightsAndBiases]()

    def record(row: Row) -> None:
        nonlocal steps
        if row["kind"] == "update":
            before, steps = steps, row["steps"]
            if steps // every == before // every and steps < settings.steps:
                return
        for board in boards:
            board.record(row)

    with ExitStack() as stack:
        if settings.tensorboard:
            boards.append(stack.enter_context(closing(TensorBoard(folder, steps))))
        if settings.wandb:
            boards.append(stack.enter_context(closing(WeightsAndBiases(folder, asdict(settings)))))
        yield record
