"""Run blocks of work on threads, on a `concurrent.futures.Executor` or on a Dask client.

Kernels are serial. They run on this module's thread pool, in blocks that are short enough to answer
Ctrl-C. A Dask client is used through its methods, so Dask is never imported here.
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
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

import texgauge
from texgauge.core import progress
from texgauge.core.startup import cores
from texgauge.core.types import Array
from texgauge.core.validation import as_int

Block = TypeVar("Block")
State = TypeVar("State")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)

_remote: ContextVar[tuple[Executor, int] | None] = ContextVar("executor", default=None)


def available() -> int:
    """Return the number of threads that the current computation may use."""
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
    # There is one pool per process id, since threads do not survive a fork.
    return ThreadPoolExecutor(max(cores(), 4), thread_name_prefix="texgauge")


def accumulate(
    work: Callable[[Block, State], object], blocks: Sequence[Block], start: Callable[[], State]
) -> list[State]:
    """Call ``work(block, state)`` for every block; each thread has its own state from `start`.

    Returns the states for the caller to merge. Which thread takes which block is not fixed, so
    the merge must not depend on order: integer counts, or results stored by block.
    """
    indices = itertools.count()
    stop = False

    def cancel_if_stopped(share: float) -> None:
        """End a long block early, when it next reports its progress."""
        if stop:
            raise CancelledError

    def run_blocks(reporting: bool) -> State:
        state = start()
        with limited(1), progress.listening(cancel_if_stopped) as listener:
            while not stop and (index := next(indices)) < len(blocks):
                work(blocks[index], state)
                if reporting and listener:
                    listener((index + 1) / len(blocks))
        return state

    futures = [
        _pool(os.getpid()).submit(run_blocks, False)
        for _ in range(min(available(), len(blocks)) - 1)
    ]
    try:
        main_state = run_blocks(True)
        return [main_state, *(future.result() for future in futures if not future.cancel())]
    finally:
        stop = True


def map_blocks(work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """Return ``[work(block) for block in blocks]``, computed on the available threads."""
    results: list[Any] = [None] * len(blocks)

    def store(index: int, _: None) -> None:
        results[index] = work(blocks[index])

    accumulate(store, range(len(blocks)), lambda: None)
    return results


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into ``(start, stop)`` pieces of at most `size`."""
    size = max(size, 1)
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def as_executor(executor: Any) -> tuple[Executor, int]:
    """Return an executor or a Dask client as an `Executor`, with its number of workers."""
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

    # It is nested so that it is pickled by value, not by name.
    def version() -> str:
        import importlib.util

        installed = importlib.util.find_spec("texgauge")
        return str(importlib.import_module("texgauge").__version__) if installed else "none"

    for address, worker_version in client.run(version, on_error="ignore").items():
        if worker_version != texgauge.__version__:
            raise _mismatch(f"the worker {address}", worker_version, texgauge.__version__)


def check_version(expected: str) -> None:
    """On a worker, refuse a task from a client that has another version of texgauge."""
    if expected != texgauge.__version__:
        raise _mismatch("a worker", texgauge.__version__, expected)


def _mismatch(worker: str, worker_version: str, client_version: str) -> ValueError:
    return ValueError(
        f"{worker} has texgauge version {worker_version} and this machine has {client_version}; "
        "install one version on all of them, and restart the workers"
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
    dtype: DTypeLike = np.int64,
    *,
    small: bool = False,
) -> Array:
    """Return the sum of what ``work(block, totals)`` adds to zeroed totals, for `count` blocks.

    The blocks run on this process's threads, or on the executor that `splitting` set, to which
    `work` is then pickled. Totals must be exact numbers, so that their order cannot matter. A
    `small` job stays on this thread, since waking another would take longer.
    """
    sum_part = partial(_sum_part, work, partial(np.zeros, shape, dtype))
    if (remote := _remote.get()) is None or small or count < 2:
        return sum_part(range(count), 1 if small else None)
    executor, workers = remote
    parts = min(count, 8 * workers)
    futures = [executor.submit(sum_part, range(start, count, parts), 1) for start in range(parts)]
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
    """Limit NumPy's linear algebra to one thread in the enclosed work.

    BLAS threads only slow many small products down, most of all beside worker processes.
    """
    return cast(AbstractContextManager[Any], _controller().limit(limits=1, user_api="blas"))


@cache
def _controller() -> Any:
    return ThreadpoolController()
