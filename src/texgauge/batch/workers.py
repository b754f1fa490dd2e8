"""Local worker processes that can be stopped at once and replaced after a crash.

This module imports no NumPy, so that a command can start its first worker before anything else.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from texgauge import glossary
from texgauge.core import progress
from texgauge.core.startup import cores, gc_paused

Result = TypeVar("Result")

_MOST_ON_WINDOWS = 61  # the limit of `ProcessPoolExecutor` there
#: A new worker takes about this long to import and load what a job needs.
_START_SECONDS = 0.8
_FEW_ITEMS = 64
_until_worker_exits = ExitStack()
#: The pool that `start_early` made, until `take_workers` hands it out.
_early: list[Workers] = []


@glossary.documented()
class Workers(Executor):
    """Local worker processes, for ``executor=``. One that crashes is replaced.

    The processes are spawned, so a script that uses them needs the usual ``if __name__ ==
    "__main__":`` guard. Leaving a ``with`` block waits for the work that is pending, unless an
    exception is passing.

    Parameters
    ----------
    jobs : int
        How many, 1 to 1,024; by default one for each core. Each starts when it is first needed.

    Raises
    ------
    ValueError
        If `jobs` is out of range.

    Methods
    -------
    stop()
        End the workers now, finished or not.

    Examples
    --------
    >>> import texgauge as tg
    >>> with tg.Workers(1) as workers:
    ...     workers.submit(pow, 2, 10).result()
    1024
    """

    def __init__(self, jobs: int | None = None) -> None:
        self._max_workers = cores()
        if jobs is not None:
            from texgauge.core.validation import as_int

            self._max_workers = as_int(jobs, "jobs", 1, 1024)
        if sys.platform == "win32":
            self._max_workers = min(self._max_workers, _MOST_ON_WINDOWS)
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        # Workers exit when this pipe closes: on shutdown, or because this process was killed.
        self._watched, self._lifeline = context.Pipe(duplex=False)
        self._shares = context.RawArray("d", self._max_workers)
        self._is_compiling = context.RawValue("b", False)
        arguments: Any = (self._watched, self._shares, context.Value("i", 0), self._is_compiling)
        #: The imports of `start_early`. A task that did not wait for them would start a second
        #: worker.
        self._importing: list[Future[None]] = []
        self._pool = ProcessPoolExecutor(self._max_workers, context, _prepare, arguments)

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        wait(self._importing)
        with worker_environment():
            try:
                task = self._pool.submit(fn, *args, **kwargs)
            except BrokenExecutor:
                self.stop()
                self._start()
                task = self._pool.submit(fn, *args, **kwargs)
        # The caller gets a future that counts as running, and so cannot be canceled: in Python
        # 3.11 a pool that loses its workers while it holds a canceled task hangs at exit.
        outcome = Future[Result]()
        outcome.set_running_or_notify_cancel()
        task.add_done_callback(partial(_hand_on, outcome))
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Let the work that was submitted finish, as any executor does, and end the workers."""
        if not wait:
            options = {"cancel_futures": cancel_futures}
            threading.Thread(target=self.shutdown, kwargs=options).start()
            return
        try:
            self._pool.shutdown(cancel_futures=cancel_futures)
        finally:
            self.stop()

    def stop(self) -> None:
        """End the workers now, finished or not."""
        self._lifeline.close()
        self._pool.shutdown()
        self._watched.close()

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if kind is None:
            self.shutdown()
        else:
            self.stop()

    def worth_using(self, waiting: int, seconds: float) -> int:
        """Return how many workers to use for `waiting` items, after `seconds` of a run.

        The worker of `start_early` may well finish a few items before another could have started.
        """
        is_short = waiting < _FEW_ITEMS and seconds < _START_SECONDS
        return 1 if self._importing and is_short else self._max_workers

    def partly_done(self) -> float:
        """Return the sum of the finished shares of the items being worked on.

        If a worker has had to compile, that is announced in this process too.
        """
        if self._is_compiling.value:
            progress.announce_compiling()
        return float(sum(self._shares))


def start_early(*modules: str) -> None:
    """Start a worker that imports `modules` while this process does its own imports."""
    workers = Workers()
    workers._importing.append(workers.submit(_import, modules))
    _early.append(workers)


def take_workers(jobs: int) -> Workers:
    """Return `jobs` workers: those of `start_early` if they are as many, and else new ones."""
    if _early and jobs == _early[0]._max_workers:
        return _early.pop()
    return Workers(jobs)


def stop_early_workers() -> None:
    while _early:
        _early.pop().stop()


def _import(modules: Iterable[str]) -> None:
    with gc_paused():
        for module in modules:
            importlib.import_module(module)
        gc.freeze()  # Later collections pass over all that there is now.
    atexit.register(os._exit, 0)  # In an orderly exit, extensions would report that as leaked.


def _hand_on(outcome: Future[Result], task: Future[Result]) -> None:
    if (error := CancelledError() if task.cancelled() else task.exception()) is None:
        outcome.set_result(task.result())
    else:
        outcome.set_exception(error)


@contextmanager
def worker_environment() -> Iterator[None]:
    """A worker started here inherits one BLAS thread, and a block on Ctrl-C while it starts."""
    with ExitStack() as stack:
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            if name not in os.environ:
                os.environ[name] = "1"
                stack.callback(os.environ.pop, name, None)
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _prepare(watched: Any, shares: Any, started: Any, is_compiling: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_on_close, args=(watched,), daemon=True).start()
    with started.get_lock():
        slot = started.value
        started.value += 1
    progress.on_compiling.append(partial(setattr, is_compiling, "value", True))
    _until_worker_exits.enter_context(
        progress.listening(lambda share: shares.__setitem__(slot, share))
    )


def _exit_on_close(watched: Any) -> None:
    with suppress(EOFError, OSError):
        watched.recv()
    os._exit(0)
