"""The options that all commands with many inputs share: where work runs, and how it resumes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from texgauge.batch.engine import OnProgress, Runner
from texgauge.batch.workers import take_workers
from texgauge.core.parallel import as_executor, check_workers
from texgauge.core.text import needs_extra
from texgauge.core.types import PathName

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The keywords of the same names. None of them changes a result."""

    overwrite: bool = False
    resume: bool = False
    drop_missing: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    executor: Any = None
    threads: int | None = None
    on_progress: OnProgress | None = None

    def __post_init__(self) -> None:
        if self.drop_missing and not self.resume:
            raise ValueError("drop_missing is an option of resume; add that, or leave it out")
        places = [
            name for name in ("jobs", "scheduler", "executor") if getattr(self, name) is not None
        ]
        if len(places) > 1:
            raise ValueError(f"{' and '.join(places)} each say where the work runs; choose one")

    def require_one_policy(self) -> None:
        if self.resume and self.overwrite:
            raise ValueError("resume keeps earlier work and overwrite replaces it; choose one")

    def keeps_earlier(self, work: PathName) -> bool:
        """Return whether earlier `work` is resumed or dropped. Raise if neither was asked for."""
        if not (self.resume or self.overwrite):
            raise FileExistsError(
                f"{work} exists, with the work of an earlier run; pass --resume to complete it or "
                "--overwrite to start afresh, or choose another name"
            )
        return self.resume

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        """Start or reach the workers. Unusable ones are refused here, before any output is made."""
        with self._executor() as executor:
            yield Runner(executor, self.threads, self.on_progress)

    @contextmanager
    def _executor(self) -> Iterator[Any]:
        if self.scheduler is not None:
            with _dask_client(self.scheduler) as client:
                yield client
        elif self.jobs is not None:
            workers = take_workers(self.jobs)
            try:
                yield workers
            finally:
                workers.stop()  # Nothing is pending, and an orderly exit takes a quarter second.
        else:
            if self.executor is not None:
                as_executor(self.executor)
            yield self.executor


@contextmanager
def _dask_client(scheduler: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ValueError(needs_extra("--scheduler needs", "dask")) from None
    with Client(scheduler, timeout=10, set_as_default=False) as client:
        if not client.nthreads():
            _log.info("Waiting for a worker to join %s.", scheduler)
            client.wait_for_workers(1)
        check_workers(client)
        yield client
