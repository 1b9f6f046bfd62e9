"""Atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds.

    Missing parent directories are created.

    Raises:
        OSError: The write failed. An error without a file name, such as a full disk, gets `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield temporary_path
        # Without fsync, a power failure after the rename could leave an empty file.
        with temporary_path.open("rb") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.filename or not error.errno:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_new_file(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically, without overwriting.

    Raises:
        FileExistsError: `path` already exists. The existing file is unchanged.
    """
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(data)
        path.touch(exist_ok=False)  # Exclusive creation also excludes other processes.
