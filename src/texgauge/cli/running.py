"""Run the work of a command: its workers, its progress bar, and a study with its table."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

from texgauge.cli import printing
from texgauge.core.text import needs_extra

if TYPE_CHECKING:
    from texgauge.api.tables import TableRun
    from texgauge.core.types import PathName, Row


def run_study(
    run: "TableRun",
    observe: "Callable[[Row], None]",
    *,
    label: str,
    on_terminal: Iterable[str],
    jobs: int | None,
    scheduler: str | None,
    **running: Any,
) -> None:
    """Print the rows, unless they go to a file; `observe` sees each one."""
    study = run.study
    printing.say_passed_over(study.inputs)
    with ExitStack() as stack:
        stack.enter_context(advising_resume(study.output))
        executor = stack.enter_context(workers(jobs, scheduler))
        printer = printing.table_printer(study.columns, on_terminal)
        show = None if study.output else stack.enter_context(printer)
        update = stack.enter_context(progress_bar(label))
        for row in stack.enter_context(closing(run.rows(executor, on_progress=update, **running))):
            observe(row)
            if show:
                show(row)
    if run.report:
        printing.say(f"Wrote {run.report}.")


def allow_own_descriptors(names: Iterable[str]) -> None:
    """Let ``module:attribute`` name a file in the current folder."""
    if any(":" in name for name in names) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a file here cannot hide a library


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Any]:
    """The executor that ``--jobs`` or ``--scheduler`` asks for."""
    from texgauge.batch.workers import Workers
    from texgauge.core.parallel import check_workers

    if scheduler is None:
        local = Workers(jobs)
        try:
            yield local
        finally:
            local.stop()  # nothing is pending, and an orderly exit takes a quarter of a second
        return
    if jobs is not None:
        raise ValueError("--jobs starts local workers and --scheduler uses a cluster; choose one")
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ValueError(needs_extra("--scheduler needs", "dask")) from None
    with Client(scheduler, timeout=10, set_as_default=False) as client:
        if not client.nthreads():
            printing.say(f"Waiting for a worker to join {scheduler}.")
            client.wait_for_workers(1)
        check_workers(client)
        yield client


@contextmanager
def advising_resume(table: "PathName | None") -> Iterator[None]:
    """If the enclosed run is interrupted, the disk fills up or a bug strikes, say how to go on."""
    from texgauge.core.errors import is_bug

    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        stopped = isinstance(error, KeyboardInterrupt | OSError) or is_bug(error)
        if stopped and table and os.path.exists(table) and not isinstance(error, FileExistsError):
            printing.say(
                f"Stopped. The finished rows are in {table}; pass --resume to complete it."
            )
        raise


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, int], None]]:
    """Yield ``update(done, total)``, which draws a bar with the time left on a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def following_progress(label: str) -> Iterator[None]:
    """Draw a bar for the enclosed computation, from what it reports of itself."""
    from texgauge.core.progress import listening

    with progress_bar(label) as update, listening(lambda share: update(100 * share, 100)):
        yield
