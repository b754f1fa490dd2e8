"""The one way kernels are compiled. Importing this module imports Numba."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use: serial, without the GIL, and cached where a folder is writable.

    `parallel=True` is avoided because it aborts under concurrent callers and after a fork, and
    `fastmath` because it drops NaN checks and changes rounding.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # a read-only install compiles in every run
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it.

    Keep it in the file of its callers: Numba's cache notices changes to that file only.
    """
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
