"""Tell a listener what share of a long computation is done."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)

#: Each of these is called whenever a kernel has to be compiled before the work can go on.
on_compiling: list[Callable[[], object]] = []


@contextmanager
def listening(listener: Listener | None) -> Iterator[Listener | None]:
    """Send the enclosed work's progress, from 0 to 1, to `listener`. Yield the one before."""
    outer = _listener.get()
    token = _listener.set(listener)
    try:
        yield outer
    finally:
        _listener.reset(token)


def report(share: float) -> None:
    """Report that the fraction `share` of the current step is done."""
    if listener := _listener.get():
        listener(share)


def announce_compiling() -> None:
    for callback in on_compiling:
        callback()


@contextmanager
def step(index: int, count: int) -> Iterator[None]:
    """Count the enclosed work as step `index` of `count` equal ones."""
    outer = _listener.get()
    with listening(outer and (lambda share: outer((index + share) / count))):
        yield
    report((index + 1) / count)
