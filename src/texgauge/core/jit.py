"""The decorators that compile every kernel with Numba. Importing this module imports Numba."""

import contextlib
import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
#: The longest wait for another process's compilation, which may have been suspended.
_LOCK_SECONDS = 60
_IMPORT = re.compile(rb"^from (texgauge[\w.]*) import (\([^)]*|.*)", re.M)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, which one process fills at a time. A failed write is no error."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._lock_file = Path(self.cache_path, f"{function.__name__}.lock")
        self._locks = contextlib.ExitStack()

    def load_overload(self, *arguments: Any) -> Any:
        """On a miss, wait for any process that compiles the kernel, and look again."""
        if (compiled := super().load_overload(*arguments)) is not None:
            return compiled
        import filelock

        with contextlib.suppress(OSError, NotImplementedError):  # Without the lock, both compile.
            lock = filelock.FileLock(self._lock_file, _LOCK_SECONDS, is_singleton=True)
            self._locks.enter_context(lock)
        return super().load_overload(*arguments)

    def compile(self, compile: Callable[[Any], Any], signature: Any) -> Any:
        """Call a dispatcher's `compile`, and then release the lock that a miss took."""
        with global_compiler_lock, self._locks:
            return compile(signature)

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # On a full disk, the next run compiles again.
            super().save_overload(*arguments)


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and cached where a folder is writable.

    `parallel=True` is avoided because it aborts under concurrent callers and after a fork, and
    `fastmath` because it drops NaN checks and changes rounding.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    # Numba's cache outlives an upgrade, and looks only at a kernel's own file. It names its files
    # for the function, so the name carries a digest of all the source that may be compiled in.
    name = function.__qualname__
    function.__qualname__ = f"{name}_{_digest(function.__module__)}"
    with contextlib.suppress(RuntimeError):  # A read-only install compiles in every run.
        dispatcher._cache = _Cache(function)
        dispatcher.compile = partial(dispatcher._cache.compile, dispatcher.compile)
    function.__qualname__ = name
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def force_inline(function: Function) -> Function:
    """Have LLVM compile a helper into each kernel that calls it.

    Unlike `inline`, this types the helper once for all its calls, which compiles quicker.
    """
    return cast(Function, register_jitable(forceinline=True, error_model="numpy")(function))


@cache
def _digest(module: str) -> str:
    """Hash the source of a module and of all package modules that it imports, at any depth."""
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        path = _ROOT.joinpath(*name.split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_bytes()
            for parent, names in _IMPORT.findall(sources[name]):
                children = (parent + b"." + child for child in re.findall(rb"\w+", names))
                pending += [imported.decode() for imported in (parent, *children)]
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:12]
