"""Whose fault an error is: a file's, a mask's, a setting's, or our own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

#: The statuses of an image that could not be worked on.
Failure = Literal["unreadable", "bad_mask", "bad_setting"]
FAILURES: tuple[Failure, ...] = get_args(Failure)

_OURS = "This is a fault in texgauge, or in code that it was given, and not in "


class UnreadableError(ValueError):
    """A file cannot be read as an image. The message names the file and the cause."""


class BadMaskError(ValueError):
    """An image's mask is missing, or does not fit it."""


class SettingError(ValueError):
    """The image is sound, but a setting cannot apply to it, or one that it needs is missing."""


@contextmanager
def unexpected(subject: str) -> Iterator[None]:
    """Mark any error in the enclosed work on `subject` as a bug, which deserves its traceback."""
    try:
        yield
    except Exception as error:
        error.add_note(f"{_OURS}{subject}.")
        raise


def is_bug(error: BaseException) -> bool:
    """Whether `unexpected` marked this error, here or on a worker."""
    return any(note.startswith(_OURS) for note in getattr(error, "__notes__", ()))
