"""The worker processes that check parts, and the queue before them."""

import contextlib
import multiprocessing
import queue
import signal
import threading
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar, cast

from texgauge.batch.engine import CRASHED
from texgauge.batch.workers import worker_environment
from texgauge.core.startup import cores
from texgauge.station import work

Result = TypeVar("Result")

#: A check that takes longer than this many seconds is given up, and its worker replaced.
MAX_SECONDS = 120


class Worker:
    """One process, so that a crash costs only the part that it was working on.

    It is called through a bare pipe, since a pool's threads would add a tenth to a small check.
    """

    def __init__(self) -> None:
        self._lock, self._is_stopped = threading.Lock(), False
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(
        self, function: Callable[..., Result], *arguments: Any, limit: float | None = None
    ) -> Result:
        """Raises `ChildProcessError` if the process dies, or takes more than `limit` seconds."""
        with self._lock:
            _, pipe = self._running or self._start()
            try:
                pipe.send((function, arguments))
                if not pipe.poll(limit):
                    raise TimeoutError
                result, error = pipe.recv()
            except (EOFError, OSError) as cause:
                self._end()
                late = f"its check took over {limit} seconds"
                raise ChildProcessError(
                    late if isinstance(cause, TimeoutError) else CRASHED
                ) from None
        if error is not None:
            raise error
        return cast(Result, result)

    def stop(self) -> None:
        self._is_stopped = True
        if running := self._running:
            running[0].kill()
        with self._lock:
            self._end()

    def _start(self) -> tuple[BaseProcess, Connection]:
        if self._is_stopped:
            raise ChildProcessError("the station is stopping")
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs, worker_environment():
            (process := context.Process(target=_answer, args=[theirs], daemon=True)).start()
        self._running = process, ours
        return self._running

    def _end(self) -> None:
        if self._running:
            (process, pipe), self._running = self._running, None
            process.kill()
            process.join()
            pipe.close()


def _answer(pipe: Connection) -> None:
    """Run calls until the station closes the pipe, or dies. Only it ends this process."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(EOFError, OSError):
        while True:
            function, arguments = pipe.recv()
            try:
                answer: Any = function(*arguments), None
            except Exception as error:
                error.add_note(traceback.format_exc())
                answer = None, error
            pipe.send(answer)


class Inspectors:
    def __init__(self, count: int, setups: Callable[[], Iterable[work.Setup]]) -> None:
        self._workers, self._setups = [Worker() for _ in range(count)], setups
        self._idle = queue.LifoQueue[Worker]()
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

    def check(self, setup: work.Setup, image: bytes) -> work.Judged:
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
        for worker in self._workers:
            worker.stop()

    def _revive(self, worker: Worker) -> None:
        with contextlib.suppress(Exception):  # The next part then shows what is wrong.
            for setup in self._setups():
                worker.call(work.warm_up, setup)
        self._idle.put(worker)
