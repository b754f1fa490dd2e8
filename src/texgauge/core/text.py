"""Formatting of text for messages and tables."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any


def printable(text: object) -> str:
    """Escape control characters, and the bytes of a file name that are not Unicode.

    A terminal would obey the former, and nothing can draw the latter.
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def as_flags(options: Mapping[str, Any]) -> str:
    """Format keyword arguments as the command-line flags of the same names, quoted for a shell."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif name == "region":  # Its names may hold commas, so each has a flag of its own.
            words += [f"--region={item}" for item in value]
        else:
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            words += [f"--{flag}={text}"] if text.startswith("-") else [f"--{flag}", text]
    return shlex.join(words)


def first_few(items: Sequence[object], most: int) -> str:
    """Join the first `most` items with commas, and add an ellipsis if there are more."""
    return ", ".join(map(str, items[:most])) + (", …" if len(items) > most else "")


def as_read_back(name: str) -> str:
    """Return a name as a table stores it, with escapes for what is not valid Unicode."""
    return name.encode(errors="backslashreplace").decode()


def with_article(kind: str) -> str:
    """Put "a" or "an" before a noun."""
    return f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}"


def needs_extra(subject: str, extra: str) -> str:
    """Say how to install an extra. `subject` ends in its verb, as in ``--scheduler needs``."""
    return (
        f"{subject} the {extra} extra: pip install 'texgauge[{extra}]', "
        f"or pip install '.[{extra}]' in a clone"
    )
