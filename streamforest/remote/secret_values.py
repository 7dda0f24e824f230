"""Settings whose values come from the environment or from files."""

import os
from pathlib import Path
from typing import Any

from streamforest.errors import JobError


def reveal(value: Any, setting: str) -> Any:
    """`{env: NAME}` and `{file: PATH}` stand for what they hold. Anything else stands for itself."""
    match value:
        case {"env": str(name)}:
            if name not in os.environ:
                raise JobError(f"{setting} needs the environment variable {name}, which is not set")
            return os.environ[name]
        case {"file": str(path)}:
            try:
                return Path(path).read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                raise JobError(f"{setting} needs the file {path}: {getattr(error, 'strerror', 'not text')}") from None
        case dict():
            raise JobError(f"{setting} must be a value, {{env: NAME}} or {{file: PATH}}")
    return value
