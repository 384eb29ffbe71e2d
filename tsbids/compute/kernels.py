"""Compiled kernels, cached under a hash of all the source that can end up in them."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

import tsbids

_ROOT = Path(tsbids.__file__).parents[1]
_IMPORT = re.compile(r"^from (tsbids[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _source(module: str) -> str:
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@cache
def _imported_by(module: str) -> list[str]:
    """Module names; a name that turns out to be a function has no source, and does no harm."""
    return [
        imported
        for origin, names in _IMPORT.findall(_source(module))
        for imported in (origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names)))
        if _source(imported)
    ]


@cache
def hash_source(module: str) -> str:
    """Hash a module of tsbids together with every module of tsbids that it imports, however indirectly."""
    reached, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += _imported_by(name)
    return hashlib.sha256("".join(map(_source, sorted(reached))).encode()).hexdigest()


class _SourceCache(FunctionCache):
    """numba watches only a kernel's own file, though it inlines kernels and constants from others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = (self._cache_file._source_stamp, hash_source(function.__module__))


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = True, **options: Any) -> Any:
    """Compile a serial function that releases the GIL. Use as `@kernel` or `@kernel(fastmath=True)`.

    One that `allocates` no array counts no references, which saves time in a kernel that is called often.
    """
    if function is None:
        return partial(kernel, allocates=allocates, **options)
    options |= {"nogil": True, "error_model": "numpy", "_nrt": allocates}
    compiled: Any = numba.njit(**options)(function)
    # numba raises this where it can write to no folder. The kernel is then compiled anew in each process.
    with suppress(RuntimeError):
        compiled._cache = _SourceCache(function)
    return compiled
