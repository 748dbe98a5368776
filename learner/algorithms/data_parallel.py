"""Lets several threads each work on a part of a minibatch, and agree on means over all of it."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from threading import Barrier, BrokenBarrierError
from typing import TypeVar

from sparring.actors.policy.ops import Values

Part = TypeVar("Part")
Result = TypeVar("Result")
Mean = Callable[[Values], Values]  # from one part's values [rows, ...] to all parts' mean [...]


def local_mean(values: Values) -> Values:
    """The `Mean` of a minibatch that is in one part."""
    return values.mean(0)


def map_parts(
    work: Callable[[Part, Mean], Result], parts: Sequence[Part], threads: Executor
) -> list[Result]:
    """Call `work(part, mean)` for all parts at once, and return the results in order.

    `mean` is an all-reduce: it waits for the other parts, so all must make the same calls to it.
    """
    if len(parts) == 1:
        return [work(parts[0], local_mean)]
    barrier = Barrier(len(parts))
    sums = [(0, 0)] * len(parts)

    def mean(index: int, values: Values) -> Values:
        sums[index] = values.sum(0), len(values)
        barrier.wait()
        result = sum(total for total, _ in sums) / sum(count for _, count in sums)
        barrier.wait()  # No thread may overwrite its sum before all have read it.
        return result

    def run(index: int) -> list[Result]:
        try:
            return [work(parts[index], partial(mean, index))]
        except BrokenBarrierError:
            return []  # Another part failed, and its error is the one to raise.
        except BaseException:
            barrier.abort()
            raise

    futures = [threads.submit(run, index) for index in range(1, len(parts))]
    return [*run(0), *(result for future in futures for result in future.result())]
