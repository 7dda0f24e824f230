"""Writing files so that a failure never leaves a part of one, nor takes the old one away."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only if the block succeeds. A pipe or a device is simply written to."""
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    partial_path = path.with_name(f".{path.name[:64]}.{secrets.token_hex(4)}")
    try:
        with partial_path.open("xb") as file:
            if path.exists():
                partial_path.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    except OSError as error:
        if error.filename not in (None, str(partial_path)):
            raise
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        partial_path.unlink(missing_ok=True)
