"""Run a study for a command: workers, progress, and the table."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from typing import Any

from texgauge.cli import shared
from texgauge.core.types import Row
from texgauge.runs.tables import TableRun


def run_study(
    run: TableRun,
    observe: Callable[[Row], None],
    *,
    label: str,
    on_terminal: Iterable[str],
    jobs: int | None,
    scheduler: str | None,
    **running: Any,
) -> None:
    """Print the rows, unless they go to a file; `observe` sees each one."""
    study = run.study
    shared.say_passed_over(study.inputs)
    with ExitStack() as stack:
        stack.enter_context(shared.advising_resume(study.output))
        executor = stack.enter_context(shared.workers(jobs, scheduler))
        printer = shared.table_printer(study.columns, on_terminal)
        show = None if study.output else stack.enter_context(printer)
        update = stack.enter_context(shared.progress_bar(label))
        for row in stack.enter_context(closing(run.rows(executor, on_progress=update, **running))):
            observe(row)
            if show:
                show(row)
    if run.report:
        shared.say(f"Wrote {run.report}.")
