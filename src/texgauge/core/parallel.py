"""Run serial kernels on our own thread pool, in blocks short enough to answer Ctrl-C.

Share work with a `concurrent.futures.Executor` or a Dask client, without importing Dask.

Keep NumPy's linear algebra to one thread.
"""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar, cast

import numpy as np
from threadpoolctl import ThreadpoolController

import texgauge
from texgauge.core import progress
from texgauge.core.types import Array
from texgauge.core.validation import as_int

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


_remote: ContextVar[tuple[Executor, int] | None] = ContextVar("executor", default=None)


def as_executor(executor: Any) -> tuple[Executor, int]:
    """The executor, and how many tasks it runs at once."""
    if isinstance(executor, Executor):
        return executor, getattr(executor, "_max_workers", None) or cores()
    if hasattr(executor, "get_executor"):
        check_workers(executor)
        return executor.get_executor(pure=False), max(sum(executor.nthreads().values()), 1)
    raise TypeError(
        f"executor={executor!r} cannot run tasks; "
        "pass a concurrent.futures.Executor or a distributed.Client"
    )


def check_workers(client: Any) -> None:
    """Refuse Dask workers that have another version of texgauge, or none."""

    def version() -> str:  # nested, so that it travels as code and not as a name
        import importlib.util

        found = importlib.util.find_spec("texgauge")
        return str(importlib.import_module("texgauge").__version__) if found else "none"

    for address, theirs in client.run(version, on_error="ignore").items():
        if theirs != texgauge.__version__:
            raise _mismatch(f"the worker {address}", theirs, texgauge.__version__)


def check_version(expected: str) -> None:
    """On a worker: refuse a task from a client with another version."""
    if expected != texgauge.__version__:
        raise _mismatch("a worker", texgauge.__version__, expected)


def _mismatch(who: str, theirs: str, ours: str) -> ValueError:
    return ValueError(
        f"{who} has texgauge version {theirs} and this machine has {ours}; install one version "
        "on all of them, and restart the workers"
    )


@contextmanager
def splitting(executor: Any) -> Iterator[None]:
    """Spread each `sum_blocks` in the enclosed work over `executor`; `None` changes nothing."""
    token = _remote.set(_remote.get() if executor is None else as_executor(executor))
    try:
        yield
    finally:
        _remote.reset(token)


def sum_blocks(
    work: Callable[[int, Array], object],
    count: int,
    shape: int | tuple[int, ...],
    dtype: Any = np.int64,
    *,
    small: bool = False,
) -> Array:
    """The sum of what ``work(block, totals)`` adds to zeroed totals, for `count` blocks.

    The blocks run on this process's threads, or on the executor that `splitting` set, to which
    `work` is then pickled. Totals must be exact numbers, so that their order cannot matter. A
    `small` job stays on this thread, since waking another would take longer.
    """
    part = partial(_sum_part, work, partial(np.zeros, shape, dtype))
    if (remote := _remote.get()) is None or small or count < 2:
        return part(range(count), 1 if small else None)
    executor, width = remote
    parts = min(count, 8 * width)
    futures = [executor.submit(part, range(first, count, parts), 1) for first in range(parts)]
    totals = np.zeros(shape, dtype)
    try:
        for done, future in enumerate(as_completed(futures), 1):
            totals += future.result()
            progress.report(done / parts)
    finally:
        for future in futures:
            future.cancel()
    return totals


def _sum_part(
    work: Callable[[int, Array], object],
    start: Callable[[], Array],
    blocks: range,
    threads: int | None,
) -> Array:
    with limited(threads):
        totals, *others = accumulate(work, blocks, start)
    for other in others:
        totals += other
    return totals


def one_blas_thread() -> AbstractContextManager[Any]:
    """For many small products: its own threads only slow those, most of all beside workers."""
    return cast(AbstractContextManager[Any], _controller().limit(limits=1, user_api="blas"))


@cache
def _controller() -> Any:
    return ThreadpoolController()
