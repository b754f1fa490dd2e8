"""The engine: apply a job to many items, here or on workers, with bounded work in flight.

`run` applies any function. A `Runner` applies a `Job`, and keeps its results in a journal.
"""

import hashlib
import io
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from texgauge import __version__
from texgauge.batch.journal import Journal, Record
from texgauge.batch.workers import Workers
from texgauge.core import progress
from texgauge.core.parallel import as_executor, available, check_version, limited
from texgauge.core.types import Array
from texgauge.io.files import close_files

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Called with the number of items done, fractions included, and the number known so far.
OnProgress = Callable[[float, int], None]

#: Quick items travel in chunks of about this long: enough to hide the cost of sending them, and
#: little to lose in an interruption.
CHUNK_SECONDS = 0.1
_CHUNK_ITEMS = 256
#: The stamp of a result whose key already states all that decides it.
_DONE = "done"
#: The message for a file that kills its worker.
CRASHED = "the worker crashed on this file, or ran out of memory"


class Job(ABC, Generic[Item, Result]):
    """The work to do on each item. It is pickled and sent to the workers."""

    @abstractmethod
    def __call__(self, item: Item) -> Result: ...

    def crashed(self, item: Item) -> Result:
        """Return the result of an item that kills its worker, or raise."""
        raise MemoryError("a worker crashed, or ran out of memory; use fewer --jobs")

    def key(self, item: Item) -> str | None:
        """Return a text that states all that decides the result, or `None` to keep no result."""
        return None

    def encode(self, result: Any) -> bytes | None:
        """Return a result as the journal keeps it, or `None` if it should be tried again.

        By default a result is a list of arrays.
        """
        return pack_arrays(result)

    def decode(self, data: bytes) -> Any:
        return unpack_arrays(data)


def pack_arrays(arrays: Iterable[ArrayLike]) -> bytes:
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def unpack_arrays(data: bytes) -> list[Array]:
    stream, arrays = io.BytesIO(data), []
    while stream.tell() < len(data):
        arrays.append(np.load(stream))
    return arrays


@dataclass(frozen=True)
class Runner:
    """Runs jobs on an executor, or in this process, and keeps their results in a journal."""

    executor: Any = None
    threads: int | None = None
    on_progress: OnProgress | None = None
    journal: Journal | None = None

    def results(
        self, job: Job[Item, Result], items: Sequence[Item]
    ) -> Generator[tuple[int, Result], None, None]:
        """Yield each item's index and result: first those in the journal, then as they finish."""
        journal, keys, waiting = self.journal, {}, []
        for index, item in enumerate(items):
            if journal and (key := job.key(item)):
                keys[index] = hashlib.sha256(key.encode()).hexdigest()[:32]
                if records := journal.find("", keys[index], _DONE):
                    yield index, job.decode(records[-1].data)
                    continue
            waiting.append((index, item))
        with closing(self.run(_Numbered(job), waiting)) as finished:
            for (index, _), result in finished:
                if journal and index in keys and (data := job.encode(result)) is not None:
                    journal.add(Record("", keys[index], 0, 1, _DONE, data))
                yield index, result

    def map(self, job: Job[Item, Result], items: Sequence[Item]) -> list[Result]:
        """Return the results in the order of the items."""
        results = dict(self.results(job, items))
        return [results[index] for index in range(len(items))]

    def run(
        self,
        job: Job[Item, Result],
        items: Sequence[Item],
        more: Callable[[Item, Result], Sequence[Item]] | None = None,
    ) -> Generator[tuple[Item, Result], None, None]:
        """Call `run`, and meanwhile commit what the caller adds to the journal."""

        commit = self.journal.commit_if_due if self.journal else lambda: None

        def tick(done: float, total: int) -> None:
            commit()
            if self.on_progress:
                self.on_progress(done, total)

        finished = run(
            job,
            items,
            self.executor,
            threads=self.threads,
            crashed=job.crashed,
            more=more,
            on_progress=tick,
        )
        try:
            for item_and_result in finished:
                yield item_and_result
                commit()
        finally:
            finished.close()
            close_files()


@dataclass(frozen=True)
class _Numbered(Job[tuple[int, Item], Result]):
    """A job whose items carry their index."""

    job: Job[Item, Result]

    def __call__(self, item: tuple[int, Item]) -> Result:
        return self.job(item[1])

    def crashed(self, item: tuple[int, Item]) -> Result:
        return self.job.crashed(item[1])


def run(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    executor: Any = None,
    *,
    threads: int | None = None,
    crashed: Callable[[Item], Result] | None = None,
    more: Callable[[Item, Result], Sequence[Item]] | None = None,
    on_progress: OnProgress | None = None,
) -> Generator[tuple[Item, Result], None, None]:
    """Yield ``(item, task(item))`` as each finishes, in any order.

    `executor` is a `concurrent.futures.Executor`, a Dask client, or `None` to work in this
    process. An error that `task` raises ends the run. An item that kills its worker, also when it
    runs alone, gets the result ``crashed(item)``. `more` names further items that a result reveals,
    such as the pages of a stack. `threads` limits each task.
    """
    queue = _Queue(items, on_progress)
    if executor is None:
        finished = _run_here(task, queue, threads)
    else:
        finished = _run_on_workers(task, queue, executor, threads, crashed)
    try:
        for item, result in finished:
            queue.finish(more(item, result) if more else ())
            yield item, result
    finally:
        finished.close()


class _Queue(Generic[Item]):
    """The items that wait, and the count of those that are done."""

    def __init__(self, items: Sequence[Item], on_progress: OnProgress | None) -> None:
        self._fresh, self._first = iter(items), deque[Item]()
        self.done, self.total, self.waiting = 0, len(items), len(items)
        self._on_progress = on_progress
        self.report()

    def take(self, count: int) -> list[Item]:
        chunk = [self._first.popleft() for _ in range(min(count, len(self._first)))]
        chunk += islice(self._fresh, count - len(chunk))
        self.waiting -= len(chunk)
        return chunk

    def put_first(self, items: Sequence[Item]) -> None:
        self._first.extendleft(reversed(items))
        self.waiting += len(items)

    def finish(self, revealed: Sequence[Item]) -> None:
        self.put_first(revealed)
        self.done += 1
        self.total += len(revealed)
        self.report()

    def report(self, partly: float = 0.0) -> None:
        if self._on_progress:
            self._on_progress(self.done + partly, self.total)


def _run_here(
    task: Callable[[Item], Result], queue: _Queue[Item], threads: int | None
) -> Generator[tuple[Item, Result], None, None]:
    while chunk := queue.take(1):
        with limited(threads), progress.listening(queue.report):
            result = task(chunk[0])
        yield chunk[0], result


def _run_on_workers(
    task: Callable[[Item], Result],
    queue: _Queue[Item],
    given: Any,
    threads: int | None,
    crashed: Callable[[Item], Result] | None,
) -> Generator[tuple[Item, Result], None, None]:
    executor, width = as_executor(given)
    local = executor if isinstance(executor, Workers) else None
    in_flight: dict[Future[tuple[list[Result], float]], list[Item]] = {}
    suspects: deque[Item] = deque()  # These were in flight when a worker died, and run alone.
    size, start, used = 1, time.perf_counter(), 1

    def has_room() -> bool:
        """Return whether to submit more. A worker has a task in reserve, unless it is the only one
        in use, since a waiting task would start another."""
        nonlocal used
        seconds = time.perf_counter() - start
        used = max(used, local.worth_using(queue.waiting, seconds) if local else width)
        limit = 2 * width if used == width else used
        return bool(queue.waiting) and not suspects and len(in_flight) < limit

    def submit(chunk: list[Item]) -> None:
        sharing = min(used, queue.total - queue.done)
        limit = threads or (max(available() // sharing, 1) if local else 1)
        in_flight[executor.submit(_run_chunk, task, chunk, limit, __version__)] = chunk

    try:
        while queue.waiting or in_flight or suspects:
            alone = bool(suspects) and not in_flight
            if alone:
                submit([suspects.popleft()])
            while not alone and has_room():
                submit(queue.take(max(min(size, queue.waiting // (2 * used)), 1)))
            while not (ready := wait(in_flight, 0.1, FIRST_COMPLETED).done):
                if not alone and has_room():
                    break
                queue.report(local.partly_done() if local else 0)
            # What has finished is handed on before an error ends the run.
            for future in sorted(ready, key=lambda f: f.cancelled() or f.exception() is not None):
                chunk = in_flight.pop(future)
                if future.cancelled():
                    raise ConnectionError("the work was canceled; is the scheduler still running?")
                if not _worker_died(future.exception()):
                    results, seconds = future.result()
                    queue.put_first(chunk[len(results) :])
                    size = min(int(CHUNK_SECONDS * len(results) / (seconds + 1e-9)), _CHUNK_ITEMS)
                    yield from zip(chunk, results, strict=False)
                elif not alone:
                    suspects.extend(chunk)
                elif crashed:
                    executor.submit(int).result()  # This raises if no worker can start.
                    yield chunk[0], crashed(chunk[0])
                else:
                    raise RuntimeError(f"a worker died on {chunk[0]!r}") from future.exception()
    finally:
        for future in in_flight:
            future.cancel()


def _worker_died(error: BaseException | None) -> bool:
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"


def _run_chunk(
    task: Callable[[Item], Result], chunk: Iterable[Item], threads: int, version: str
) -> tuple[list[Result], float]:
    """Return the results and their time. Slow items or an error end the chunk early."""
    check_version(version)  # A worker may have joined after the start.
    start, results = time.perf_counter(), []
    with limited(threads):
        for item in chunk:
            try:
                results.append(task(item))
            except Exception:
                if not results:
                    raise
                break  # The item runs again, and raises then, once these results are safe.
            progress.report(0)
            if time.perf_counter() - start > 2 * CHUNK_SECONDS:
                break
    return results, time.perf_counter() - start
