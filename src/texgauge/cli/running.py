"""What the commands show while they run: progress, notices, and how to go on after a stop."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from texgauge.cli import printing
from texgauge.core import progress
from texgauge.core.startup import cores
from texgauge.core.text import printable

if TYPE_CHECKING:
    from texgauge.core.types import PathName


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        printing.say(record.getMessage())


@contextmanager
def showing_notices() -> Iterator[None]:
    """Print the library's log and warnings as plain lines, and tell a terminal of compiling."""
    logger, handler, show_other = logging.getLogger("texgauge"), _Saying(), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if issubclass(category, UserWarning):
            printing.say(printable(message))
        else:
            show_other(message, category, *place)

    is_terminal = sys.stderr.isatty()  # A progress bar later puts its own stream in that place.

    @cache
    def say_compiling() -> None:
        if is_terminal:
            printing.say("Compiling for this processor. That takes some seconds, and is done once.")

    progress.on_compiling.append(say_compiling)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("always", category=UserWarning, module="texgauge")
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        progress.on_compiling.remove(say_compiling)


def worker_count(jobs: int | None, scheduler: str | None) -> int | None:
    """Return the value of ``jobs=``. A command's default is one worker for each core."""
    return cores() if jobs is None and scheduler is None else jobs


def allow_own_descriptors(names: Iterable[str]) -> None:
    """Let ``module:attribute`` name a file in the current folder."""
    if any(":" in name for name in names) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # It comes last, so that no file here hides a library.


@contextmanager
def advising_resume(table: "PathName | None") -> Iterator[None]:
    """If the enclosed run is interrupted, the disk fills up or a bug strikes, say how to go on."""
    from texgauge.core.errors import is_bug

    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        stopped = isinstance(error, KeyboardInterrupt | OSError) or is_bug(error)
        if stopped and table and not isinstance(error, FileExistsError | FileNotFoundError):
            printing.say(f"Stopped. The finished rows are kept; pass --resume to complete {table}.")
        raise


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, int], None]]:
    """Yield ``update(done, total)``, which draws a bar with the time left on a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        "left",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def following_progress(label: str) -> Iterator[None]:
    """Draw a bar for the enclosed computation, from what it reports of itself."""
    with progress_bar(label) as update, progress.listening(lambda share: update(100 * share, 100)):
        yield
