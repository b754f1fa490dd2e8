"""Users' text, made safe to show."""


def printable(text: object) -> str:
    """With escapes for control characters, which a terminal would obey, and for the bytes of a
    file name that are not Unicode, which nothing can draw."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
