"""The decorators that compile every kernel with Numba. Importing this module imports Numba."""

import contextlib
import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from texgauge.core import progress
from texgauge.core.startup import gc_paused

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

    def load_overload(self, signature: Any, context: Any) -> Any:
        """On a miss, wait for any process that compiles the kernel, and look again."""
        # Numba would first import its whole compiler, and SciPy. Compiled code needs only the
        # runtime, which is there a quarter of a second sooner.
        rtsys.initialize(context)
        with contextlib.suppress(OSError):
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        import filelock

        progress.announce_compiling()
        with contextlib.suppress(OSError, NotImplementedError):  # Without the lock, both compile.
            lock = filelock.FileLock(self._lock_file, _LOCK_SECONDS, is_singleton=True)
            self._locks.enter_context(lock)
        return super().load_overload(signature, context)

    def compile(self, compile: Callable[[Any], Any], signature: Any) -> Any:
        """Call a dispatcher's `compile`, and then release the lock that a miss took."""
        with global_compiler_lock, self._locks, gc_paused():
            return compile(signature)

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # On a full disk, the next run compiles again.
            super().save_overload(*arguments)


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and cached.

    `parallel=True` is avoided because it aborts under concurrent callers and after a fork, and
    `fastmath` because it drops NaN checks and changes rounding.
    """
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy")(function)
    # Numba's cache outlives an upgrade, and looks only at a kernel's own file. It names its files
    # for the function, so the name carries a digest of all the source that may be compiled in.
    name = function.__qualname__
    function.__qualname__ = f"{name}_{_digest(function.__module__)}"
    with contextlib.suppress(RuntimeError, OSError):  # With no folder at all, every run compiles.
        dispatcher._cache = _open_cache(function)
        dispatcher.compile = partial(dispatcher._cache.compile, dispatcher.compile)
    function.__qualname__ = name
    return cast(Function, dispatcher)


def _open_cache(function: Callable[..., Any]) -> _Cache:
    """Open a kernel's cache beside the package, in the user's cache folder, or else in a temporary
    one."""
    with contextlib.suppress(RuntimeError):
        return _Cache(function)
    folder = Path(tempfile.gettempdir(), "texgauge-kernels")
    if hasattr(os, "getuid"):  # On Windows, each user has a temporary folder of their own.
        folder = folder.with_name(f"{folder.name}-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        if (found.st_uid, found.st_mode) != (os.getuid(), stat.S_IFDIR | 0o700):
            raise PermissionError(f"others could put code into {folder}")
    configured, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return _Cache(function)
    finally:
        numba.config.CACHE_DIR = configured


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def force_inline(function: Function) -> Function:
    """Have LLVM compile a helper into each kernel that calls it.

    Unlike `inline`, this types the helper once for all its calls, which compiles quicker. The
    helper counts no references, so it can neither allocate nor return an array.
    """
    options = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(Function, register_jitable(forceinline=True, **options)(function))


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
