"""numba's `njit`, with a cache that also works in a read-only installation.

numba ignores a cache that it cannot write to, and raises an error at import if it finds no
writable directory. Every use of its cache classes is in this module; review it when numba is
upgraded.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import caching

# Before numba 0.62, the name has a leading underscore.
_InTreeCacheLocator: Any = (
    getattr(caching, "InTreeCacheLocator", None) or vars(caching)["_InTreeCacheLocator"]
)


class _InstalledCacheLocator(_InTreeCacheLocator):
    """Locates the `__pycache__` beside a kernel's source, whether or not it is writable."""

    def ensure_cache_path(self) -> None:
        pass


class _InstalledCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_InstalledCacheLocator]


class _InstalledCache(caching.FunctionCache):
    _impl_class = _InstalledCacheImpl  # type: ignore[assignment]


class _LayeredCache(caching.NullCache):
    """Loads from the installation, or else from numba's writable cache, if there is one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._installed_cache = _InstalledCache(function)
        self._writable_cache: Any = caching.NullCache()
        with suppress(RuntimeError):  # No directory is writable.
            self._writable_cache = caching.FunctionCache(function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for cache in (self._installed_cache, self._writable_cache):
            with suppress(OSError):
                if (overload := cache.load_overload(sig, target_context)) is not None:
                    return overload
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(OSError):  # On a full disk, the kernel is compiled again at the next start.
            self._writable_cache.save_overload(sig, cres)


def njit(signatures: Any = None, *, cache: bool = False, **options: Any) -> Callable[[Any], Any]:
    """Return a decorator that compiles a function, as `numba.njit` does.

    Args:
        signatures: One signature or a list of them, to compile at import. Others are rejected.
            None compiles each signature at its first call.
        cache: Store the machine code on disk.
        **options: Other options of `numba.njit`.
    """

    def compile_kernel(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(**options)(function)  # noqa: TID251
        if cache:
            dispatcher._cache = _LayeredCache(function)
        if signatures is not None:
            for signature in signatures if isinstance(signatures, list) else [signatures]:
                dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    return compile_kernel
