"""Accept a `concurrent.futures.Executor` or a Dask client, without importing Dask."""

from concurrent.futures import Executor
from typing import Any

from texgauge.core.threads import cores


def as_executor(executor: Any) -> tuple[Executor, int]:
    """The executor, and how many tasks it runs at once."""
    if isinstance(executor, Executor):
        return executor, getattr(executor, "_max_workers", None) or cores()
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False), max(sum(executor.nthreads().values()), 1)
    raise TypeError(
        f"executor={executor!r} cannot run tasks; "
        "pass a concurrent.futures.Executor or a distributed.Client"
    )
