"""The kernel cache of an installation that its user cannot write to."""

import os
import subprocess
import sys

import pytest
from helpers import REPOSITORY_ROOT

KERNEL_SOURCE = """
from vv_core.jit import njit

@njit("i8(i8)", cache=True)
def double(value):
    return 2 * value

print(double(21), "loaded" if double.stats.cache_hits else "compiled")
"""


def run_kernel(directory):
    """Run the kernel in a process whose home and permissions are those of `directory`."""
    # Without its capabilities, root is subject to file permissions too.
    prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    environment = os.environ | {
        "HOME": str(directory),
        "XDG_CACHE_HOME": str(directory / "cache"),
        "NUMBA_CACHE_DIR": "",
        "PYTHONPATH": str(REPOSITORY_ROOT),
    }
    command = [*prefix, sys.executable, directory / "kernel.py"]
    return subprocess.check_output(command, env=environment, text=True).strip()


@pytest.mark.parametrize(("is_compiled", "expected"), [(True, "42 loaded"), (False, "42 compiled")])
def test_kernel_runs_with_read_only_installation_and_home(tmp_path, is_compiled, expected):
    (tmp_path / "kernel.py").write_text(KERNEL_SOURCE)
    if is_compiled:
        assert run_kernel(tmp_path) == "42 compiled"
    paths = [tmp_path, *tmp_path.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    assert run_kernel(tmp_path) == expected
    assert {tmp_path, *tmp_path.rglob("*")} == set(paths)
