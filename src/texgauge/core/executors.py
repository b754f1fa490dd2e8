"""Share work with a `concurrent.futures.Executor` or a Dask client, without importing Dask."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

import texgauge
from texgauge.core import progress
from texgauge.core.threads import accumulate, cores, limited
from texgauge.core.types import Array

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
