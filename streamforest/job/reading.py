"""Reading a job file's YAML."""

from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from streamforest.errors import JobError
from streamforest.job.mistakes import explain_yaml


def read_settings(path: str | PathLike[str]) -> dict[str, Any]:
    """The file's mapping, unchecked: `init --job` reads one that has no `name` or `fields`."""
    contents = Path(path).read_bytes()
    try:
        settings = YAML(typ="safe", pure=True).load(contents)
    except MarkedYAMLError as error:
        raise JobError(f"{path}, {explain_yaml(error, contents.decode(errors='replace'))}") from None
    except ReaderError:
        raise JobError(f"{path}: not text in UTF-8") from None
    except (YAMLError, RecursionError, ValueError, KeyError, TypeError):
        raise JobError(f"{path}: not valid YAML: a value does not fit its type, or nests too deeply") from None
    if not isinstance(settings, dict):
        raise JobError(f"{path}: a job is a YAML mapping with at least `name` and `fields`")
    return settings
