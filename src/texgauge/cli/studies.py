"""Run a job over many files for a command: workers, progress, and the table."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from texgauge.batch.study import Job, all_columns, tabulate
from texgauge.cli import shared
from texgauge.core.executors import splitting
from texgauge.core.types import Row
from texgauge.io.finding import Entry


def run_study(
    job: Job,
    entries: Sequence[Entry],
    output: Path | None,
    observe: Callable[[Row], None],
    *,
    label: str,
    on_terminal: Iterable[str],
    jobs: int | None,
    scheduler: str | None,
    split: bool = False,
    **options: Any,
) -> None:
    """Write the rows to `output`, or else print them; `observe` sees each one.

    With `split`, the workers share each image instead of the files. `options` go to `tabulate`.
    """
    with ExitStack() as stack:
        stack.enter_context(shared.advising_resume(output))
        executor = stack.enter_context(shared.workers(jobs, scheduler))
        if split:
            stack.enter_context(splitting(executor))
        printer = shared.table_printer(all_columns(job), on_terminal)
        show = None if output else stack.enter_context(printer)
        update = stack.enter_context(shared.progress_bar(label))
        rows = tabulate(
            job,
            entries,
            output,
            executor=None if split else executor,
            on_progress=update,
            **options,
        )
        for row in stack.enter_context(closing(rows)):
            observe(row)
            if show:
                show(row)
