"""Finding the code that a job file names. Nothing else in streamforest imports by a name that it was given."""

import copy
import inspect
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeVar

from streamforest.job import Job, Plugin
from streamforest.plugins.guard import Guard, PluginError

Role = Literal["detector", "function", "head"]
_Result = TypeVar("_Result")

_LEAST_IMPORT_SECONDS = 60.0  # A short `timeout` is meant for batches, and a large library is slow to import.
_SEED_PARAMETERS = "random_state", "seed"  # As scikit-learn and river call it.
_SEED_RANGE = 2**31  # What every library takes.


class Code(NamedTuple):
    """A plugin that has been imported."""

    plugin: Plugin
    target: Callable[..., Any]
    guard: Guard

    @property
    def settings(self) -> dict[str, Any]:
        return copy.deepcopy(self.plugin.settings)  # No call may change those of the next, or the plugin's seal.

    @property
    def allows_nan(self) -> bool:
        """Whether a detector or a head wants NaN for a missing value, in place of the typical one."""
        return getattr(self.target, "allow_nan", False) is True

    def call(self, action: str, function: Callable[[], _Result]) -> _Result:
        return self.guard.call(action, function, self.plugin.timeout)

    def make(self, seed: int) -> Any:
        """A new detector or head."""

        def construct() -> Any:
            parameters = inspect.signature(self.target).parameters
            seeds = {name: seed % _SEED_RANGE for name in _SEED_PARAMETERS if name in parameters}
            return self.target(**(seeds | self.settings))

        made = self.guard.call("while being made", construct, self.plugin.timeout, has_seen_records=False)
        self.require(made, "fit")
        return made

    def require(self, made: Any, method: str) -> None:
        if not hasattr(made, method):
            raise self.blame(f"makes a {type(made).__name__}, which has no method `{method}`")

    def blame(self, problem: str) -> PluginError:
        return PluginError(f"{self.guard.title} {problem}")


def load_plugin(plugin: Plugin, role: Role) -> Code:
    if plugin.is_sealed:
        raise PluginError(
            f"the model's {role} is a plugin, and stored data never names code: give the job file too, "
            "as in `score --job JOB` or `load(path, job)`"
        )
    timeout = max(plugin.timeout, _LEAST_IMPORT_SECONDS)
    module, attributes, guard = _import(plugin.name, role, plugin.folder, timeout)
    # It is looked up each time, since a notebook may have defined it anew. That too may run the module's code.
    look_up = partial(_look_up, module, attributes, guard)
    return Code(plugin, guard.call("while being imported", look_up, timeout, has_seen_records=False), guard)


def require_plugins(job: Job) -> None:
    """Fail now for what would otherwise fail only at the first model, which for a head may be days away."""
    if job.detector_plugin:
        load_plugin(job.detector_plugin, "detector").make(0)
    if job.labels and job.labels.plugin:
        code = load_plugin(job.labels.plugin, "head")
        code.require(code.make(0), "predict" if job.labels.task == "regression" else "predict_proba")


@cache
def _import(name: str, role: Role, folder: str | None, timeout: float) -> tuple[ModuleType, str, Guard]:
    """Gives the module, the dotted name within it, and the guard that all of the plugin's calls share."""
    guard = Guard(f"the {role} {name}")
    module_name, _, attributes = (name if ":" in name else _find_entry_point(name, role)).partition(":")
    if folder and ":" in name:
        _search_folder(folder, module_name.partition(".")[0], guard)
    # A module that is still being imported, as when it makes a processor itself, is locked against other threads.
    module = sys.modules.get(module_name) or guard.call(
        "while being imported", partial(_import_module, module_name, folder, guard), timeout, has_seen_records=False
    )
    guard.own_file = getattr(module, "__file__", None)
    return module, attributes, guard


def _look_up(module: ModuleType, attributes: str, guard: Guard) -> Callable[..., Any]:
    target: Any = module
    for attribute in filter(None, attributes.split(".")):
        if not hasattr(target, attribute):
            raise PluginError(f"{guard.title} is not found: {guard.own_file or module.__name__} has no {attributes!r}")
        target = getattr(target, attribute)
    if not callable(target):
        raise PluginError(f"{guard.title} is a {type(target).__name__}, but must be a class or a function")
    found: Callable[..., Any] = target
    return found


def _import_module(name: str, folder: str | None, guard: Guard) -> ModuleType:
    invalidate_caches()  # The file may be newer than Python's last look at its folder.
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # It is there, but something that it needs is not.
            raise
        where = f"in {folder}" if folder else "on Python's path"
        raise PluginError(f"{guard.title} is not found: no module {error.name!r} is installed, or {where}") from None


def _find_entry_point(name: str, role: Role) -> str:
    group = f"streamforest.{role}s"
    installed = entry_points(group=group)
    if name not in installed.names:
        known = ", ".join(sorted(installed.names)) or "none"
        raise PluginError(
            f"the {role} {name} is no entry point in {group}, which has {known}; an import path is `module:name`"
        )
    return f"{installed[name].module}:{installed[name].attr or ''}"


def _search_folder(folder: str, package: str, guard: Guard) -> None:
    """It is searched last, so that a stray `random.py` beside the job file cannot replace a library."""
    if folder not in sys.path:
        sys.path.append(folder)
    invalidate_caches()
    own = PathFinder.find_spec(package, [folder])
    if own is None or own.origin is None:
        return
    first = find_spec(package)
    if first and not (first.origin and Path(first.origin).resolve() == Path(own.origin).resolve()):
        raise PluginError(f"{guard.title} is hidden by another module {package!r}, {first.origin}: rename {own.origin}")
