"""Lets the threads that share a minibatch agree on its means."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from threading import Barrier, BrokenBarrierError
from typing import TypeVar

from actors.policy.ops import Values

Part = TypeVar("Part")
Result = TypeVar("Result")
Mean = Callable[[Values], Values]  # from [rows, ...] of each part to [...] over all parts


def mean_alone(values: Values) -> Values:
    return values.mean(0)


def together(
    work: Callable[[Part, Mean], Result], parts: Sequence[Part], threads: Executor
) -> list[Result]:
    """`work` on all parts at once. Each must ask for the same means in the same order."""
    if len(parts) == 1:
        return [work(parts[0], mean_alone)]
    barrier, sums = Barrier(len(parts)), [(0, 0)] * len(parts)

    def mean(number: int, values: Values) -> Values:
        sums[number] = values.sum(0), len(values)
        barrier.wait()
        result = sum(total for total, _ in sums) / sum(count for _, count in sums)
        barrier.wait()
        return result

    def run(number: int) -> list[Result]:
        try:
            return [work(parts[number], partial(mean, number))]
        except BrokenBarrierError:
            return []  # Another part failed, and its error is the one to raise.
        except BaseException:
            barrier.abort()
            raise

    futures = [threads.submit(run, number) for number in range(1, len(parts))]
    return [*run(0), *(result for future in futures for result in future.result())]
