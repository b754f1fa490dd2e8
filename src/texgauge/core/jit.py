"""The decorators that compile every kernel with Numba. Importing this module imports Numba."""

import contextlib
import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import filelock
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
    """Numba's cache on disk, except that failing to write it is not an error."""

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
        lock_file = Path(dispatcher._cache.cache_path, f"{name}.lock")
        dispatcher.compile = partial(_compile_once, dispatcher.compile, lock_file)
    function.__qualname__ = name
    return cast(Function, dispatcher)


def _compile_once(compile: Callable[[Any], Any], lock_file: Path, signature: Any) -> Any:
    """Wait while another process compiles the kernel, and so find it in the cache."""
    # Numba's own lock comes first, since a thread that holds it may call this for an inner kernel.
    with global_compiler_lock, contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # Without the lock, both compile.
            stack.enter_context(filelock.FileLock(lock_file, _LOCK_SECONDS, is_singleton=True))
        return compile(signature)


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
