"""Write files whole or not at all, and never over one that exists unless told to."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from texgauge.core.types import PathName


def check_free(*paths: PathName | None, overwrite: bool = False) -> None:
    """Refuse, before the work starts, outputs that exist or that cannot be made."""
    for path in (Path(path) for path in paths if path is not None):
        if path.is_dir():
            raise ValueError(f"{path} is a folder; name a file")
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError(f"{path} exists; choose another name, or pass --overwrite")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise ValueError(
                f"cannot write {path}: {folder} is not a writable folder; choose another"
            )


@contextmanager
def atomic(path: PathName, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden file, with the same ending, that becomes `path` if no error is raised."""
    check_free(path, overwrite=overwrite)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        check_free(path, overwrite=overwrite)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def move_aside(path: PathName) -> Path:
    """Give a file that may hold a user's notes a free name beside it, and return that."""
    target = Path(path).resolve()
    names = (target.with_stem(f"{target.stem}.kept-{number}") for number in count(1))
    return target.rename(next(name for name in names if not os.path.lexists(name)))


def write_text(path: PathName, text: str, *, overwrite: bool = False) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path, overwrite=overwrite) as draft:
        draft.write_bytes(text.encode(errors="backslashreplace"))


def check_apart(outputs: Iterable[PathName | None], inputs: Iterable[PathName | None]) -> None:
    """Refuse an output that is named twice, or that is an input under any of its names."""
    named: set[str] = set()
    existing = {}
    for path in filter(None, outputs):
        if (real := os.path.normcase(os.path.realpath(path))) in named:
            raise ValueError(f"{path} is named twice; give each output a name of its own")
        named.add(real)
        if identity := _identity(path):
            existing[identity] = path
    for path in filter(None, inputs) if existing else ():
        if output := existing.get(_identity(path) or ()):
            raise ValueError(
                f"{output} is named twice: it is also an input; give the output a name of its own"
            )


def check_page(path: PathName | None, *, overwrite: bool = False) -> None:
    """Refuse as `check_free` does, and also a name that is not that of a page."""
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"cannot write a page to {path}; end the name in .html")
    check_free(path, overwrite=overwrite)


def _identity(path: PathName) -> tuple[object, ...] | None:
    """Return what is equal for all names of one file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    # Some network drives number no files.
    return status.st_dev, status.st_ino or os.path.normcase(os.path.realpath(path))
