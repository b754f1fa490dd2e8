"""Text for messages and tables; users' own is made safe to show."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any


def printable(text: object) -> str:
    """With escapes for control characters, which a terminal would obey, and for the bytes of a
    file name that are not Unicode, which nothing can draw."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def as_flags(options: Mapping[str, Any]) -> str:
    """Keyword arguments as a shell would need them for the flags of the same names."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            words += [f"--{flag}={text}"] if text.startswith("-") else [f"--{flag}", text]
    return shlex.join(words)


def first_few(items: Sequence[object], most: int) -> str:
    """The items with commas between, and an ellipsis for those past `most`."""
    return ", ".join(map(str, items[:most])) + (", …" if len(items) > most else "")


def as_read_back(name: str) -> str:
    """A name as it reads back from a table, also if it is not valid Unicode."""
    return name.encode(errors="backslashreplace").decode()


def with_article(kind: str) -> str:
    return f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}"


def needs_extra(subject: str, extra: str) -> str:
    """How to install an optional part; `subject` ends in its verb, as ``--scheduler needs``."""
    return (
        f"{subject} the {extra} extra: pip install 'texgauge[{extra}]', "
        f"or pip install '.[{extra}]' in a clone"
    )
