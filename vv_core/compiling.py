"""Log a warning when numba compiles uncached functions, which delays the first start."""

import logging
from functools import cache
from typing import Any

from numba.core import event


class _CompileListener(event.Listener):
    """Logs one warning at the first compilation."""

    _has_warned = False

    def on_start(self, event: Any) -> None:
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("vv").warning(
                "compiling numba kernels for this machine; this runs once and takes up to 2 minutes"
            )

    def on_end(self, event: Any) -> None:
        pass


@cache
def register_compile_listener() -> None:
    """Log one warning if numba compiles anything from now on. Repeated calls have no effect."""
    event.register("numba:compile", _CompileListener())
