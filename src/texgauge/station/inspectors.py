"""The worker processes that check parts, and the queue before them."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

from texgauge.batch.engine import CRASHED
from texgauge.batch.tables import PageRows
from texgauge.batch.workers import Workers
from texgauge.core.parallel import cores
from texgauge.station import work

Result = TypeVar("Result")

#: A check that takes longer than this many seconds is given up, and its worker replaced.
MAX_SECONDS = 120


class Worker:
    """One process, so that a crash costs only the part that it was working on."""

    def __init__(self) -> None:
        self._process, self._lock = Workers(1), threading.Lock()

    def call(
        self, function: Callable[..., Result], *arguments: Any, limit: float | None = None
    ) -> Result:
        """Raises `ChildProcessError` if the process dies, or takes more than `limit` seconds."""
        with self._lock:
            try:
                return self._process.submit(function, *arguments).result(limit)
            except BrokenExecutor:
                raise ChildProcessError(CRASHED) from None
            except TimeoutError:
                self._process.stop()
                self._process = Workers(1)
                raise ChildProcessError(f"its check took over {limit} seconds") from None

    def stop(self) -> None:
        self._process.stop()


class Inspectors:
    def __init__(self, count: int, setups: Callable[[], Iterable[work.Setup]]) -> None:
        self._workers, self._setups = [Worker() for _ in range(count)], setups
        self._idle = queue.LifoQueue[Worker]()
        self._is_stopped = False
        for worker in self._workers:
            self._idle.put(worker)

    def warm_up(self, setups: Iterable[work.Setup], at_once: bool = True) -> None:
        """Prepare every worker: all `at_once`, or one by one while the others go on checking."""
        with ThreadPoolExecutor(len(self._workers) if at_once else 1) as pool:
            calls = [
                pool.submit(worker.call, work.warm_up, setup)
                for setup in setups
                for worker in self._workers
            ]
        for call in calls:
            call.result()

    def check(self, setup: work.Setup, image: bytes) -> PageRows:
        """Wait for a worker, and have it check a part on the cores that the others leave."""
        worker = self._idle.get()
        threads = max(cores() // (len(self._workers) - self._idle.qsize()), 1)
        try:
            rows = worker.call(work.check, setup, image, threads, limit=MAX_SECONDS)
        except ChildProcessError:
            threading.Thread(target=self._revive, args=[worker], daemon=True).start()
            raise
        except BaseException:
            self._idle.put(worker)
            raise
        self._idle.put(worker)
        return rows

    def stop(self) -> None:
        self._is_stopped = True
        for worker in self._workers:
            worker.stop()

    def _revive(self, worker: Worker) -> None:
        with contextlib.suppress(Exception):  # The next part then shows what is wrong.
            for setup in () if self._is_stopped else self._setups():
                worker.call(work.warm_up, setup)
        self._idle.put(worker)
