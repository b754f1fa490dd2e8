"""Users' text, made safe to show."""

import shlex
from collections.abc import Mapping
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
