"""Run serial kernels on our own thread pool, in blocks short enough to answer Ctrl-C."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from texgauge.core import progress
from texgauge.core.checks import as_int

Block = TypeVar("Block")
State = TypeVar("State")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def cores() -> int:
    """The number of processors this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def available() -> int:
    """The number of threads the current computation may use."""
    return _limit.get() or cores()


@contextmanager
def limited(threads: int | None) -> Iterator[None]:
    """Let the enclosed work use `threads` threads; `None` keeps the limit in force."""
    token = _limit.set(_limit.get() if threads is None else as_int(threads, "threads"))
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    # One pool per process id, since threads do not survive a fork.
    return ThreadPoolExecutor(max(cores(), 4), thread_name_prefix="texgauge")


def accumulate(
    work: Callable[[Block, State], object], blocks: Sequence[Block], start: Callable[[], State]
) -> list[State]:
    """Call ``work(block, state)`` for every block; each thread has its own state from `start`.

    Returns the states for the caller to merge. Which thread takes which block is not fixed, so
    the merge must not depend on order: integer counts, or results stored by block.
    """
    tickets = itertools.count()
    stop = False

    def check(share: float) -> None:  # lets a long block end early by reporting its progress
        if stop:
            raise CancelledError

    def drain(reporting: bool) -> State:
        state = start()
        with limited(1), progress.listening(check) as listener:
            while not stop and (index := next(tickets)) < len(blocks):
                work(blocks[index], state)
                if reporting and listener:
                    listener((index + 1) / len(blocks))
        return state

    helpers = [
        _pool(os.getpid()).submit(drain, False) for _ in range(min(available(), len(blocks)) - 1)
    ]
    try:
        own = drain(True)
        return [own, *(helper.result() for helper in helpers if not helper.cancel())]
    finally:
        stop = True


def map_blocks(work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """``[work(block) for block in blocks]``, on the available threads."""
    results: list[Any] = [None] * len(blocks)

    def store(index: int, _: None) -> None:
        results[index] = work(blocks[index])

    accumulate(store, range(len(blocks)), lambda: None)
    return results


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into ``(start, stop)`` pieces of at most `size`."""
    size = max(size, 1)
    return [(start, min(start + size, count)) for start in range(0, count, size)]
