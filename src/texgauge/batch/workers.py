"""Local worker processes that can be stopped at once and replaced after a crash."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from texgauge.core import progress
from texgauge.core.checks import as_int
from texgauge.core.threads import cores

Result = TypeVar("Result")

_until_worker_exits = ExitStack()


class Workers(Executor):
    """A pool of `jobs` processes, by default one per core, each started when first needed.

    The processes are spawned, so a script that uses them needs the usual
    ``if __name__ == "__main__":`` guard.
    """

    def __init__(self, jobs: int | None = None) -> None:
        self._max_workers = cores() if jobs is None else as_int(jobs, "jobs", 1, 1024)
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        # Workers exit when this pipe closes: on shutdown, or because this process was killed.
        self._watched, self._lifeline = context.Pipe(duplex=False)
        self._shares = context.RawArray("d", self._max_workers)
        arguments: Any = (self._watched, self._shares, context.Value("i", 0))
        self._pool = ProcessPoolExecutor(self._max_workers, context, _prepare, arguments)

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        with _worker_environment():
            try:
                task = self._pool.submit(fn, *args, **kwargs)
            except BrokenExecutor:
                self.shutdown()
                self._start()
                task = self._pool.submit(fn, *args, **kwargs)
        # The caller gets a future that counts as running, and so cannot be canceled: in Python
        # 3.11 a pool that loses its workers while it holds a canceled task hangs at exit.
        outcome = Future[Result]()
        outcome.set_running_or_notify_cancel()
        task.add_done_callback(partial(_hand_on, outcome))
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers now, finished or not."""
        self._lifeline.close()
        self._pool.shutdown(wait)
        self._watched.close()

    def partly_done(self) -> float:
        """The sum of the finished shares of the items being worked on."""
        return float(sum(self._shares))


def _hand_on(outcome: Future[Result], task: Future[Result]) -> None:
    if (error := task.exception()) is None:
        outcome.set_result(task.result())
    else:
        outcome.set_exception(error)


@contextmanager
def _worker_environment() -> Iterator[None]:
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


def _prepare(watched: Any, shares: Any, started: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_on_close, args=(watched,), daemon=True).start()
    with started.get_lock():
        slot = started.value
        started.value += 1
    _until_worker_exits.enter_context(
        progress.listening(lambda share: shares.__setitem__(slot, share))
    )


def _exit_on_close(watched: Any) -> None:
    with suppress(EOFError, OSError):
        watched.recv()
    os._exit(0)
