"""Holds back warnings that a job would repeat, or that do not concern it."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def each_warning(*, at_most: int) -> Iterator[None]:
    counts, logger = Counter[str](), logging.getLogger("sparring")

    def passes(record: logging.LogRecord) -> bool:
        counts[record.getMessage()] += 1
        return counts[record.getMessage()] <= at_most

    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)
